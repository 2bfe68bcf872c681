"""The query parameters that runs, usage and the audit log share."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, model_validator

from app.api.routing import Call, unknown_parameter
from app.protocol.problems import invalid, not_found
from app.store.usage import METADATA

MOST_METADATA_KEYS = 8


def _in_utc(moment: datetime) -> datetime:
    if not 1900 <= moment.year < 9999:
        raise ValueError("must lie between the years 1900 and 9998")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _with_plus(text: str) -> str:
    """The `+` of an offset arrives as a space unless it was escaped."""
    return re.sub(r"(:\d\d(?:\.\d+)?) (\d\d:\d\d)$", r"\1+\2", text)


Moment = Annotated[datetime, BeforeValidator(_with_plus), AfterValidator(_in_utc)]
Value = Annotated[str, StringConstraints(min_length=1, max_length=256)]


class Filters(BaseModel):
    """An unknown parameter is refused, since a misspelt filter would otherwise match everything."""

    model_config = ConfigDict(extra="allow")
    takes_metadata: ClassVar[bool] = True

    user: Value | None = None
    since: Moment | None = Field(None, description="Inclusive. A date or a time without a zone is in UTC")
    until: Moment | None = Field(None, description="Exclusive")

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name in self.model_extra or {}:
            if not (self.takes_metadata and name.startswith(METADATA)):
                known = [*type(self).model_fields, *[f"{METADATA}KEY"] * self.takes_metadata]
                raise unknown_parameter(name, known)
        if len(self.metadata) > MOST_METADATA_KEYS:
            raise invalid("metadata", f"at most {MOST_METADATA_KEYS} keys can be filtered on")
        if self.since and self.until and self.until < self.since:
            raise invalid("until", "lies before since")
        return self

    @property
    def metadata(self) -> dict[str, str]:
        return {name.removeprefix(METADATA): value for name, value in (self.model_extra or {}).items()}

    def without(self, *names: str) -> dict[str, Any]:
        """The declared filters, less paging and these."""
        return {name: getattr(self, name) for name in type(self).model_fields.keys() - {"cursor", "limit", *names}}


def tenant_of(call: Call, named: str | None) -> str:
    """Only the admin key may name another tenant than its own."""
    if named not in (None, call.tenant) and "admin" not in call.caller.scopes:
        raise not_found("tenant")
    return named or call.tenant

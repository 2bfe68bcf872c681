"""What an agent's tools remember across turns, runs and crashes."""

from collections.abc import Callable
from typing import Any

from app.protocol.log import Noted


class Notes:
    """Named JSON values, each change of which goes to the log."""

    def __init__(self, agent: str, values: dict[str, Any], record: Callable[[Noted], None]) -> None:
        self._agent, self._values, self._record = agent, values, record

    def get(self, name: str, default: Any = None) -> Any:
        return self._values.get(name, default)

    def set(self, name: str, value: Any) -> None:
        """Give a new object each time: a value changed in place is not logged."""
        if self._values.get(name) != value:
            self._values[name] = value
            self._record(Noted(self._agent, name, value))

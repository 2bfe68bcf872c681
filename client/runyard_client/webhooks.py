"""Checks that a webhook or an http handler's call came from the service."""

from collections.abc import Mapping

from runyard_client.errors import WebhookError
from runyard_client.plain import Json


def verify_webhook(body: bytes, headers: Mapping[str, str], secret: str) -> Json:
    """The call's JSON. `body` must be the bytes as they arrived. A call may come twice, with one `webhook-id`."""
    from standardwebhooks import Webhook, WebhookVerificationError  # Most programs never pay for this import.

    verifier = Webhook(secret)
    try:
        return dict(verifier.verify(body, dict(headers)))
    except (WebhookVerificationError, ValueError) as error:
        raise WebhookError(f"The call is not signed by this service: {error}") from None

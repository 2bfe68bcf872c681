"""Control requests and their replies, in both directions."""

import asyncio
from uuid import uuid4

from runyard_client.errors import RunyardError
from runyard_client.plain import Json

from runyard_cli.stdio import write_json


class ProgramError(RunyardError):
    """The program answered with an error, or can no longer answer."""


class Channel:
    def __init__(self) -> None:
        self._open: dict[str, asyncio.Future[Json]] = {}
        self._closed = False

    async def ask(self, subtype: str, **fields: object) -> Json:
        """Cancelling the call withdraws the request."""
        if self._closed:
            raise ProgramError("the program has closed its end of the stream")
        request_id = str(uuid4())
        reply = self._open[request_id] = asyncio.get_running_loop().create_future()
        write_json({"type": "control_request", "request_id": request_id, "request": {"subtype": subtype, **fields}})
        try:
            return dict(await reply)
        except asyncio.CancelledError:
            write_json({"type": "control_cancel_request", "request_id": request_id})
            raise
        finally:
            del self._open[request_id]

    def settle(self, response: Json) -> None:
        reply = self._open.get(response.get("request_id", ""))
        if reply is None or reply.done():
            return
        if response.get("subtype") == "success":
            reply.set_result(response.get("response") or {})
        else:
            reply.set_exception(ProgramError(str(response.get("error"))))

    def close(self) -> None:
        self._closed = True
        for request_id in self._open:
            self.settle({"request_id": request_id, "error": "the program has closed its end of the stream"})


def reply(request_id: str, subtype: str, **fields: object) -> None:
    write_json({"type": "control_response", "response": {"subtype": subtype, "request_id": request_id, **fields}})

"""An attempt's two timers. Only one runs at a time, since waiting does not use up a run's timeout."""

import asyncio
from collections.abc import Callable


class Clock:
    def __init__(
        self, left_s: float, park_after_s: float, time_out: Callable[[], None], park: Callable[[], None]
    ) -> None:
        self._left_s, self._park_after_s, self._time_out, self._park = left_s, park_after_s, time_out, park
        self._loop = asyncio.get_running_loop()
        self._active_since: float | None = self._loop.time()
        self._timer: asyncio.TimerHandle | None = self._loop.call_later(left_s, time_out)
        self._state = (False, False)
        self._earlier_s = 0.0

    @property
    def active_s(self) -> float:
        return self._earlier_s + (0 if self._active_since is None else self._loop.time() - self._active_since)

    def set(self, *, waiting: bool, may_park: bool) -> None:
        if (state := (waiting, waiting and may_park)) == self._state:
            return
        self._state = state
        self.halt()
        if not waiting:
            self._active_since = self._loop.time()
            self._timer = self._loop.call_later(self._left_s - self.active_s, self._time_out)
        elif may_park:
            self._timer = self._loop.call_later(self._park_after_s, self._park)

    def halt(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._earlier_s = self.active_s
        self._timer = self._active_since = None

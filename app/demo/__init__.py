"""`runyard demo`: starts a service, has an agent fix a failing test, and shows what it does."""


def run(keep_serving: bool, port: int | None) -> int:
    """Returns the exit status: 0 only if the run succeeded and the tests pass."""
    from app.demo import tour  # Late, so that other commands start without httpx and rich.

    return tour.run(keep_serving, port)

import time


def wait_until(condition, what="the condition", timeout=60):
    """Polls `condition` and returns its first true value."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < timeout, f"waited {timeout} s for {what}"
        time.sleep(min(0.02 + waited / 10, 0.25))  # Each look takes CPU time from what it waits for.
    return value

"""A Messages API server on loopback whose replies follow a script, and which refuses what the real one refuses."""


def serve(port: int, api_key: str | None = None) -> None:
    """Prints the base URL, then serves until stopped. Port 0 takes a free one."""
    from app.scripted import server  # Late, so that the rules and the client load without a web server.

    server.serve(port, api_key)

"""The fork server, and what a worker runs once it is confined."""

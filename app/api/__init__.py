"""The HTTP interface: thin routers by feature."""

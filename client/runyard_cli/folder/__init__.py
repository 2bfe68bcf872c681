"""Keeps the working folder and a session's workspace in step."""

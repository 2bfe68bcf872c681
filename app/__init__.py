"""Runyard: Claude Code-style agents as a service."""

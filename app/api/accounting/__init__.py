"""What was spent and what was done: usage and the audit log."""

from fastapi import APIRouter

ROUTERS: list[APIRouter] = []

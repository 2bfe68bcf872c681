"""Frontend dialects: thin translations of the one log."""

from fastapi import APIRouter

ROUTERS: list[APIRouter] = []

"""Schedules, webhooks and metrics."""

from fastapi import APIRouter

ROUTERS: list[APIRouter] = []

"""Schedules, webhooks and metrics."""

from fastapi import APIRouter

from app.api.automation import deliveries, metrics, schedules

ROUTERS: list[APIRouter] = [schedules.routes, deliveries.routes, metrics.routes]

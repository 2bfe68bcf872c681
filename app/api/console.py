"""Serves the operators' web pages."""

from fastapi import APIRouter

ROUTERS: list[APIRouter] = []

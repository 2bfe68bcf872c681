"""Puts the routers together."""

import re

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi.openapi.utils import get_openapi

from app import __version__
from app.api import (
    access,
    accounting,
    automation,
    console,
    errors,
    files,
    frontends,
    health,
    history,
    nodes,
    reference,
    runs,
    sessions,
)
from app.api.lapses import Lapses
from app.protocol.base import Json
from app.runner.cluster.dispatch import Dispatcher
from app.runner.node import Node

ROUTERS = [
    *(module.routes for module in (runs, history, sessions, files, nodes, health)),
    *(router for package in (access, accounting, automation, frontends, console) for router in package.ROUTERS),
]


class Application(FastAPI):
    def __init__(self, node: Node, dispatcher: Dispatcher) -> None:
        super().__init__(
            title="Runyard",
            version=__version__,
            generate_unique_id_function=lambda route: route.name,
        )
        self.state.node, self.state.dispatcher = node, dispatcher
        self.state.lapses = Lapses(node.database)
        errors.install(self)
        if origins := node.settings.cors_origins:
            # No cookie is ever a credential here, so none is allowed.
            self.add_middleware(
                CORSMiddleware,
                allow_origins=[_origin(text) for text in origins],
                allow_methods=["*"],
                allow_headers=["*"],
                expose_headers=["*"],
            )
        for router in ROUTERS:
            self.include_router(router)

    def setup(self) -> None:
        """FastAPI's own pages load scripts from another host, and how they are turned off differs by version."""
        reference.install(self)

    def openapi(self) -> Json:
        if not self.openapi_schema:
            self.openapi_schema = document = get_openapi(title=self.title, version=self.version, routes=self.routes)
            document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
            for operations in document["paths"].values():
                for operation in operations.values():
                    operation["security"] = [] if "health" in operation["tags"] else [{"key": []}]
        return self.openapi_schema


def _origin(text: str) -> str:
    """As a browser sends it."""
    origin = text.lower().removesuffix("/")
    if origin != "*" and not re.fullmatch(r"[a-z][a-z0-9+.-]*://[^/*?#@]+", origin):
        raise ValueError(f"RUNYARD_CORS_ORIGINS: {text!r} is not an origin. Write https://app.example.org, or *.")
    return re.sub(r"^(https://.*):443$|^(http://.*):80$", r"\1\2", origin)

"""Puts the routers together."""

from fastapi import FastAPI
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
    runs,
    sessions,
)
from app.protocol.base import Json
from app.runner.dispatch import Dispatcher
from app.runner.node import Node

ROUTERS = [
    *(module.routes for module in (runs, history, sessions, files, nodes, health)),
    *(router for package in (access, accounting, automation, frontends, console) for router in package.ROUTERS),
]


class Application(FastAPI):
    def __init__(self, node: Node, dispatcher: Dispatcher) -> None:
        super().__init__(
            title="Runyard", version=__version__, redoc_url=None, generate_unique_id_function=lambda route: route.name
        )
        self.state.node, self.state.dispatcher = node, dispatcher
        errors.install(self)
        for router in ROUTERS:
            self.include_router(router)

    def openapi(self) -> Json:
        if not self.openapi_schema:
            self.openapi_schema = document = get_openapi(title=self.title, version=self.version, routes=self.routes)
            document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
            for operations in document["paths"].values():
                for operation in operations.values():
                    operation["security"] = [] if "health" in operation["tags"] else [{"key": []}]
        return self.openapi_schema

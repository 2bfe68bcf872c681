"""The way to model providers. It makes one attempt of one request; retries, budgets and history are the caller's."""

from app.gateway.errors import ModelError, retry_delay_s
from app.gateway.gateway import Gateway
from app.gateway.models import Model
from app.gateway.prices import Price, Usage
from app.gateway.reply import Completion
from app.gateway.request import Request

__all__ = ["Completion", "Gateway", "Model", "ModelError", "Price", "Request", "Usage", "retry_delay_s"]

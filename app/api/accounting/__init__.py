"""What was spent and what was done: usage and the audit log."""

from app.api.accounting import audit, usage

ROUTERS = [usage.routes, audit.routes]

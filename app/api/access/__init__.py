"""Who may do what: tenants, keys, secrets, profiles and browser tokens."""

from app.api.access import signing

ROUTERS = [signing.routes]

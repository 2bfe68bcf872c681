"""Who may do what: tenants, keys, secrets, profiles and browser tokens."""

from app.api.access import me, profiles, secrets, signing, tenants, tokens

ROUTERS = [module.routes for module in (me, tenants, secrets, signing, profiles, tokens)]

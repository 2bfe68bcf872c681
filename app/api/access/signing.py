"""The secret with which a tenant verifies what we post to it."""

from app.api.routing import Call, router

routes = router("access", read="manage")


@routes.get("/signing-secret")
async def signing_secret(call: Call) -> dict[str, str]:
    """The Standard Webhooks secret that signs this tenant's http handler calls and webhooks."""
    return {"secret": call.node.credentials(call.tenant).signing_secret}

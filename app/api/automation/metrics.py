"""What Prometheus scrapes."""

from fastapi import Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from app.api.routing import Call, router
from app.runner.automation.metrics import scrape

routes = router("operations", read="admin")


@routes.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(call: Call) -> Response:
    """Counters and histograms are this node's, and gauges are the whole cluster's."""
    return Response(await scrape(call.node.database), media_type=CONTENT_TYPE_PLAIN_0_0_4)

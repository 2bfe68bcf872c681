"""The backend of page.html: it chooses the options, opens a session, and gives the browser a token for it alone.

Usage: python examples/page.py [PORT]
The service must allow the page's origin: RUNYARD_CORS_ORIGINS=http://127.0.0.1:8080
"""

import os
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlencode

import httpx

OPTIONS = {
    "tools": ["Read", "Write", "Edit", "Bash"],
    "can_use_tool": {"type": "client"},
    "include_partial_messages": True,
    "max_budget_usd": 1,
}

url, port = os.environ["RUNYARD_URL"].rstrip("/"), int(sys.argv[1]) if sys.argv[1:] else 8080
with httpx.Client(base_url=url, headers={"authorization": f"Bearer {os.environ['RUNYARD_KEY']}"}) as runyard:
    runyard.put("/profiles/example-page", json={"options": OPTIONS}).raise_for_status()
    session = runyard.post("/sessions").raise_for_status().json()["id"]
    wanted = {"grants": ["prompt", "approve", "cancel"], "profile": "example-page", "ttl_s": 3600}
    token = runyard.post(f"/sessions/{session}/tokens", json=wanted).raise_for_status().json()["token"]

with ThreadingHTTPServer(
    ("127.0.0.1", port), partial(SimpleHTTPRequestHandler, directory=Path(__file__).parent)
) as web:
    print(
        f"http://127.0.0.1:{port}/page.html#{urlencode({'url': url, 'session': session, 'token': token})}", flush=True
    )
    web.serve_forever()

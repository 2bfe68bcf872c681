"""Guards environment files. A rule hides .env from every file tool, and a hook makes its relatives read-only.

Bash is left out, since a program that it starts could read the file. A secret is safest outside the workspace.

Usage: python examples/env_guard.py
"""

import asyncio
from pathlib import PurePosixPath

from runyard_client import AgentOptions, HookMatcher, ResultMessage, query

FILES = {".env": "PORT=8000\nAPI_KEY=made-up-key\n", "settings.py": "PORT = 8000\n"}


def protect_env(event, tool_use_id, context):
    if ".env" in PurePosixPath(event["tool_input"]["file_path"]).name.lower():
        reason = "Environment files are the user's to edit. Tell them what to change."
        return {"hookSpecificOutput": {"permissionDecision": "deny", "permissionDecisionReason": reason}}
    return {}


OPTIONS = AgentOptions(
    tools=["Read", "Grep", "Glob", "Edit", "Write"],
    permission_mode="acceptEdits",
    disallowed_tools=["Read(.env)", "Read(.env.local)"],
    hooks={"PreToolUse": [HookMatcher(matcher="Edit|Write", hooks=[protect_env])]},
    max_budget_usd=1,
)


async def main() -> None:
    async for message in query(prompt="Move the app to port 9000, .env included.", options=OPTIONS, files=FILES):
        if isinstance(message, ResultMessage) and not message.is_error:
            print(message.result)
            for denial in message.permission_denials:
                print(f"Refused: {denial['tool_name']} {denial['tool_input'].get('file_path', '')}")


asyncio.run(main())

"""A chat in the terminal. Each line is a run in one session, so the agent remembers. Ctrl-D ends it.

Usage: python examples/chat.py
"""

import asyncio
import sys

from runyard_client import AgentClient, AgentOptions, AssistantMessage, ResultMessage

OPTIONS = AgentOptions(system_prompt="Answer briefly.", tools=[], max_budget_usd=0.5)


async def main() -> None:
    print("Type a message.")
    async with AgentClient(OPTIONS) as client:
        while line := await asyncio.to_thread(sys.stdin.readline):
            if not line.strip():
                continue
            await client.query(line)
            async for message in client.receive_response():
                if isinstance(message, AssistantMessage) and message.text:
                    print(message.text, flush=True)
                elif isinstance(message, ResultMessage) and message.errors:
                    print(*message.errors, file=sys.stderr)


asyncio.run(main())

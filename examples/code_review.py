"""Reviews files without being able to change them. A cheaper subagent does the searching.

Usage: python examples/code_review.py FILE...
"""

import asyncio
import sys
from pathlib import Path

from runyard_client import AgentDefinition, AgentOptions, ResultMessage, query

READING = ["Read", "Grep", "Glob"]

OPTIONS = AgentOptions(
    system_prompt="You review code. Report only real defects, worst first, each with its file and line.",
    model="sonnet",
    tools=[*READING, "Agent"],
    allowed_tools=[*READING, "Agent"],
    permission_mode="dontAsk",
    agents={
        "scout": AgentDefinition(
            description="Finds where a name is defined and used. Ask it instead of searching yourself.",
            prompt="You search code. Answer with paths, line numbers and the lines themselves.",
            tools=READING,
            model="haiku",
            background=False,
        )
    },
    max_budget_usd=2,
)


async def main(paths: list[str]) -> None:
    files = {Path(path).resolve().relative_to(Path.cwd()).as_posix(): Path(path).read_bytes() for path in paths}
    prompt = f"Review these files: {', '.join(files)}"
    async for message in query(prompt=prompt, options=OPTIONS, files=files, workspace={"read_only": True}):
        if isinstance(message, ResultMessage) and not message.is_error:
            print(message.result)
            for model, used in message.model_usage.items():
                print(f"{model}: ${used['costUSD']:.4f}")


asyncio.run(main(sys.argv[1:] or sys.exit(__doc__)))

"""System prompts. The same options always give the same bytes, which the prompt cache depends on."""

from collections.abc import Sequence

from app.agent.project import Skill
from app.agent.prompts.texts import AUTO_MODE, CODING, DEFAULT, MEMORY, SUBAGENT, SUMMARY
from app.protocol.options import AgentDefinition, PromptPreset

__all__ = ["AUTO_MODE", "subagent_prompt", "summary_instruction", "system_prompt"]


def system_prompt(option: str | PromptPreset | None, *, cwd: str, memory: str) -> str:
    if isinstance(option, str):
        return _join(option, _memory(memory))
    if option is None:
        return _join(DEFAULT, _place(cwd), _memory(memory))
    return _join(CODING, _place(cwd), option.append, _memory(memory))


def subagent_prompt(definition: AgentDefinition, *, cwd: str, memory: str, skills: Sequence[Skill]) -> str:
    loaded = (f"# Skill: {skill.name}\n\n{skill.render()}" for skill in skills)
    return _join(definition.prompt, SUBAGENT, _place(cwd), *loaded, _memory(memory))


def summary_instruction(custom: str | None) -> str:
    return _join(SUMMARY, f"Also follow these instructions for the summary:\n{custom}" if custom else "")


def _place(cwd: str) -> str:
    return f"The working directory is {cwd}"


def _memory(memory: str) -> str:
    return f"{MEMORY}\n\n{memory}" if memory else ""


def _join(*parts: str) -> str:
    return "\n\n".join(part for part in parts if part.strip())

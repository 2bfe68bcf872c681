from app.agent.project import Skill
from app.agent.prompts import subagent_prompt, summary_instruction, system_prompt
from app.protocol.options import AgentDefinition, PromptPreset


def test_a_callers_prompt_is_kept_as_given():
    assert system_prompt(" own\n", cwd="/w", memory="") == " own\n"
    assert system_prompt("", cwd="/w", memory="") == ""
    with_memory = system_prompt("own", cwd="/w", memory="house")
    assert with_memory.startswith("own\n\n") and with_memory.endswith("house")


def test_our_prompts_carry_the_folder_the_addition_and_the_memory():
    preset = PromptPreset(type="preset", preset="claude_code", append="extra-words")
    assert all(part in system_prompt(preset, cwd="/w/x", memory="house") for part in ("/w/x", "extra-words", "house"))
    assert all(part in system_prompt(None, cwd="/w/x", memory="house") for part in ("/w/x", "house"))


def test_a_subagent_gets_its_role_its_skills_and_the_memory():
    definition = AgentDefinition(description="for-the-parent", prompt="role")
    prompt = subagent_prompt(definition, cwd="/w", memory="house", skills=[Skill("brew", "d", "Warm the pot.")])
    assert prompt.startswith("role") and "Warm the pot." in prompt and prompt.endswith("house")
    assert "for-the-parent" not in prompt


def test_custom_instructions_follow_the_summary_request():
    assert "<summary>" in summary_instruction(None)
    assert summary_instruction("keep names").removeprefix(summary_instruction(None)).endswith("keep names")

from app.protocol.masks import unmasked

ENV = {"TOKEN": r"a\1b"}


def test_only_a_file_tools_text_gets_a_variable_back():
    given = {"file_path": "[secret:TOKEN]", "content": "[secret:TOKEN] [secret:TOKEN~] [secret:other]"}
    assert unmasked("Write", given, ENV) == given | {"content": r"a\1b [secret:TOKEN~] [secret:other]"}
    assert unmasked("mcp__crm__put", given, ENV) == given

import re
from pathlib import Path

import pytest

from app.gateway import Gateway, Usage
from app.protocol.options import Thinking
from app.settings import Settings

USD = 10**9
LOCAL = '[providers.local]\ntype = "openai"\nbase_url = "http://127.0.0.1/v1"\n'
ADAPTIVE, DISABLED = Thinking(type="adaptive"), Thinking(type="disabled")
ENABLED = Thinking(type="enabled", budget_tokens=5000)


@pytest.fixture
def model():
    return Gateway(Settings()).model


@pytest.mark.parametrize(
    ("name", "id", "window", "output", "rates"),
    [
        (None, "claude-opus-5-6", 1_000_000, 128_000, (4, 20, 0.2, 5, 8)),
        ("sonnet", "claude-sonnet-5-6", 1_000_000, 128_000, (2, 10, 0.1, 2.5, 4)),
        ("haiku", "claude-haiku-5-5", 1_000_000, 128_000, (0.1, 0.5, 0.01, 0.125, 0.2)),
        ("claude-fable-5-2", "claude-fable-5-2", 1_000_000, 128_000, (8, 40, 0.2, 10, 16)),
        ("claude-opus-4-6", "claude-opus-4-6", 1_000_000, 128_000, (5, 25, 0.5, 6.25, 10)),
        ("anthropic/claude-sonnet-4-5", "claude-sonnet-4-5", 200_000, 64_000, (3, 15, 0.3, 3.75, 6)),
        ("claude-haiku-4-5-20251001", "claude-haiku-4-5-20251001", 200_000, 64_000, (1, 5, 0.1, 1.25, 2)),
    ],
)
def test_known_models_have_their_published_limits_and_prices(model, name, id, window, output, rates):
    found = model(name)
    assert (found.id, found.context_window, found.max_output, found.web_search) == (id, window, output, True)
    thousands = [Usage(1000), Usage(0, 1000), Usage(0, 0, 1000), Usage(0, 0, 0, 1000), Usage(0, 0, 0, 1000, 1000)]
    assert [found.price.cost(usage) for usage in thousands] == [round(rate * USD / 1000) for rate in rates]
    assert found.price.cost(Usage(web_search_requests=3)) == 3 * found.price.search == 3 * USD // 100


def test_a_long_prompt_raises_the_rate_of_every_token(model):
    price = model("haiku").price
    assert price.cost(Usage(1, 10, 99_999)) == 100 + 5000 + 999_990
    assert price.cost(Usage(2, 10, 99_999)) == 5 * (200 + 5000 + 999_990)
    assert (price.output_rate(100_000), price.output_rate(100_001)) == (500, 2500)


@pytest.mark.parametrize("tokens", [1, 100_000, 100_001])
def test_the_input_bound_is_the_cost_of_writing_it_all_to_the_cache(model, tokens):
    price = model("haiku").price
    assert (
        price.input_bound(tokens) == price.cost(Usage(cache_creation_input_tokens=tokens)) > price.cost(Usage(tokens))
    )


def test_an_unknown_model_works_and_has_no_price(model):
    unknown = model("acme/new-model")
    assert (unknown.id, unknown.provider, unknown.price) == ("acme/new-model", "anthropic", None)
    assert unknown.refusal(ENABLED, "max") is None


@pytest.mark.parametrize(
    ("name", "thinking", "effort", "refused", "sent", "sent_effort"),
    [
        ("opus", ADAPTIVE, "max", False, {"type": "adaptive"}, "max"),
        ("opus", ENABLED, None, True, {"type": "adaptive"}, None),
        ("sonnet", DISABLED, None, True, None, None),
        ("haiku", DISABLED, "high", False, {"type": "disabled"}, "high"),
        ("claude-opus-5", DISABLED, "max", True, {"type": "disabled"}, "high"),
        ("claude-sonnet-4-6", ENABLED, "max", False, {"type": "enabled", "budget_tokens": 5000}, "max"),
        ("claude-sonnet-4-6", None, "xhigh", True, None, "high"),
        ("claude-haiku-4-5", ADAPTIVE, None, True, {"type": "enabled", "budget_tokens": 4000}, None),
        ("claude-haiku-4-5", None, "low", True, None, None),
        ("claude-sonnet-4-20250514", ADAPTIVE, None, True, {"type": "enabled", "budget_tokens": 4000}, None),
    ],
)
def test_settings_a_model_cannot_take_are_named_or_adapted(model, name, thinking, effort, refused, sent, sent_effort):
    found = model(name)
    assert (found.id in (found.refusal(thinking, effort) or "")) == refused
    assert found.nearest_thinking(thinking, 8000) == sent
    assert found.nearest_effort(effort, sent) == sent_effort


@pytest.mark.parametrize(("max_tokens", "sent"), [(5000, {"type": "enabled", "budget_tokens": 2500}), (2000, None)])
def test_a_thinking_budget_shrinks_to_leave_room_for_the_answer(model, max_tokens, sent):
    assert model("claude-haiku-4-5").nearest_thinking(ENABLED, max_tokens) == sent


def test_the_documented_file_works_as_saved_on_windows(configure):
    page = (Path(__file__).parents[2] / "docs/providers.md").read_text()
    [example] = re.findall(r"```toml\n(.*?)```", page, re.DOTALL)
    gateway = configure("\ufeff" + example.replace("\n", "\r\n"))
    coder, bedrock = gateway.model("coder"), gateway.model("aws/sonnet")
    assert gateway.model(None).id == "claude-sonnet-5-6"
    assert (coder.id, coder.remote_id, coder.context_window) == ("local/qwen3-coder", "qwen3-coder", 131_072)
    assert (coder.price.cost(Usage(1000, 1000)), coder.web_search) == (0, False)
    assert bedrock.id == "aws/global.anthropic.claude-sonnet-5-6"
    assert (bedrock.price.cost(Usage(1000)), bedrock.web_search) == (2_000_000, False)
    assert gateway.model("opus").price.cost(Usage(1000, 1000)) == 19_200_000
    assert gateway.model("aws/us.anthropic.claude-sonnet-5-6").price.cost(Usage(1000)) == 2_200_000
    small = [gateway.small_model(beside).id for beside in (gateway.model(None), bedrock, coder)]
    assert small == ["claude-haiku-5-5", "aws/global.anthropic.claude-haiku-5-5", "local/qwen3-coder"]
    assert all(gateway.model(found.id) == found for found in (coder, bedrock))


def test_a_models_id_leads_back_to_it_even_when_an_alias_hides_its_name(configure):
    gateway = configure(LOCAL + '[aliases]\nclaude-opus-5-6 = "local/big"')
    hidden = gateway.model("anthropic/claude-opus-5-6")
    assert gateway.model(hidden.id).provider == "anthropic"


def test_without_claude_the_family_names_mean_the_default_model(configure):
    gateway = configure(f'default_provider = "local"\ndefault_model = "org/big"\n{LOCAL}small_model = "tiny"')
    assert {gateway.model(name).id for name in (None, "opus", "sonnet", "haiku")} == {"org/big"}
    assert gateway.small_model(gateway.model(None)).id == "tiny"


def test_a_family_name_never_moves_a_request_to_another_provider(configure):
    gateway = configure(f'default_model = "claude-opus-5-5"\n{LOCAL}')
    assert gateway.model("local/haiku").provider == "local"


def test_a_deployment_takes_after_the_model_that_it_is_like(configure):
    gateway = configure('[models.prod]\nlike = "claude-opus-5-6"')
    assert gateway.model("prod").price == gateway.model("opus").price
    assert gateway.model("prod").refusal(DISABLED, None)


def test_the_files_prices_are_exact_and_may_have_a_long_context_tier(configure):
    price = "price = {input = 0.0001, output = 0.0015, long_context = {above = 10, input = 1, output = 2}}"
    found = configure(f"[models.m]\n{price}").model("m").price
    assert [found.cost(Usage(10, 2)), found.output_rate(10), found.cost(Usage(11, 1))] == [4, 2, 13_000]


def test_a_hosted_openai_model_has_its_published_price(configure):
    gateway = configure('[providers.o]\ntype = "openai"\nbase_url = "https://api.openai.com/v1"')
    assert gateway.model("o/gpt-4o").price.cost(Usage(1000)) == 2_500_000


@pytest.mark.parametrize(
    ("file", "named"),
    [
        ("default_modle = 'x'", "default_modle"),
        ("[providers", "line 1|end of document"),
        ("default_provider = 'nowhere'", "default_provider"),
        (f"default_provider = 'local'\n{LOCAL}", "default_model"),
        ("[providers.a]\ntype = 'gemini'", "providers.a.type"),
        ("[providers.a]\ntype = 'openai'", "providers.a: base_url"),
        ("[providers.a]\ntype = 'anthropic'", "providers.a: give base_url"),
        ("[providers.anthropic]\ntype = 'bedrock'", "providers.anthropic.type"),
        (f"{LOCAL}region = 'x'", "providers.local: .* region"),
        (f"{LOCAL}api_key_env = 'sk-secret'", "providers.local.api_key_env"),
        ("[providers.a]\ntype = 'openai'\nbase_url = 'localhost:1'", "providers.a.base_url"),
        ("[providers.a]\ntype = 'openai'\nbase_url = 'http://u:sk-secret@h'", "providers.a.base_url"),
        ("[aliases]\na = 'b'\nb = 'a'", "aliases.a"),
        ("[models.m]\nprice = {input = -1, output = 1}", "models.m.price.input"),
        ("[models.m]\nprice = {input = 1, output = nan}", "models.m.price.output"),
        ("[models.m]\ncontext_window = 0", "models.m.context_window"),
        ("[models.opus]\n[models.claude-opus-5-6]", "models.claude-opus-5-6"),
        (f"{LOCAL}[models.'local/m']\nweb_search = true", "models.local/m.web_search"),
    ],
)
def test_a_bad_file_is_refused_by_the_name_of_its_key(configure, file, named):
    with pytest.raises(ValueError, match=rf"models\.toml: .*({named})") as raised:
        configure(file)
    assert "sk-secret" not in str(raised.value)


def test_a_missing_file_or_a_bad_base_url_is_named(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match=r"absent\.toml: No such file"):
        Gateway(Settings(models_file=tmp_path / "absent.toml"))
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "localhost")
    with pytest.raises(ValueError, match="ANTHROPIC_BASE_URL"):
        Gateway(Settings())

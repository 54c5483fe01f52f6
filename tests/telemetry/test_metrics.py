import pytest
from prometheus_client import REGISTRY
from prometheus_client.parser import text_string_to_metric_families

from tests.support.web import TOKEN, make_app, serving, visiting
from voiceagents import Agent, CallDetails, ConfigError, Metrics, TurnMetricsEvent, serve_metrics
from voiceagents.telemetry import STAGES, metrics
from voiceagents.testing import ScriptedLLM, Simulation, call_tool, on_virtual_time

BEARER = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv("VOICEAGENTS_TOKEN", raising=False)


async def scrape(site, headers=None):
    async with site.http.get(site.url + "/metrics", headers=headers) as response:
        return response.status, await response.text()


def value(text, name, **labels):
    samples = (s for family in text_string_to_metric_families(text) for s in family.samples)
    return sum(s.value for s in samples if s.name == f"voiceagents_{name}" and s.labels == labels)


@pytest.mark.slow
async def test_the_server_counts_calls_and_turns_with_nothing_that_was_said():
    script = {"": (call_tool("zebra_tool", what="zebra"), "A zebra.")}
    async with serving(make_app(Agent(id="zebra"), script)) as site:
        _, before = await scrape(site)
        caller = await site.call()
        await caller.ask("zebra")
        _, during = await scrape(site)
        await caller.ws.close()
        await site.until_calls(0)
        _, after = await scrape(site)
    assert (
        value(during, "calls_live") - 1 == value(after, "calls_live") == value(before, "calls_live")
    )
    for name, labels, more in [
        ("calls_total", {"reason": "hang_up"}, 1),
        ("turns_total", {"via": "text"}, 1),
        ("turn_latency_seconds_count", {}, 1),
        ("tool_seconds_count", {"outcome": "error"}, 1),
        ("llm_requests_total", {"outcome": "ok"}, 2),
    ]:
        assert value(after, name, **labels) - value(before, name, **labels) == more, name
    assert "zebra" not in after


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "headers", "allowed"),
    [
        ({}, {"X-Forwarded-For": "127.0.0.1"}, False),
        ({}, {"Host": "elsewhere.example"}, False),
        ({"public_url": "https://voice.example"}, {}, False),
        ({"token": TOKEN}, {}, False),
        ({"token": TOKEN}, BEARER, True),
        ({"authorize": lambda request: CallDetails()}, {}, False),
        ({"authorize": lambda request: None, "token": TOKEN}, BEARER, True),
        ({"metrics": False}, {}, False),
    ],
)
async def test_metrics_are_for_this_machine_or_the_token_and_never_for_callers(
    options, headers, allowed
):
    async with serving(**options) as site:
        status, text = await scrape(site, headers)
    assert (status == 200, "voiceagents_calls_live" in text) == (allowed, allowed)


@pytest.mark.slow
async def test_a_port_of_its_own_follows_the_same_rules(monkeypatch):
    with pytest.raises(ConfigError, match="VOICEAGENTS_TOKEN"):
        # Loopback in fact, but not by its looks.
        await serve_metrics(make_app(), host="127.1", port=0).__aenter__()
    monkeypatch.setenv("VOICEAGENTS_TOKEN", TOKEN)
    async with (
        serve_metrics(make_app(), port=0) as port,
        visiting(f"http://127.0.0.1:{port}") as site,
    ):
        assert [(await scrape(site, headers))[0] for headers in ({}, BEARER)] == [401, 200]


@on_virtual_time
async def test_the_stages_add_up_and_made_up_labels_are_bounded(monkeypatch):
    def seconds():
        name = "voiceagents_turn_stage_seconds_sum"
        return sum(REGISTRY.get_sample_value(name, {"stage": stage}) or 0 for stage in STAGES)

    async def complain(ctx):
        for number in range(200):
            ctx.report(f"source {number}", ValueError())

    monkeypatch.setitem(metrics._values, metrics.ERRORS, set())
    metrics.ERRORS.clear()
    before, llm = seconds(), ScriptedLLM({"": "Yes."})
    async with Simulation(Agent(on_enter=complain), llm=llm, observers=[Metrics]) as call:
        await call.ask("hello")
        assert len(call.errors) == 200
    assert 1000 * (seconds() - before) == pytest.approx(call.of(TurnMetricsEvent)[0].latency_ms)
    [family] = metrics.ERRORS.collect()
    assert len({sample.labels["source"] for sample in family.samples}) == metrics.MOST_VALUES + 1

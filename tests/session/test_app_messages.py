"""Data between the app and the caller's page."""

import asyncio

import pytest

from voiceagents import Agent, AppMessage, AppMessageEvent
from voiceagents.testing import ScriptedLLM, Simulation, on_virtual_time


@on_virtual_time
async def test_messages_are_handled_in_order_and_never_reach_the_llm():
    async def on_app_message(ctx, data):
        await asyncio.sleep(data["wait"])
        ctx.session.send_message({"saw": data["basket"]})

    llm = ScriptedLLM({"": "Hello."})
    async with Simulation(Agent(on_app_message=on_app_message), llm=llm) as call:
        call.send(AppMessage({"basket": "plums", "wait": 2}))
        call.send(AppMessage({"basket": "pears", "wait": 0}))
        await call.pause(3)
        await call.ask("hi")
    sent = [event.data for event in call.of(AppMessageEvent) if event.sender == "agent"]
    assert sent == [{"saw": "plums"}, {"saw": "pears"}]
    assert "plums" not in repr(llm.requests)


@on_virtual_time
async def test_a_hook_that_fails_does_not_stop_later_messages():
    seen = []

    async def on_app_message(ctx, data):
        seen.append(1 / data)

    async with Simulation(Agent(on_app_message=on_app_message), llm=None) as call:
        call.send(AppMessage(0))
        call.send(AppMessage(2))
        await call.pause(1)
        assert [error.source for error in call.errors] == ["on_app_message"]
    assert seen == [0.5]


@on_virtual_time
async def test_a_message_that_is_not_json_or_is_too_large_is_refused():
    async with Simulation(Agent(), llm=None) as call:
        with pytest.raises(TypeError, match="plain JSON"):
            call.session.send_message({"total": float("nan")})
        with pytest.raises(ValueError, match="over the limit"):
            call.session.send_message("x" * 70_000)

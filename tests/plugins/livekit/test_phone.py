"""There is no SIP service here: a participant of kind SIP does what the service would."""

import asyncio

import pytest
from livekit import api, rtc
from livekit.api.sip_service import SipService

from tests.support.room_tones import GREETING, tone_app
from tests.support.waiting import eventually
from voiceagents import Agent, ToolError
from voiceagents_plugins.livekit.transport import SETTLE

Reason = rtc.DisconnectReason
NUMBER = "+15555550100"


def phone(stage, status="active"):
    attributes = {"sip.callStatus": status, "sip.phoneNumber": NUMBER}
    return stage.person("callee", kind="sip", attributes=attributes)


async def ringing(bot):
    """Wait until the bot lacks nothing but the answer. What it returns is set as the call opens."""
    transport, begun, opened = bot.transport, asyncio.Event(), asyncio.Event()

    async def watched(open=transport.open):
        begun.set()
        await open()
        opened.set()

    def ready():
        callee = transport.room.remote_participants.get("callee")
        if callee and callee.state == rtc.ParticipantState.PARTICIPANT_STATE_ACTIVE:
            return transport._subscribed and transport.room.local_participant.track_publications

    transport.open = watched
    await eventually(lambda: begun.is_set() and ready())
    return opened


async def test_the_call_begins_at_the_answer_and_keys_come_as_one_turn_that_interrupts(stage):
    recorder, bot = await stage.person("recorder", kind="egress"), stage.bot()
    waiting = asyncio.create_task(ringing(bot))
    await eventually(lambda: recorder.agents)
    callee = await phone(stage, "dialing")
    opened = await waiting
    await callee.say("ringing", 1)
    await callee.source.wait_for_playout()
    await asyncio.sleep(2 * SETTLE)  # all else that opening waits for is this timer, on this loop
    assert not opened.is_set() and not bot.events and not callee.frames

    await callee.room.local_participant.set_attributes({"sip.callStatus": "active"})
    await callee.reads(GREETING)
    await callee.say("story")
    await eventually(lambda: "Once" in "".join(bot.texts("agent_caption")))
    await recorder.press("9")
    await callee.press("1234#")
    await callee.reads("Noted.")
    turns = [(event.text, event.via) for event in bot.of("user_message")]
    assert turns == [("story", "speech"), ("1234#", "keypad")]
    assert bot.of("agent_message")[1].interrupted
    assert bot.transport.details.caller == NUMBER
    assert bot.transport.details.by_phone


@pytest.mark.parametrize(
    ("status", "why", "reason"),
    [
        ("dialing", Reason.USER_REJECTED, "busy"),
        ("dialing", Reason.USER_UNAVAILABLE, "no_answer"),
        ("active", Reason.CLIENT_INITIATED, "hang_up"),
    ],
)
async def test_each_way_that_a_phone_leaves_has_its_reason_and_no_grace(stage, status, why, reason):
    callee, bot = await phone(stage, status), stage.bot(grace=600)
    await eventually(lambda: bot.events if status == "active" else bot.transport.details.caller)
    await callee.leave(why)
    assert await bot.reason() == reason
    assert [event.reason for event in bot.of("closed")] == [reason]


async def test_a_phone_that_rings_too_long_is_hung_up(stage):
    callee, bot = await phone(stage, "ringing"), stage.bot(answer_timeout=0.3)
    assert await bot.reason() == "no_answer"
    await eventually(lambda: not callee.room.isconnected())


@pytest.mark.parametrize("hang_up", [True, False])
async def test_the_agent_presses_keys_and_hangs_up_unless_told_not_to(stage, hang_up):
    async def press(ctx):
        with pytest.raises(ToolError, match="0 to 9"):
            await ctx.transport.send_keys("1x")
        await ctx.transport.send_keys("0 #")
        ctx.end_call()

    callee, bot = await phone(stage), stage.bot(tone_app(Agent(on_enter=press)), hang_up=hang_up)
    assert await bot.reason() == "agent_ended"
    assert callee.keys == [(0, "0"), (11, "#")]
    await eventually(lambda: not (callee.room.isconnected() and (hang_up or callee.agents)))
    assert callee.room.isconnected() is not hang_up


async def test_a_failed_transfer_keeps_the_call_and_a_good_one_ends_it(stage, monkeypatch):
    callee, bot = await phone(stage), stage.bot()
    await callee.reads(GREETING)
    with pytest.raises(ToolError, match="phone number"):
        await bot.transport.transfer("the manager")
    with pytest.raises(ToolError, match="still on the line"):  # the real server's refusal
        await bot.transport.transfer(NUMBER)
    assert not bot.of("closed")

    async def unfinished(_, request):
        return api.TransferSIPParticipantResponse(transfer_id="TR_1")

    monkeypatch.setattr(SipService, "transfer_sip_participant", unfinished)
    with pytest.raises(ToolError, match="still on the line"):
        await bot.transport.transfer(NUMBER)
    asked = []

    async def transfer(_, request):
        asked.append((request.room_name, request.participant_identity, request.transfer_to))
        await callee.leave()
        return api.TransferSIPParticipantResponse(status=api.STS_TRANSFER_SUCCESSFUL)

    monkeypatch.setattr(SipService, "transfer_sip_participant", transfer)
    await bot.transport.transfer("+1 (555) 555-0199")
    assert asked == [(stage.room, "callee", "tel:+15555550199")]
    assert await bot.reason() == "transferred"


async def test_a_browser_has_no_keypad_and_cannot_be_transferred(stage):
    caller, bot = await stage.person(), stage.bot()
    await eventually(lambda: "listening" in caller.states or bot.events)
    for action in (bot.transport.send_keys, bot.transport.transfer):
        with pytest.raises(ToolError, match="phone"):
            await action("1")


async def test_a_caller_who_gives_up_during_a_transfer_has_hung_up(stage, monkeypatch):
    async def transfer(_, request):
        await callee.leave()
        await eventually(lambda: not bot.transport.room.remote_participants)
        return api.TransferSIPParticipantResponse(status=api.STS_TRANSFER_FAILED)

    callee, bot = await phone(stage), stage.bot(grace=0)
    await callee.reads(GREETING)
    monkeypatch.setattr(SipService, "transfer_sip_participant", transfer)
    with pytest.raises(ToolError):
        await bot.transport.transfer(NUMBER)
    assert await bot.reason() == "hang_up"


async def test_a_hello_straight_after_the_answer_is_heard(stage):
    callee, bot = await phone(stage, "dialing"), stage.bot(tone_app(Agent()))
    await ringing(bot)
    await callee.room.local_participant.set_attributes({"sip.callStatus": "active"})
    await callee.say("hello", 1.5)
    await eventually(lambda: bot.texts("user_message") == ["hello"])

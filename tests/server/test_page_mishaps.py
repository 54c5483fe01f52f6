"""The call page when something goes wrong."""

import asyncio

import pytest
from playwright.async_api import expect

from tests.support.network import network_to
from tests.support.page import button, opened, picture, send, until_loudspeaker_plays
from tests.support.ports import free_port
from tests.support.waiting import PATIENCE, eventually
from tests.support.web import TOKEN, ToneTTS, make_app, serving
from voiceagents import Agent, Limits, ServerLimits, TurnOptions, tool
from voiceagents.testing import call_tool

pytestmark = [pytest.mark.slow, pytest.mark.asyncio(loop_scope="module")]

LOOKING = {"Look": (call_tool("look"), "Done."), "": "Fine."}
PATIENT = ServerLimits(resume_seconds=PATIENCE)


def notices(page):
    return page.get_by_role("alert")


def status(page):
    return page.get_by_role("status")


def box(page):
    return page.get_by_label("Message", exact=True)


def typed(page):
    return page.locator("#log .user")


async def ask(page, text):
    replies = await page.locator(".agent").count()
    await send(page, text)
    await expect(page.locator(".agent")).to_have_count(replies + 1)
    await expect(status(page)).to_have_text("Waiting for a message")


async def log_in(page, token):
    await expect(page.get_by_label("Access token")).to_be_focused()
    await page.keyboard.insert_text(token)
    await page.keyboard.press("Enter")


async def test_a_stopped_server_is_named_as_the_cause_and_start_works_once_it_is_back(browser):
    port, stop = free_port(), asyncio.Event()

    async def first_run():
        async with serving(port=port):
            await stop.wait()

    running = asyncio.create_task(first_run())
    async with opened(browser, f"http://127.0.0.1:{port}") as page:
        stop.set()
        await running
        await button(page, "Start talking").click()
        await expect(notices(page)).to_contain_text("cannot be reached")
        await expect(notices(page)).not_to_contain_text("microphone")
        await picture(page, "unreachable")
        async with serving(port=port):
            await button(page, "Start talking").click()
            await expect(page.locator(".agent p").first).to_have_text("Fine.")
            await expect(notices(page)).to_be_empty()


async def test_how_to_allow_the_microphone_is_still_said_after_the_token_is_entered(browser):
    async with serving(token=TOKEN) as site, opened(browser, site.url, microphone=False) as page:
        await button(page, "Start talking").click()
        await expect(notices(page)).to_contain_text("needs its access token")
        await expect(notices(page)).to_contain_text("To allow it")
        await picture(page, "token")
        await log_in(page, TOKEN)
        await expect(status(page)).to_have_text("Waiting for a message")
        await ask(page, "Hello.")
        await expect(notices(page)).to_contain_text("To allow it")
        await picture(page, "denied")
        await page.context.grant_permissions(["microphone"])
        await button(page, "Use microphone").click()
        await expect(button(page, "Mute")).to_be_visible()
        await expect(notices(page)).to_be_empty()


async def test_a_wrong_token_is_called_wrong_and_the_right_link_then_gets_in(browser):
    token = "with+plus/and&more=0123456789"
    async with serving(token=token) as site, opened(browser, site.url) as page:
        await send(page, "Hello.")
        await log_in(page, "not-the-token")
        await expect(notices(page)).to_contain_text("Wrong token")
        await expect(page.get_by_label("Access token")).to_be_focused()
        await page.goto(f"{site.url}/#token={token}")
        await expect(status(page)).to_have_text("Waiting for a message")
        assert "token" not in page.url
        await expect(box(page)).to_be_focused()
        await page.keyboard.press("Enter")
        await expect(typed(page)).to_have_text("Hello.")


async def test_tapping_hang_up_twice_ends_the_call_and_starts_no_other(browser):
    calls, phone = [], {"viewport": {"width": 390, "height": 700}, "has_touch": True}
    app = make_app(Agent(on_enter=calls.append))
    async with serving(app) as site, opened(browser, site.url, clock=True, **phone) as page:
        await button(page, "Start talking").dblclick(position={"x": 300, "y": 20})
        await expect(page.locator(".agent p").first).to_have_text("Fine.")
        place = await button(page, "Hang up").bounding_box()
        await page.clock.pause_at(await page.evaluate("Date.now() / 1000 + 2"))
        for _ in range(2):
            await page.touchscreen.tap(place["x"] + 20, place["y"] + 20)
            await page.clock.run_for(400)
        await page.clock.run_for(1000)
        await expect(button(page, "Start talking")).to_be_enabled()
        await expect(status(page)).to_have_text("Call ended")
        assert await page.evaluate("microphone.readyState") == "ended"
        await expect(page.locator(".agent p").first).to_have_text("Fine.")
        await site.until_calls(0)
        assert len(calls) == 1


async def test_text_is_given_back_when_the_server_is_busy_or_it_is_too_long_or_fast(browser):
    limits = ServerLimits(calls=1, typed_characters=20, typed_per_minute=0.01, message_bytes=5000)
    async with serving(limits=limits) as site, opened(browser, site.url) as page:

        async def given_back(text, reason):
            await send(page, text)
            await expect(notices(page)).to_contain_text(reason)
            await expect(box(page)).to_have_value(text)

        other = await site.call()
        reading = asyncio.create_task(other.until_closed())
        await given_back("Is anyone there?", "All lines are busy")
        await other.ws.close()
        await reading
        await site.until_calls(0)
        await given_back("Twenty-one characters", "too long")
        await picture(page, "given-back")
        await given_back("More than the socket takes. " * 200 + "End.", "too long")
        for number in range(10):
            await send(page, str(number))
        await given_back("One too many.", "Too many messages")
        await expect(page.locator(".user")).to_have_text(list("0123456789"))


async def test_a_silent_network_is_noticed_and_what_is_typed_meanwhile_arrives_once(browser):
    async with (
        serving(limits=PATIENT) as site,
        network_to(site) as network,
        opened(browser, network.url, clock=True) as page,
    ):
        await ask(page, "First.")
        network.downward.clear()  # the server gets this one, and the page never learns of it
        await send(page, "Second.")
        await page.clock.run_for(7000)
        await expect(status(page)).to_have_text("Reconnecting…")
        await expect(notices(page)).to_contain_text("connection was lost")
        network.fall_silent()
        await send(page, "Third.")
        await expect(page.locator(".user")).to_have_text(["First.", "Second.", "Third."])
        await picture(page, "reconnecting")
        network.cut()
        network.mend()
        await expect(typed(page)).to_have_text(["First.", "Second.", "Third."])
        await expect(page.locator("#pending")).to_be_empty()
        await expect(notices(page)).to_be_empty()
        assert (await site.health())["calls"] == 1


async def test_a_try_to_come_back_that_arrives_late_does_not_end_the_call(browser):
    async with (
        serving(limits=PATIENT) as site,
        network_to(site) as network,
        opened(browser, network.url, clock=True) as page,
    ):
        await ask(page, "First.")
        network.fall_silent()
        await page.clock.run_for(14_000)
        network.cut()
        network.mend()
        await ask(page, "Second.")
        [key] = await page.evaluate(
            "Object.keys(sessionStorage).filter((k) => k.endsWith('resume'))"
            ".map((k) => sessionStorage[k])"
        )
        late = await site.call(protocols=["voiceagents", f"resume.{key}"])
        await late.until("refused", reason="replaced")
        await ask(page, "Third.")
        await expect(page.locator(".divider")).to_have_count(0)


async def test_text_stays_in_view_while_a_hook_holds_it_and_when_the_call_ends_then(browser):
    holding, free = asyncio.Event(), asyncio.Event()

    async def hook(ctx, chat, message):
        holding.set()
        await free.wait()

    app = make_app(Agent(on_user_turn_completed=hook))
    async with serving(app) as site, opened(browser, site.url) as page:
        await send(page, "Held.")
        await asyncio.wait_for(holding.wait(), PATIENCE)
        await expect(page.locator(".user:not(.partial)")).to_have_text("Held.")
        await button(page, "Hang up").click()
        await expect(typed(page)).to_have_text("Held.")
        await expect(box(page)).to_have_value("")
        free.set()


async def test_a_developer_link_opened_during_a_call_is_kept_for_the_next(browser):
    key = "a-developer-key-for-tests"
    app = make_app(Agent(tools=[tool(lambda: "Found.", name="look", description="Look.")]), LOOKING)
    async with serving(app, developer_key=key) as site, opened(browser, site.url) as page:
        await ask(page, "Hello.")
        await page.goto(f"{site.url}/#developer={key}")
        await expect(page.locator(".note")).to_contain_text("from the next call")
        await page.reload()
        await expect(typed(page)).to_have_text("Hello.")
        await button(page, "Hang up").click()
        await send(page, "Look.")
        await expect(page.locator(".tool pre")).to_contain_text("Found.")


async def test_when_the_network_stays_silent_the_call_ends_and_gives_the_text_back(browser):
    async with (
        serving() as site,
        network_to(site) as network,
        opened(browser, network.url, clock=True) as page,
    ):
        await ask(page, "First.")
        network.fall_silent()
        await send(page, "Second.")
        await page.clock.run_for(30_000)
        await expect(notices(page)).to_contain_text("the call has ended")
        await expect(box(page)).to_have_value("Second.")
        await expect(page.locator(".user")).to_have_text(["First."])
        await expect(button(page, "Start talking")).to_be_enabled()


async def test_a_restart_of_the_server_is_explained_and_the_transcript_stays(browser):
    async with (
        serving(limits=PATIENT) as old,
        serving() as new,
        network_to(old) as network,
        opened(browser, network.url) as page,
    ):
        await ask(page, "First.")
        network.site = new
        network.cut()
        await expect(notices(page)).to_contain_text("The server restarted")
        await expect(typed(page)).to_have_text(["First."])
        await ask(page, "Second.")
        await expect(page.locator("#log .user, .divider")).to_have_text(
            ["First.", "New call", "Second."]
        )
        await expect(notices(page)).to_be_empty()
        await picture(page, "new-call")


async def test_a_late_answer_shows_as_waiting_and_not_as_an_error(browser):
    ready = asyncio.Event()

    class Slow(Agent):
        async def llm_node(self, ctx, request):
            await ready.wait()
            async for chunk in super().llm_node(ctx, request):
                yield chunk

    app = make_app(Slow(id="host"), limits=Limits(first_sound=0.2, stall=PATIENCE))
    async with serving(app) as site, opened(browser, site.url) as page:
        await send(page, "Well?")
        await expect(page.locator(".filler")).to_be_visible()
        await expect(status(page)).to_have_text("Waiting for the answer…")
        await picture(page, "waiting")
        ready.set()
        await expect(page.locator(".agent:not(.filler) p")).to_have_text("Fine.")
        await expect(status(page)).to_have_text("Waiting for a message")
        await expect(page.locator(".error")).to_have_count(0)


async def test_hanging_up_during_a_tool_ends_its_card_and_the_old_notices(browser):
    finished = asyncio.Event()

    @tool
    async def look_up() -> str:
        await finished.wait()
        return "Found."

    app = make_app(Agent(id="host", tools=[look_up]), {"": (call_tool("look_up"), "Done.")})
    async with (
        serving(app, limits=ServerLimits(typed_characters=10)) as site,
        opened(browser, site.url, microphone=False) as page,
    ):
        await button(page, "Start talking").click()
        await send(page, "Look.")
        await expect(page.locator(".tool span")).to_have_text("running")
        await send(page, "Much too long.")
        await expect(notices(page).locator("p")).to_have_count(2)
        await button(page, "Hang up").click()
        await expect(page.locator(".tool span")).to_have_text("call ended")
        await expect(notices(page)).to_be_empty()
        await expect(button(page, "Start talking")).to_be_enabled()
        await picture(page, "ended")
        finished.set()


async def test_a_call_can_be_held_from_the_keyboard_without_losing_the_focus(browser):
    deaf = TurnOptions(mode="push_to_talk")  # or the microphone's tone might interrupt
    app = make_app(Agent(greeting="A long greeting."), tts=ToneTTS(60), turn=deaf)
    async with serving(app) as site, opened(browser, site.url) as page:
        await button(page, "Start talking").focus()
        await page.keyboard.press("Enter")
        await expect(button(page, "Mute")).to_be_focused()
        await page.keyboard.press("Enter")
        await expect(button(page, "Unmute")).to_be_focused()
        await expect(status(page)).to_have_text("Speaking")
        await page.keyboard.press("Tab")
        await page.keyboard.press("Enter")
        await expect(button(page, "Interrupt")).to_be_disabled()
        await expect(button(page, "Interrupt")).to_be_focused()
        await page.keyboard.press("Tab")
        await page.keyboard.press("Enter")
        await expect(button(page, "Start talking")).to_be_focused()


# As Safari does during a phone call: it stops the sound, and for a while will not start it again.
INTERRUPT = "tap.context.resume = () => new Promise(() => {}), tap.context.suspend()"


async def test_suspended_sound_is_resumed_and_the_agent_waits_while_it_cannot_be(browser):
    events = []
    agent = Agent(id="host", on_enter=lambda ctx: ctx.session.on_event(events.append))

    def last_word_on_the_line():
        return [event.state for event in events if event.type == "connection"][-1:]

    app = make_app(agent, {"": "word " * 100}, tts=ToneTTS(60))
    async with serving(app) as site, opened(browser, site.url) as page:
        await send(page, "A story.")
        await until_loudspeaker_plays(page, 440)
        await page.evaluate("tap.context.suspend()")
        await eventually(lambda: page.evaluate("tap.context.state === 'running'"))
        await page.evaluate(INTERRUPT)
        await expect(status(page)).to_have_text("Paused")
        await eventually(lambda: last_word_on_the_line() == ["lost"])
        await picture(page, "paused")
        await page.evaluate("delete tap.context.resume")
        await button(page, "Turn on sound").click()
        await eventually(lambda: last_word_on_the_line() == ["restored"])
        await expect(status(page)).to_have_text("Speaking")
        await expect(button(page, "Use microphone")).to_be_focused()

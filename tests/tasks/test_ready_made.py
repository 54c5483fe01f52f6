import asyncio
from contextlib import asynccontextmanager
from datetime import date, datetime
from zoneinfo import ZoneInfo

import pytest

from voiceagents import (
    Agent,
    AgentContext,
    AgentMessageEvent,
    ConfigError,
    FillerEvent,
    Keypad,
    SensitiveNumbers,
    Talker,
    TextTransport,
    VoiceApp,
    tool,
)
from voiceagents.agents.exits import TaskAbandoned
from voiceagents.tasks import GetDate, GetDigits, GetEmail, GetName, GetPhone
from voiceagents.testing import ScriptedLLM, SimulatedTTS, Simulation, call_tool, on_virtual_time

NUMBER = "+14155550132"


@asynccontextmanager
async def running(task, parent=None, **options):
    """A call that begins with the task. `call.got` is its result, or why there is none."""

    async def on_enter(ctx):
        try:
            call.got = await ctx.run_task(task)
        except TaskAbandoned as left:
            call.got = left.reason
        ctx.say("Done.")

    llm = ScriptedLLM({})
    call = Simulation(Agent(on_enter=on_enter, **parent or {}), **{"llm": llm} | options)
    call.got = None
    async with call:
        await call.until_speaking()
        await call.until_done()
        yield call
    assert not llm.requests


def said(call):
    return [text for role, text in call.transcript if role == "assistant"]


async def press(call, keys):
    for key in keys:
        call.send(Keypad(key))
        await call.pause(0.3)
    await call.until_done()


@pytest.mark.parametrize(
    ("task", "words", "shown", "value"),
    [
        (GetPhone(), "four one five, triple five, oh one three two", "(415) 555-0132", NUMBER),
        (GetEmail(), "anna dot nowak at gmail dot com", *["anna.nowak@gmail.com"] * 2),
        (GetDate("past"), "March third, eighty five", "March 3, 1985", date(1985, 3, 3)),
        (GetName(), "Anna Novak, N O W A K", "Anna Nowak", "Anna Nowak"),
        (GetDigits(5), "oh two one three nine", "021 39", "02139"),
    ],
)
@pytest.mark.parametrize("llm", [{}, {"llm": None}])
@on_virtual_time
async def test_a_clean_answer_is_read_back_and_confirmed_with_no_llm(
    task, words, shown, value, llm
):
    async with running(task, **llm) as call:
        await call.ask(words)
        assert call.got is None
        await call.ask("Yes, that's right.")
    assert call.got == value
    assert said(call)[1:] == [f"I have {shown}.", "Is that right?", "Done."]


@on_virtual_time
async def test_a_tool_costs_one_request_before_the_task_and_one_after():
    async def call_back(ctx: AgentContext):
        return await ctx.run_task(GetPhone())

    llm = ScriptedLLM(lambda r: "Noted." if NUMBER in str(r.chat[-1]) else call_tool("call_back"))
    async with Simulation(Agent(tools=call_back), llm=llm) as call:
        for words in ("Call me back.", "415 555 0132", "Yes."):
            await call.ask(words)
    assert len(llm.requests) == 2 and said(call)[-1] == "Noted."
    assert not call.of(FillerEvent)


@on_virtual_time
async def test_the_parents_greeting_stays_the_parents():
    async with running(GetPhone(), {"id": "desk", "greeting": "Hello."}) as call:
        assert [event.agent for event in call.of(AgentMessageEvent)] == ["desk", "get_phone"]


@on_virtual_time
async def test_pauses_inside_a_number_are_waited_out_and_a_whole_one_is_answered_at_once():
    async with running(GetPhone()) as call:
        for group in ("415", "555"):
            await call.say(group)
            await call.pause(2.7)
        await call.say("0132")
        ended = call.now
        await call.until_speaking()
        assert call.now - ended < 1.5
        await call.until_done()
        await call.ask("Right.")
    assert call.got == NUMBER and len(said(call)) == 4


@pytest.mark.parametrize(
    ("task", "turns", "value"),
    [
        (GetPhone(), ["415 555 0133", "No, the last digit is two."], NUMBER),
        (GetPhone(), ["415 555 0133", "No.", "415 555 0132"], NUMBER),
        (GetPhone(), ["415 555 0133", "Yes, 0132."], NUMBER),
        (GetPhone(), ["415 555 0132", "Yes, and can you tell me where to park?"], NUMBER),
        (GetPhone(), ["555 0132", "415"], NUMBER),
        (GetPhone(), ["It's 415.", "555.", "0132."], NUMBER),
        (GetPhone(), ["415", "415 555 0132"], NUMBER),
        (GetPhone(), ["I don't know it by heart, let me look.", "415 555 0132"], NUMBER),
        (GetPhone(), ["415 555 0132", "Yes, after 5:30 is best."], NUMBER),
        (GetDigits(8), ["4111, hang on.", "2222"], "41112222"),
        (GetEmail(), ["maria dot lee", "at gmail dot com"], "maria.lee@gmail.com"),
        (GetEmail(), ["jo at gmail dot com", "Yes, that's my email."], "jo@gmail.com"),
        (GetPhone(), ["Sure.", "Hold on a second.", "Sorry?", "415 555 0132", "Pardon?"], NUMBER),
        (GetEmail(), ["jo at gmail dot com", "not gmail, outlook"], "jo@outlook.com"),
        (GetDate("past"), ["March 4th", "1985", "no, the fourteenth"], date(1985, 3, 14)),
        (GetName(), ["John", "No.", "J O N"], "Jon"),
        (GetName(), ["John", "Yes, banana."], "John"),
    ],
)
@on_virtual_time
async def test_nothing_is_returned_until_its_own_read_back_gets_a_yes(task, turns, value):
    async with running(task) as call:
        for words in turns:
            await call.ask(words)
            assert call.got is None
        await call.ask("Yes.")
    assert call.got == value


@on_virtual_time
async def test_a_yes_that_is_taken_back_or_comes_too_soon_confirms_nothing():
    async with running(GetPhone()) as call:
        await call.say("415 555 0133")
        await call.until_speaking()
        await call.pause(0.5)
        await call.ask("Yes.")
        assert call.got is None
        await call.say("Yes.")
        await call.pause(1.0)
        await call.ask("No wait, it ends in two.")
        assert call.got is None
        await call.ask("Yes.")
    assert call.got == NUMBER


@on_virtual_time
async def test_two_tries_at_an_address_are_not_joined_into_one():
    async with running(GetEmail()) as call:
        await call.ask("jo at acme")
        await call.ask("J O dot lee")
        assert said(call)[-1].endswith("Could you spell it for me?")


@on_virtual_time
async def test_a_name_that_goes_on_over_its_read_back_is_one_name():
    async with running(GetName()) as call:
        await call.say("Anna")
        await call.until_speaking()
        await call.ask("Nowak")
        await call.ask("Yes.")
    assert call.got == "Anna Nowak"


@pytest.mark.parametrize("keys", ["4155550132", "14155550132#", "41*4155550132#"])
@on_virtual_time
async def test_keys_give_a_number_and_confirm_it(keys):
    async with running(GetPhone()) as call:
        await press(call, "2125550199")
        await press(call, "2")
        await press(call, keys)
        assert call.got is None
        await press(call, "1")
    assert call.got == NUMBER


@pytest.mark.parametrize("task", [GetPhone(), GetEmail(), GetDate(), GetName(), GetDigits(4)])
@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("I'd rather not say.", "declined"),
        ("No thanks.", "declined"),
        ("Oh, never mind.", "gave_up"),
        ("Can I talk to a real person today?", "other_request"),
        ("What time do you close today?", "other_request"),
    ],
)
@on_virtual_time
async def test_the_caller_can_leave_any_of_them(task, words, reason):
    async with running(task) as call:
        await call.ask(words)
    assert call.got == reason


@pytest.mark.parametrize("words", ["banana", "12", "Sorry?", "Hold on.", "212 555 0199"])
@on_virtual_time
async def test_no_answer_can_be_given_for_ever(words):
    async with running(GetPhone()) as call:
        for _ in range(16):
            if call.got is None:
                await call.ask(words)
    assert call.got == "gave_up"


@on_virtual_time
async def test_silence_is_asked_about_twice_and_then_ends_it():
    async with running(GetPhone()) as call:
        await call.until(lambda: call.got)
    assert call.got == "no_answer" and call.now < 45
    assert sum("still there" in text for text in said(call)) == 2


@on_virtual_time
async def test_a_model_cannot_put_a_caller_who_declined_straight_back_in():
    async def call_back(ctx: AgentContext):
        return await ctx.run_task(GetPhone())

    llm = ScriptedLLM(lambda request: call_tool("call_back") if request.tools else "All right.")
    async with Simulation(Agent(tools=call_back, max_tool_steps=3), llm=llm) as call:
        await call.ask("Call me back.")
        await call.ask("I don't want to give it.")
    assert said(call).count("What is your phone number?") == 1
    assert "chose not to give it" in llm.requests[1].chat[-1].output


@on_virtual_time
async def test_an_approval_waits_until_the_task_has_its_answer():
    @tool(needs_approval=True)
    async def book(ctx: AgentContext):
        ctx.userdata["booked"] = True

    async def phone(ctx: AgentContext):
        ctx.userdata["phone"] = await ctx.run_task(GetPhone())

    llm = ScriptedLLM(
        lambda r: "Booked." if len(r.chat) > 3 else [call_tool("phone"), call_tool("book")]
    )
    async with Simulation(Agent(tools=[phone, book]), llm=llm) as call:
        await call.ask("Book it.")
        for _ in range(3):
            await call.ask("415 555 0132" if "phone number" in said(call)[-1] else "Yes.")
    assert call.session.userdata == {"phone": NUMBER, "booked": True}


@on_virtual_time
async def test_it_speaks_and_listens_in_its_parents_language_and_voice():
    voice = SimulatedTTS()
    async with running(GetPhone("ES"), {"language": "es", "tts": voice}) as call:
        await call.ask("seis doce, treinta y cuatro, cincuenta y seis, setenta y ocho")
        await call.ask("Sí, es correcto.")
    assert call.got == "+34612345678"
    assert said(call)[:2] == ["¿Cuál es su número de teléfono?", "He anotado 612 34 56 78."]
    assert "He anotado 6 1 2, 3 4, 5 6, 7 8." in voice.texts


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "Pacific/Pago_Pago"])
@on_virtual_time
async def test_today_is_that_of_the_sessions_timezone(zone):
    before = datetime.now(ZoneInfo(zone)).date()
    async with running(GetDate("future"), timezone=zone) as call:
        await call.ask("Today.")
        await call.ask("Yes.")
    assert call.got in (before, datetime.now(ZoneInfo(zone)).date())


@on_virtual_time
async def test_a_turn_that_a_guardrail_blocks_gives_no_value():
    guard = {"input_guardrails": SensitiveNumbers(action="block"), "refusal": "Not that."}
    async with running(GetDigits(16, attempts=2), guard) as call:
        for _ in range(2):
            await call.ask("4111 1111 1111 1111")
    assert call.got == "gave_up" and said(call)[1].startswith("Not that.")


@on_virtual_time
async def test_a_region_that_does_not_exist_is_named():
    async with running(GetPhone("XX"), llm=None) as call:
        assert "region='XX'" in call.errors[0].message


@on_virtual_time
async def test_one_task_serves_calls_side_by_side():
    task = GetDigits(3)

    async def caller(digits):
        async with running(task) as call:
            await call.ask(digits)
            await call.ask("Yes.")
        return call.got

    assert await asyncio.gather(caller("123"), caller("456")) == ["123", "456"]


@pytest.mark.parametrize(
    "make",
    [
        lambda: GetPhone("USA"),
        lambda: GetPhone("UK"),
        lambda: GetDigits(0),
        lambda: GetDate("soon"),
        lambda: GetName(attempts=0),
        lambda: GetEmail(secret=True),
    ],
)
def test_a_bad_option_is_refused_at_once(make):
    with pytest.raises(ConfigError):
        make()


@on_virtual_time
async def test_a_yes_from_someone_else_or_before_lost_words_confirms_nothing():
    async with running(GetDigits(3)) as call:
        call.send(Talker("ann"))
        await call.ask("123")
        call.send(Talker("bob"))
        await call.ask("Yes.")
        call.send(Talker("ann"))
        await call.say("Yes.")
        await call.pause(0.7)
        await call.cough()
        await call.until_done()
        assert call.got is None
        await call.ask("Yes.")
    assert call.got == "123"


@on_virtual_time
async def test_tasks_follow_one_another_in_a_typed_chat():
    async def on_enter(ctx):
        for task in (GetEmail(), GetDigits(3, secret=True), GetDigits(3, secret=True), GetPhone()):
            got.append(await ctx.run_task(task))

    got, lines = [], ["Jo.Li+x@Acme.com", "yes", "123", "456", "(415) 555-0132", "yes"]
    await VoiceApp(Agent(on_enter=on_enter), llm=None).run(TextTransport(lines))
    assert got == ["jo.li+x@acme.com", "123", "456", NUMBER]


@on_virtual_time
async def test_with_no_voice_a_spoken_secret_must_be_heard_twice_the_same():
    async def on_enter(ctx):
        ctx.userdata["pin"] = await ctx.run_task(GetDigits(4, secret=True))

    async with Simulation(Agent(on_enter=on_enter), tts=None) as call:
        for words in ("7381", "7391", "7391"):
            assert not call.session.userdata
            await call.ask(words)
    assert call.session.userdata == {"pin": "7391"}


@on_virtual_time
async def test_a_flood_of_words_is_not_searched():
    async with running(GetDate()) as call:
        call.send("March 3rd " * 20_000)
        await call.until_done()
    assert "didn't catch" in said(call)[1]

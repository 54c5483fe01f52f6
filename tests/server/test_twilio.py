import asyncio
import base64
import time
from xml.etree import ElementTree

import numpy as np
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount
from twilio.request_validator import RequestValidator

from tests.support import carrier
from tests.support.carrier import AUTH_TOKEN, signed
from tests.support.phone import TUNNEL, dial, reference_decode, reference_encode
from tests.support.waiting import eventually
from tests.support.web import (
    TOKEN,
    RecordingSTT,
    ToneTTS,
    hosting,
    make_app,
    pitch_and_duration,
    serving,
    tone,
)
from voiceagents import Agent, AudioFrame, ServerLimits, asgi_app, end_call
from voiceagents.server import mulaw, twilio_stream
from voiceagents.server.refusals import Refusal
from voiceagents.testing import call_tool

pytestmark = pytest.mark.slow

FORM = {
    "CallSid": carrier.CALL,
    "From": "+15555550100",
    "To": "+15555550199",
    "Direction": "inbound",
    "CallerName": 'A & "B" <é>',
    "FromCity": "",
}


def phone_server(app=None, **options):
    return serving(app, twilio_auth_token=AUTH_TOKEN, **options)


async def ring(site, signed_url="https://tunnel.example/twilio", path="/twilio", headers=TUNNEL):
    return await site.http.post(
        site.url + path, data=FORM, headers=headers | signed(signed_url, FORM)
    )


def heard(phone):
    data = b"".join(base64.b64decode(event["media"]["payload"]) for event in phone.of("media"))
    return AudioFrame(reference_decode(data), 8000)


def test_mu_law_agrees_with_libsndfile_on_every_value():
    assert (mulaw.decode(bytes(range(256))) == reference_decode(bytes(range(256)))).all()
    samples = np.arange(-32767, 32768).astype(np.int16)
    assert mulaw.encode(samples) == reference_encode(samples)
    assert mulaw.encode(np.array([-32768], np.int16)) == b"\0"


async def test_a_call_is_answered_and_tones_keep_their_pitch_and_duration_both_ways():
    stt = RecordingSTT()
    async with phone_server(make_app(stt=stt, tts=ToneTTS()), token=TOKEN) as site:
        phone = await dial(site)
        data = reference_encode(tone(700, 1, 8000).samples) + b"\xff" * 4000
        for at in range(0, len(data), 160):
            await phone.ws.send_json(carrier.media(data[at : at + 160]))
            await phone.ws.send_json(carrier.media(b"\x80" * 160, track="outbound"))
        await phone.until("media")
        while heard(phone).duration < 0.999:
            await phone.until("media")
        await phone.ws.send_json(carrier.stop())
        assert await phone.until_closed() == 1000
    assert pitch_and_duration(stt.heard[-1]) == pytest.approx((700, 1), rel=0.01)
    assert pitch_and_duration(heard(phone)) == pytest.approx((440, 1), rel=0.01)
    assert {event["streamSid"] for event in phone.events} == {carrier.STREAM}
    assert {event["event"] for event in phone.events} <= {"media", "clear"}


async def test_keys_interrupt_the_agent_and_arrive_as_one_turn():
    app = make_app(Agent(greeting="A long menu."), tts=ToneTTS(20))
    async with phone_server(app) as site:
        phone = await dial(site)
        await phone.until("media")
        for digit in "1234#":
            await phone.ws.send_json(carrier.dtmf(digit))
        assert await phone.until("clear") == {"event": "clear", "streamSid": carrier.STREAM}
        await eventually(lambda: app.options["llm"].requests)
    assert "1234#" in app.options["llm"].requests[0].chat.last_user_text


@pytest.mark.parametrize("mark_returns", [True, False])
async def test_the_line_stays_open_until_twilio_has_played_the_goodbye(mark_returns, monkeypatch):
    monkeypatch.setattr(twilio_stream, "MARK_WAIT", 3600 if mark_returns else 0.1)
    script = {"": (["Goodbye.", call_tool("end_call")], "")}
    async with phone_server(make_app(Agent(tools=[end_call]), script, tts=ToneTTS(0.3))) as site:
        phone = await dial(site)
        await phone.ws.send_json(carrier.dtmf("#"))
        mark = await phone.until("mark")
        assert heard(phone).duration >= 0.299
        closing = asyncio.create_task(phone.until_closed())
        if mark_returns:
            await asyncio.wait([closing], timeout=0.3)
            assert not closing.done()
            await phone.ws.send_json(carrier.message("mark", **mark["mark"]))
        assert await closing == 1000
        assert phone.events[-1] == mark


@pytest.mark.parametrize("mounted", [False, True])
async def test_a_call_that_the_server_ends_is_also_played_out(mounted, monkeypatch):
    monkeypatch.setattr(twilio_stream, "MARK_WAIT", 3600)

    async def run_out_of_time(line):
        line.end(Refusal.TIME_LIMIT)

    monkeypatch.setattr(twilio_stream.TwilioLine, "open", run_out_of_time)
    options = {"twilio_auth_token": AUTH_TOKEN}
    async with hosting(asgi_app(make_app(), **options)) if mounted else serving(**options) as site:
        phone = await dial(site)
        mark = await phone.until("mark")
        closing = asyncio.create_task(phone.until_closed())
        await phone.ws.send_json(carrier.dtmf("1"))
        await asyncio.wait([closing], timeout=0.1)
        assert not closing.done()
        await phone.ws.send_json(carrier.message("mark", **mark["mark"]))
        assert await closing == Refusal.TIME_LIMIT.close_code


@pytest.mark.parametrize(("direction", "caller"), [("inbound", "From"), ("outbound-api", "To")])
async def test_the_webhook_hands_the_calls_details_to_the_agent(direction, caller, monkeypatch):
    monkeypatch.setitem(FORM, "Direction", direction)
    calls = []
    async with phone_server(make_app(lambda call: calls.append(call) or Agent())) as site:
        path = "/twilio?shop=a%20b&From=forged"
        response = await ring(site, f"https://tunnel.example{path}", path)
        stream = ElementTree.fromstring(await response.text()).find("Connect/Stream")
        parameters = {each.get("name"): each.get("value") for each in stream}
        path = stream.get("url").removeprefix("wss://tunnel.example")
        phone = await dial(site, path, **parameters)
        await eventually(lambda: calls)
        await phone.ws.close()
    assert (calls[0].caller, calls[0].by_phone) == (FORM[caller], True)
    assert calls[0].metadata == {"shop": "a b"} | {k: v for k, v in FORM.items() if v}


async def test_control_characters_in_a_calls_details_leave_the_twiml_well_formed(monkeypatch):
    monkeypatch.setitem(FORM, "CallerName", "Zoë\x00\x1b\x85\uffff\t😀")
    async with phone_server() as site:
        path = "/twilio?Fr%01om=x%0B"
        response = await ring(site, f"https://tunnel.example{path}", path)
        stream = ElementTree.fromstring(await response.text()).find("Connect/Stream")
    parameters = {each.get("name"): each.get("value") for each in stream}
    assert parameters["CallerName"] == "Zoë\ufffd\ufffd\ufffd\ufffd\t😀"
    assert (parameters["Fr\ufffdom"], parameters["From"]) == ("x\ufffd", FORM["From"])


async def test_requests_that_twilio_did_not_sign_are_refused(caplog):
    async with phone_server() as site:
        url, stream = "https://tunnel.example/twilio", "wss://tunnel.example/twilio/stream"
        for headers in ({}, signed(url, FORM, "other"), signed(url, FORM | {"From": "+1"})):
            response = await site.http.post(
                site.url + "/twilio", data=FORM, headers=TUNNEL | headers
            )
            assert response.status == 403
        assert (await ring(site, path="/twilio?added=1")).status == 403
        assert (await site.http.post(site.url + "/twilio", data=bytes(100_000))).status == 413
        for headers in ({}, signed(stream, token="other"), signed(stream + "/1")):
            assert await site.status_of_call("/twilio/stream", headers=TUNNEL | headers) == 403
        old = f"/{round(time.time()) - 1}"
        headers = TUNNEL | signed(stream + old)
        assert await site.status_of_call("/twilio/stream" + old, headers=headers) == 410
        assert (
            await site.status_of_call("/twilio/stream", headers=TUNNEL | signed(stream + "/"))
            == 101
        )
        assert await site.status_of_call("/ws", headers=TUNNEL) == 403
    assert AUTH_TOKEN not in caplog.text


@pytest.mark.parametrize(
    ("public_url", "headers", "base"),
    [
        (None, TUNNEL, "tunnel.example/voice"),
        (None, {"X-Forwarded-Host": "proxy.example, inner"}, "proxy.example/voice"),
        ("https://front.example/other/", {}, "front.example/other"),
    ],
)
async def test_signatures_hold_under_a_prefix_and_behind_a_proxy(public_url, headers, base):
    server = asgi_app(make_app(), twilio_auth_token=AUTH_TOKEN, public_url=public_url)
    async with hosting(Starlette(routes=[Mount("/voice", server)]), "/voice") as site:
        with_port = base.replace("/", ":443/")
        assert (await ring(site, f"https://{with_port}/twilio", headers=headers)).status == 200
        response = await ring(site, f"https://{base}/twilio", headers=headers)
        url = ElementTree.fromstring(await response.text()).find("Connect/Stream").get("url")
        path = url.removeprefix(f"wss://{base}")
        assert await site.status_of_call(path, headers=headers | signed(url)) == 101


async def test_there_is_no_phone_line_without_an_auth_token():
    async with serving() as site:
        assert (await ring(site)).status == 404
        assert await site.status_of_call("/twilio/stream") == 403


async def test_a_full_server_gives_a_busy_signal():
    async with phone_server(limits=ServerLimits(calls=1)) as site:
        _phone = await dial(site)
        answer = ElementTree.fromstring(await (await ring(site)).text())
        assert answer.find("Reject").get("reason") == "busy"


async def test_a_stream_that_never_starts_is_closed():
    async with phone_server(limits=ServerLimits(setup_seconds=0.1)) as site:
        headers = TUNNEL | signed("wss://tunnel.example/twilio/stream")
        assert await (await site.call("/twilio/stream", headers=headers)).until_closed() == 1011


async def test_a_webhook_may_be_signed_with_a_shared_key_and_the_hash_that_it_names():
    async def status(key, algorithm, named):
        signature = RequestValidator(key).compute_signature(url, FORM, algorithm)
        headers = TUNNEL | {"X-Twilio-Signature": signature}
        if named:
            headers["X-Twilio-Webhooks-Signature-Settings"] = f"key=some_id,algorithm={named}"
        return (await site.http.post(site.url + "/twilio", data=FORM, headers=headers)).status

    url, shared = "https://tunnel.example/twilio", "a-shared-key-for-tests"
    async with phone_server(twilio_shared_key=shared) as site:
        assert await status(shared, "HMAC_SHA256", "HMAC_SHA256") == 200
        assert await status(shared, "HMAC_SHA1", "HMAC_SHA1") == 200
        assert await status(AUTH_TOKEN, "HMAC_SHA1", None) == 200
        assert await status(shared, "HMAC_SHA1", "HMAC_SHA256") == 403
        assert await status(shared, "HMAC_SHA1", "HMAC_MD5") == 403
        assert await status("another key", "HMAC_SHA256", "HMAC_SHA256") == 403


async def test_a_long_query_value_reaches_the_agent_whole_in_parameters_that_twilio_takes():
    calls, notes = [], "long.notes" * 300
    async with phone_server(make_app(lambda call: calls.append(call) or Agent())) as site:
        path = f"/twilio?notes={notes}&shop=7"
        twiml = await (await ring(site, f"https://tunnel.example{path}", path)).text()
        found = ElementTree.fromstring(twiml).iter("Parameter")
        parameters = {each.get("name"): each.get("value") for each in found}
        assert max(len(name + value) for name, value in parameters.items()) < 500
        phone = await dial(site, **parameters)
        await eventually(lambda: calls)
        await phone.ws.close()
    assert calls[0].metadata["notes"] == notes
    assert set(calls[0].metadata) == {"notes", "shop", *FORM} - {"FromCity"}

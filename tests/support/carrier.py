"""Twilio's side of a call: its documented messages, signed by its own library."""

import base64

from twilio.request_validator import RequestValidator

AUTH_TOKEN = "0123456789abcdef0123456789abcdef"
ACCOUNT, CALL, STREAM = (prefix + "0" * 32 for prefix in ("AC", "CA", "MZ"))
CONNECTED = {"event": "connected", "protocol": "Call", "version": "1.0.0"}


def signed(url, form=None, token=AUTH_TOKEN):
    return {"X-Twilio-Signature": RequestValidator(token).compute_signature(url, form or {})}


def message(event, **body):
    return {"event": event, "sequenceNumber": "1", "streamSid": STREAM, event: body}


def start(**parameters):
    return message(
        "start",
        accountSid=ACCOUNT,
        streamSid=STREAM,
        callSid=CALL,
        tracks=["inbound"],
        mediaFormat={"encoding": "audio/x-mulaw", "sampleRate": 8000, "channels": 1},
        customParameters=parameters,
    )


def media(data, track="inbound"):
    payload = base64.b64encode(data).decode()
    return message("media", track=track, chunk="1", timestamp="5", payload=payload)


def dtmf(digit):
    return message("dtmf", track="inbound_track", digit=digit)


def stop():
    return message("stop", accountSid=ACCOUNT, callSid=CALL)

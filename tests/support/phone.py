"""A Twilio caller of the server, with another library's mu-law."""

import io

import soundfile

from tests.support import carrier
from tests.support.carrier import signed

TUNNEL = {"Host": "tunnel.example", "X-Forwarded-For": "192.0.2.7"}
RAW = {"format": "RAW", "subtype": "ULAW", "samplerate": 8000}


def reference_encode(samples):
    soundfile.write(file := io.BytesIO(), samples, **RAW)
    return file.getvalue()


def reference_decode(data):
    return soundfile.read(io.BytesIO(data), dtype="int16", channels=1, **RAW)[0]


async def dial(site, path="/twilio/stream", **parameters):
    phone = await site.call(path, headers=TUNNEL | signed(f"wss://tunnel.example{path}"))
    await phone.ws.send_json(carrier.CONNECTED)
    await phone.ws.send_json(carrier.start(**parameters))
    return phone

"""`bot.py`, recording every call with its audio, to VOICEAGENTS_DATABASE_URL or a scratch file."""

import os
import tempfile

import uvloop
from bot import app, args, serving

from voiceagents import Store, serve


async def main():
    with tempfile.TemporaryDirectory() as scratch:
        url = os.getenv("VOICEAGENTS_DATABASE_URL") or f"sqlite:///{scratch}/calls.db"
        async with Store(url) as store:
            app.options["observers"] = [store.recorder(audio=True)]
            await serve(app, port=args.port, **serving)


uvloop.run(main())

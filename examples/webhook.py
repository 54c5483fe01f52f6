"""After each call, an LLM writes a structured summary, which is posted to your webhook.

WEBHOOK_URL=http://localhost:9000/calls voiceagents chat examples/webhook.py --record-text

With no WEBHOOK_URL it is printed. `voiceagents calls list --outcome unresolved` then finds the
calls that need a person.
"""

import os

import aiohttp
from pydantic import BaseModel

from voiceagents import Agent, CallSummary, VoiceApp


class Notes(BaseModel):
    request: str
    resolved: bool


writer = Agent(
    instructions="Say in one sentence what the caller wanted, and whether it was resolved.",
    output_type=Notes,
)


async def after_call(call: CallSummary) -> None:
    notes = None
    if lines := [f"{message.role}: {message.text}" for message in call.history.messages]:
        # The app's own session lends its models. With no observers it is not recorded as a call.
        notes = (await writer.run("\n".join(lines), session=app.session(observers=()))).output
    call.outcome = "resolved" if notes and notes.resolved else "unresolved"
    report = {
        "id": call.details.id,
        "caller": call.details.caller,
        "reason": call.reason,
        "outcome": call.outcome,
        "notes": notes and notes.model_dump(),
        "cost": call.usage.cost,
    }
    if not (url := os.getenv("WEBHOOK_URL")):
        print(report)
        return
    async with aiohttp.ClientSession(raise_for_status=True) as client:
        await client.post(url, json=report)


app = VoiceApp(
    Agent(instructions="You answer the phone for a bakery that opens at seven. Be brief."),
    after_call=after_call,
)

"""A handoff between two voices, and a slow tool that a filler covers.

    voiceagents call examples/restaurant.py \\
        --say "Do you have a table for two at seven?" --say "I have a question about my bill."
"""

import asyncio

from voiceagents import Agent, AgentContext, ToolError, VoiceApp, end_call, tool

LARGEST_TABLE = 8


class Billing(Agent):
    id = "billing"
    instructions = (
        "You answer billing questions for a restaurant. A refund takes five working days."
    )
    tts = "piper:en_US-john-medium"
    greeting = "Billing here."
    tools = end_call


@tool(read_only=True)
async def find_table(party: int, time: str) -> str:
    """Look for a free table.

    Args:
        party: How many people are coming.
        time: When, as the caller said it.
    """
    if party > LARGEST_TABLE:
        raise ToolError(f"The largest table seats {LARGEST_TABLE}.")
    await asyncio.sleep(3)  # stands for a slow booking system
    return f"Yes, a table for {party} is free at {time}."


@tool
def book_table(ctx: AgentContext, name: str, party: int, time: str) -> str:
    """Book a table, once the caller has agreed to it."""
    ctx.userdata["booking"] = {"name": name, "party": party, "time": time}
    return "Booked."


@tool
def to_billing() -> Agent:
    """Transfer the caller to billing, for any question about a bill or a refund."""
    return Billing()


host = Agent(
    id="host",
    instructions="You take bookings for a restaurant. Answer in one sentence.",
    greeting="Good evening, how can I help?",
    tools=[find_table, book_table, to_billing, end_call],
    tool_filler=["One moment.", "Still looking."],
    tool_filler_delay=0.7,
)

app = VoiceApp(host)

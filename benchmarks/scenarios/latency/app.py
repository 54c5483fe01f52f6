"""A shop's line, with one tool that takes no time, and a teacher who talks at length."""

from voiceagents import Agent, VoiceApp, tool


@tool(read_only=True)
async def order_status(order_number: int) -> str:
    """Look up where an order is."""
    return "It was shipped today and arrives on Friday."


agent = Agent(
    id="shop",
    instructions="You answer the phone at a bicycle shop, open from nine to six. Be brief.",
    greeting="Bike shop, how can I help?",
    tools=order_status,
)
teacher = Agent(id="teacher", instructions="You teach cycling. Explain things in full detail.")
app = VoiceApp(
    lambda call: teacher if call.metadata.get("long") else agent, agents=[agent, teacher]
)

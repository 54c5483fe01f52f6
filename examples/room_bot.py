"""A front desk in a LiveKit room, which puts a caller through if they are on a phone.

voiceagents room examples/room_bot.py --room lobby
voiceagents worker examples/room_bot.py
"""

from voiceagents import Agent, AgentContext, CallDetails, VoiceApp, end_call, tool

OPERATOR = "+15555550100"


@tool
async def put_through(ctx: AgentContext) -> None:
    """Transfer the caller to a human operator."""
    await ctx.say("Putting you through.")
    await ctx.transport.transfer(OPERATOR)


def front_desk(call: CallDetails) -> Agent:
    return Agent(
        id="front_desk",
        instructions="You work at a hotel's front desk. Answer in one short sentence.",
        greeting="Front desk. How can I help?",
        tools=[put_through, end_call] if call.by_phone else [end_call],
    )


# With one in `agents`, its greeting is ready and its LLM is checked before anyone calls.
app = VoiceApp(front_desk, agents=[front_desk(CallDetails(by_phone=True))])

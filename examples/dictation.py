"""Ready-made tasks that take down a name and a phone number, read them back and accept corrections.

voiceagents console examples/dictation.py
"""

from voiceagents import Agent, AgentContext, GetName, GetPhone, VoiceApp, tool


@tool
async def call_back(ctx: AgentContext) -> str:
    """Arrange for someone to call back. It asks for the name and number itself."""
    name = await ctx.run_task(GetName())
    ctx.userdata["phone"] = await ctx.run_task(GetPhone())
    return f"Someone will call {name} today."


app = VoiceApp(Agent(id="desk", instructions="You answer a plumber's phone.", tools=[call_back]))

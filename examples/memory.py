"""An agent that remembers each caller from one call to the next.

The embedded LLM stores facts, but a larger one makes far better use of them.

voiceagents chat examples/memory.py --caller ada
voiceagents memory list --tenant cafe --caller ada
"""

from voiceagents import Agent, Store, VoiceApp

memory = Store().memory(tenant="cafe")

barista = Agent(
    id="barista",
    instructions="You take orders at a cafe. Remember what a caller likes, and forget if asked.",
    tools=memory.tools,
)

app = VoiceApp(barista, memory=memory)

"""The README's example."""

from voiceagents import Agent, VoiceApp


def look_up(ctx, chat):
    """Runs while the agent waits for the turn to end. What it returns guides the reply."""
    if any(word in chat.last_user_text.lower() for word in ("tour", "when", "time")):
        return "The next tour starts at three o'clock, in the main hall."


guide = Agent(
    id="guide",
    instructions="You are a museum guide. Answer in one sentence.",
    greeting="Welcome. What would you like to know?",
    augment=look_up,
)
app = VoiceApp(guide)  # models that are left out run on this machine

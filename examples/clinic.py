"""A clinic's line. It identifies the caller, hands off, takes a phone number and books a visit.

    voiceagents console examples/clinic.py

Say that you are Maria Lopez or David Miller, and ask for an appointment on a weekday.
"""

import asyncio
import difflib
from typing import Literal

from voiceagents import Agent, AgentContext, StopResponse, TaskAbandoned, ToolError, VoiceApp, tool
from voiceagents.tasks import GetPhone

PATIENTS = ["Maria Lopez", "David Miller"]
FREE = {
    "Monday": "9 AM",
    "Tuesday": "10 AM",
    "Wednesday": "2 PM",
    "Thursday": "11 AM",
    "Friday": "3 PM",
}
Day = Literal["Monday", "Tuesday", "Wednesday", "Thursday", "Friday"]


@tool(read_only=True)
async def find_appointment(day: Day) -> str:
    """Find the free appointment on the day that the caller asks for."""
    await asyncio.sleep(3)  # stands for a slow booking system
    return f"{day} at {FREE[day]} is free."


@tool(needs_approval=True, read_back=lambda day: f"I will book {day} at {FREE[day]}.")
def book_appointment(ctx: AgentContext, day: Day) -> str:
    """Book the free appointment on a day, when the caller wants it."""
    ctx.userdata["appointment"] = day
    phone = ctx.userdata.get("phone")
    reminder = f" A reminder will go to {phone}." if phone else ""
    return f"Booked for {day} at {FREE[day]}.{reminder}"


async def take_phone(ctx: AgentContext) -> None:
    try:
        ctx.userdata["phone"] = await ctx.run_task(GetPhone(region="US"))
    except TaskAbandoned:
        return  # they can book with no reminder
    ctx.session.say("Thank you. Which day would you like to come in?")
    raise StopResponse


scheduler = Agent(
    id="scheduler",
    instructions="You book appointments at a clinic. Find the free time, offer it, then book it.",
    tts="piper:en_US-john-medium",
    greeting="Appointments here.",
    on_enter=take_phone,
    tools=[find_appointment, book_appointment],
)


@tool(writes=False)
def identify_patient(ctx: AgentContext, full_name: str) -> Agent:
    """Look up the caller by the name that they gave, and pass them on to appointments."""
    # A recogniser may spell a name in another way. A real clinic would also ask for a secret.
    if not (found := difflib.get_close_matches(full_name.title(), PATIENTS, 1, cutoff=0.8)):
        raise ToolError("No patient has that name. Ask for their first and last name.")
    ctx.userdata["patient"] = found[0]
    return scheduler


reception = Agent(
    id="reception",
    instructions="You are a clinic's receptionist. Get the caller's full name, and identify them.",
    greeting="Riverside Clinic. What is your full name?",
    tools=identify_patient,
)

app = VoiceApp(reception)

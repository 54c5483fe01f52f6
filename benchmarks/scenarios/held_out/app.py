"""Six small agents that are kept out of all tuning. A scenario's metadata chooses one."""

from typing import Literal

from voiceagents import Agent, VoiceApp, tool


def play_music(query: str) -> str:
    """Play some music.

    Args:
        query: A song, an artist or a genre.
    """
    return f"Now playing {query}."


def set_volume(level: int) -> str:
    """Set the volume, from 0 to 100."""
    return f"Volume set to {level}."


def set_shuffle(enabled: bool) -> str:
    """Turn shuffle on or off."""
    return f"Shuffle is {'on' if enabled else 'off'}."


def add_to_playlist(song: str, playlist: str) -> str:
    """Save a song to one of the listener's playlists."""
    return f"Added to {playlist}."


@tool(read_only=True)
def remaining_allowance(kind: Literal["data", "minutes", "texts"]) -> dict:
    """Check how much of this month's allowance is left."""
    return {"kind": kind, "percent_left": 40}


def buy_data(gigabytes: int) -> str:
    """Add extra data to the caller's plan."""
    return f"Added {gigabytes} GB."


@tool(read_only=True)
def roaming_rates(country: str) -> dict:
    """Get the cost of using the phone in another country."""
    return {"dollars_per_day": 6}


def block_number(phone_number: str) -> str:
    """Stop a number from calling or texting the customer."""
    return "Number blocked."


def report_absence(student: str, reason: Literal["illness", "appointment", "family"]) -> str:
    """Record that a student is away today.

    Args:
        student: The child's name.
        reason: Why they are away.
    """
    return "Absence recorded."


@tool(read_only=True)
def lunch_menu(day: str) -> list[str]:
    """List what the canteen serves on a weekday."""
    return ["vegetable pasta", "fish pie", "fruit salad"]


def message_teacher(teacher: str, message: str) -> str:
    """Pass a parent's message on to a teacher."""
    return "Message sent."


@tool(read_only=True)
def locate_bus(route: int) -> dict:
    """Find out where a school bus is now."""
    return {"next_stop": "Orchard Way", "minutes_late": 8}


def water_field(field: int, minutes: int) -> str:
    """Run the irrigation in a field, starting now."""
    return f"Watering field {field} for {minutes} minutes."


@tool(read_only=True)
def storage_level(store: Literal["diesel", "grain", "water", "fertiliser"]) -> dict:
    """Check how full a tank or silo is."""
    return {"percent_full": 62}


@tool(read_only=True)
def animal_record(tag: str) -> dict:
    """Look up an animal.

    Args:
        tag: The code on its ear tag.
    """
    return {"breed": "Hereford", "age_years": 4, "weight_kg": 610}


def log_eggs(count: int) -> str:
    """Record how many eggs were collected today."""
    return f"Logged {count} eggs."


def start_claim(kind: Literal["theft", "fire", "flood", "accident"], description: str) -> dict:
    """Start a new insurance claim.

    Args:
        kind: What caused the loss.
        description: What was lost or damaged, in a few words.
    """
    return {"claim_number": 30644}


@tool(read_only=True)
def claim_progress(claim_number: int) -> dict:
    """See how far an existing claim has got."""
    return {"stage": "with the assessor", "decision_in_days": 4}


def update_address(new_address: str) -> str:
    """Change the home address on the policy."""
    return "Address updated."


def send_policy_documents(method: Literal["email", "post"] = "email") -> str:
    """Send the customer a copy of their policy."""
    return f"Documents sent by {method}."


@tool(read_only=True)
def lift_status(lift: str) -> dict:
    """Tell whether a ski lift is running and how long its queue is."""
    return {"running": True, "queue_minutes": 10}


@tool(read_only=True)
def pass_price(days: int, age_group: Literal["adult", "child", "senior"]) -> dict:
    """Get the price of a lift pass."""
    return {"euros": days * (55 if age_group == "adult" else 35)}


def book_lesson(day: str, private: bool = False) -> str:
    """Book a ski lesson.

    Args:
        day: The day of the week.
        private: True for a one-to-one lesson, false for a group.
    """
    return "Lesson booked for 10 am."


def rent_boots(size: int) -> str:
    """Reserve a pair of ski boots in a European size."""
    return "Boots reserved at the hire desk."


AGENTS = {
    agent.id: agent
    for agent in (
        Agent(
            id="music",
            instructions="You are the voice control of a music player. Keep replies short.",
            tools=[play_music, set_volume, set_shuffle, add_to_playlist],
        ),
        Agent(
            id="mobile",
            instructions="You help the customers of a mobile phone network. Be quick and polite.",
            tools=[remaining_allowance, buy_data, roaming_rates, block_number],
        ),
        Agent(
            id="school",
            instructions="You take parents' calls in the office of a primary school.",
            tools=[report_absence, lunch_menu, message_teacher, locate_bus],
        ),
        Agent(
            id="farm",
            instructions="You are a hands-free assistant for the workers on a farm.",
            tools=[water_field, storage_level, animal_record, log_eggs],
        ),
        Agent(
            id="insurance",
            instructions="You work for a home insurer. The caller has a policy with us.",
            tools=[start_claim, claim_progress, update_address, send_policy_documents],
        ),
        Agent(
            id="ski",
            instructions="You answer the guest line of a ski resort.",
            tools=[lift_status, pass_price, book_lesson, rent_boots],
        ),
    )
}

app = VoiceApp(lambda call: AGENTS[call.metadata["desk"]], agents=AGENTS.values())

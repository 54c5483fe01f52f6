"""Six small agents, written as a user would write them. A scenario's metadata chooses one."""

from typing import Literal

from voiceagents import Agent, VoiceApp, tool


def switch_light(room: str, on: bool) -> str:
    """Turn the light in a room on or off."""
    return f"The {room} light is {'on' if on else 'off'}."


def set_thermostat(degrees: int) -> str:
    """Set the heating to a temperature in Celsius."""
    return f"Thermostat set to {degrees}."


def lock_door(door: Literal["front", "back", "garage"]) -> str:
    """Lock one of the doors."""
    return f"The {door} door is locked."


def start_timer(minutes: int) -> str:
    """Start a countdown timer."""
    return f"Timer started for {minutes} minutes."


@tool(read_only=True)
def search_catalogue(query: str) -> dict:
    """Find out whether the library has a book.

    Args:
        query: A title or an author.
    """
    return {"matches": 2, "on_shelf": 1, "floor": 2}


def renew_loan(title: str) -> str:
    """Extend the loan of a book that the caller has borrowed."""
    return "Renewed for three more weeks."


def reserve_study_room(people: int, hours: int) -> str:
    """Reserve a study room, starting now."""
    return "Room 4 is reserved."


@tool(read_only=True)
def get_fines(card_number: str) -> dict:
    """Get the unpaid fines on a library card."""
    return {"owed_dollars": 3.5}


def reset_password(username: str) -> str:
    """Reset an employee's password and text them a temporary one."""
    return "Password reset. Temporary password sent by text."


def create_ticket(summary: str, priority: Literal["low", "normal", "urgent"] = "normal") -> dict:
    """Open a support ticket for a problem.

    Args:
        summary: What is wrong, in a few words.
        priority: How soon it must be fixed.
    """
    return {"ticket": 5821}


@tool(read_only=True)
def ticket_status(ticket_id: int) -> dict:
    """Look up an existing ticket."""
    return {"status": "waiting for parts", "assigned_to": "hardware team"}


@tool(read_only=True)
def check_outage(service: Literal["email", "vpn", "wifi", "payroll"]) -> str:
    """Check whether a company service is down."""
    return f"{service}: no known outage"


@tool(read_only=True)
def next_train(origin: str, destination: str) -> dict:
    """Find the next train between two stations."""
    return {"departs": "14:05", "platform": 3}


@tool(read_only=True)
def get_fare(destination: str, ticket_type: Literal["single", "return"]) -> dict:
    """Get the price of a ticket from this station."""
    return {"pounds": 18 if ticket_type == "single" else 31}


def report_lost_item(description: str) -> str:
    """File a report with the lost property office."""
    return "Report filed, reference 774."


def cancel_booking(reference: str) -> str:
    """Cancel a booking.

    Args:
        reference: The booking reference on the ticket.
    """
    return "Booking cancelled."


@tool(read_only=True)
def class_schedule(day: str) -> list[str]:
    """List the fitness classes on a day of the week."""
    return ["yoga at 9 am", "spin at noon", "boxing at 6 pm"]


def join_class(class_name: str, day: str) -> str:
    """Sign the member up for a class."""
    return "Signed up."


def freeze_membership(months: int) -> str:
    """Pause the membership for a number of months."""
    return f"Membership frozen for {months} months."


def send_guest_passes(count: int = 1) -> str:
    """Email the member free passes for guests."""
    return f"Sent {count}."


@tool(read_only=True)
def collection_day(street: str) -> str:
    """Tell which day the bins are collected on a street."""
    return "Thursday"


def report_problem(kind: Literal["pothole", "streetlight", "graffiti"], street: str) -> dict:
    """Report something that needs repair.

    Args:
        kind: What the problem is.
        street: Where it is.
    """
    return {"reported": True, "expected_days": 5}


def extend_parking(zone: int, minutes: int) -> str:
    """Add time to the caller's parking session."""
    return f"Extended by {minutes} minutes."


def schedule_bulky_pickup(item: str, address: str) -> str:
    """Arrange for a large item, such as furniture, to be taken away."""
    return "Pickup scheduled for Monday morning."


AGENTS = {
    agent.id: agent
    for agent in (
        Agent(
            id="home",
            instructions="You are the voice assistant of a smart home. Keep answers short.",
            tools=[switch_light, set_thermostat, lock_door, start_timer],
        ),
        Agent(
            id="library",
            instructions="You answer the phone at the city library and help its members.",
            tools=[search_catalogue, renew_loan, reserve_study_room, get_fines],
        ),
        Agent(
            id="helpdesk",
            instructions="You are the IT help desk of a company. Be brief and friendly.",
            tools=[reset_password, create_ticket, ticket_status, check_outage],
        ),
        Agent(
            id="rail",
            instructions="You work on the information line of a railway station.",
            tools=[next_train, get_fare, report_lost_item, cancel_booking],
        ),
        Agent(
            id="gym",
            instructions="You are the receptionist of a gym. The caller is a member.",
            tools=[class_schedule, join_class, freeze_membership, send_guest_passes],
        ),
        Agent(
            id="council",
            instructions="You help residents with the town council's services.",
            tools=[collection_day, report_problem, extend_parking, schedule_bulky_pickup],
        ),
    )
}

app = VoiceApp(lambda call: AGENTS[call.metadata["desk"]], agents=AGENTS.values())

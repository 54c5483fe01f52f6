"""The date and time that the model is told."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from voiceagents.agents.prompts import days_layer
from voiceagents.errors import ConfigError
from voiceagents.models.protocols import LLM

STALE = timedelta(minutes=5)


def zone(name: str | None) -> ZoneInfo | None:
    try:
        return None if name is None else ZoneInfo(name)
    except (KeyError, ValueError, TypeError, OSError):
        raise ConfigError(
            f"timezone is {name!r}, which is not a time zone. Give a name such as 'Europe/Oslo'."
        ) from None


class Clock:
    """The time in the prompt. It moves in steps, since each change spoils drafts and caches."""

    def __init__(self, timezone: str | None) -> None:
        self._zone = zone(timezone)
        self._time = self._now()

    def catch_up(self) -> None:
        now = self._now()
        if abs(now - self._time) >= STALE or now.date() != self._time.date():
            self._time = now

    def _now(self) -> datetime:
        return datetime.now(self._zone).astimezone(self._zone)

    def layer(self, llm: LLM | None) -> str:
        """A small model gives the date as its answer to any "when", so is told if the app asks."""
        time = self._time
        if llm and (llm.small or not llm.supports_tools) and not self._zone:
            return ""
        if llm and llm.small:
            return f"{days_layer(time)} The time is about {time:%H:%M}."
        place = self._zone or time.tzname()
        return f"Today is {time:%A %d %B %Y}, and the time is about {time:%H:%M} ({place})."

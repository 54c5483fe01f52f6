"""What models cost: the app's own prices, or else those that come with genai-prices."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields

from voiceagents.errors import ConfigError
from voiceagents.events import ModelUsage

FREE = {"local", "whisper", "piper", "ollama"}  # they run on the app's own machine
KNOWN_AS = {"gemini": "google", "gemini_live": "google", "openai_realtime": "openai"}
MILLION = 1e6


@dataclass(frozen=True, kw_only=True)
class Price:
    """In dollars. `minute` is for a minute of audio, and the rest are for a million of each."""

    input_tokens: float | None = None
    output_tokens: float | None = None
    cached_tokens: float | None = None
    cache_write_tokens: float | None = None
    """These two cost as other input tokens do, unless they are given."""
    input_audio_tokens: float | None = None
    output_audio_tokens: float | None = None
    characters: float | None = None
    minute: float | None = None
    """A voice is priced by it only where `characters` is not given."""

    def __post_init__(self) -> None:
        given = {name: rate for name, rate in vars(self).items() if rate is not None}
        for name, rate in given.items():
            if not (isinstance(rate, int | float) and 0 <= rate < math.inf):
                raise ConfigError(f"Price.{name} is {rate!r}. Give a number of dollars, or 0.")
        if not given:
            raise ConfigError(f"A Price needs one of: {', '.join(f.name for f in fields(self))}.")

    def of(self, used: ModelUsage) -> float | None:
        """None if it has no rate for what was used."""
        if used.kind == "tts" and self.characters is not None:
            return used.characters * self.characters / MILLION
        if used.kind in ("stt", "tts"):
            return None if self.minute is None else used.audio_seconds * self.minute / 60
        audio_in = used.input_audio_tokens - used.cached_audio_tokens
        plain = used.input_tokens - used.cached_tokens - used.cache_write_tokens - audio_in
        total = 0.0
        cached, stored = (
            self.input_tokens if own is None else own
            for own in (self.cached_tokens, self.cache_write_tokens)
        )
        for count, rate in (
            (plain, self.input_tokens),
            (used.cached_tokens, cached),
            (used.cache_write_tokens, stored),
            (audio_in, self.input_audio_tokens),
            (used.output_tokens - used.output_audio_tokens, self.output_tokens),
            (used.output_audio_tokens, self.output_audio_tokens),
        ):
            if count > 0:
                if rate is None:
                    return None
                total += count * rate / MILLION
        return total


Prices = Mapping[str, Price]


def check_prices(prices: Prices | None) -> Prices:
    given = {} if prices is None else prices
    if not isinstance(given, Mapping) or not all(
        isinstance(name, str) and isinstance(price, Price) for name, price in given.items()
    ):
        raise ConfigError(
            f"prices is {prices!r:.200}. Give a Price for each model's name, as in "
            "{'deepgram:nova-3': Price(minute=0.008)}."
        )
    return given


def own_price(name: str, prices: Prices) -> Price | None:
    provider, _, model = name.partition(":")
    return next((prices[key] for key in (name, model, provider) if key in prices), None)


def needs_list(name: str, prices: Prices) -> bool:
    """Whether `cost_of` looks this model up, for which it blocks."""
    provider, _, model = name.partition(":")
    return bool(model) and provider not in FREE and not own_price(name, prices)


def load_list() -> None:
    """It takes half a second. The list is the installed one: nothing is fetched."""
    from genai_prices.data_snapshot import get_snapshot

    get_snapshot()


def cost_of(used: ModelUsage, prices: Prices) -> float | None:
    """Of one request, since a vendor's rate may depend on its size. None is not known."""
    if price := own_price(used.model, prices):
        return price.of(used)
    provider, _, model = used.model.partition(":")
    if not needs_list(used.model, prices):
        return 0.0 if provider in FREE else None
    import genai_prices

    vendor = KNOWN_AS.get(provider, provider).lower()
    counts = {
        "input_tokens": used.input_tokens,
        "output_tokens": used.output_tokens,
        "cache_read_tokens": used.cached_tokens,
        "cache_write_tokens": used.cache_write_tokens,
        "input_audio_tokens": used.input_audio_tokens,
        "output_audio_tokens": used.output_audio_tokens,
        "cache_audio_read_tokens": used.cached_audio_tokens,
        "input_characters": used.characters,
        "audio_seconds": used.audio_seconds,
        "input_audio_seconds": used.audio_seconds * (used.kind == "stt"),
    }
    try:
        usage = genai_prices.Usage(**{name: count for name, count in counts.items() if count})
        found = genai_prices.calc_price(usage, model, provider_id=vendor)
    except (LookupError, ValueError):  # it is not listed, or its counts do not add up
        return None
    if found.provider.id != vendor:  # it would take openai.example.com for OpenAI
        return None
    # A speech model that is billed by tokens, which it does not report, comes out at nothing.
    return float(found.total_price) or (0.0 if used.kind == "llm" else None)

"""One call as one HTML page that needs nothing else."""

import base64
import hashlib
import io
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import av
import jinja2
import numpy as np

from voiceagents.audio import AudioFrame, Samples
from voiceagents.store.calls import CallRecord
from voiceagents.store.labels import as_text
from voiceagents.store.timeline import STAGES, Timeline, dollars, usage_in_words
from voiceagents.store.tracks import CallAudio

FOLDER = Path(__file__).parent
BARS_A_SECOND = 10
FEWEST_BARS = 1000
BIT_RATE = 48_000
PART = 3 << 16  # bytes: a multiple of three needs no padding
# The two sides have nothing in common to look for, and speech needs no finer search.
QUICK = {"joint_stereo": "0", "compression_level": "7"}


def render(record: CallRecord, audio: CallAudio | None = None) -> str:
    """It blocks. The page's policy lets its own script run, and nothing else run or load."""
    story = Timeline(record.events, record.seconds)
    begins = audio.begins if audio else 0.0
    span = max(record.seconds - begins, audio.frame.duration if audio else 0.0, 0.001)
    latencies = [gap.seconds for gap in story.gaps]
    script = (FOLDER / "report.js").read_text("utf-8")
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(FOLDER), autoescape=True, undefined=jinja2.StrictUndefined
    )
    pages.filters.update(
        clock=clock,
        as_text=as_text,
        dollars=dollars,
        duration=lambda s: (f"{1000 * s:.0f}", "ms") if s < 10 else (f"{s:.1f}", "s"),
        at=lambda time: f"{100 * (time - begins) / span:.3f}%",
        wide=lambda seconds: f"{100 * seconds / span:.3f}%",
    )
    step = next((each for each in (1, 2, 5) if span / each <= 16), 10)
    parts = pages.get_template("report.html").generate(
        call=record,
        story=story,
        stages=STAGES,
        usage=list(usage_in_words(record.usage)),
        typical=median(latencies) if latencies else None,
        slowest=max(latencies, default=None),
        begins=begins,
        span=span,
        ticks=range(0, int(span * 0.97 + begins) + 1, step),
        waves=[_outline(side, audio.frame.duration) for side in audio.frame.samples.T]
        if audio
        else [],
        duration=audio and audio.frame.duration,
        sound=_in_base64(_mp3(audio.frame)) if audio else None,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    # A model may send half of a surrogate pair.
    return "".join(part.encode(errors="replace").decode() for part in parts)


def clock(seconds: float, places: int = 1) -> str:
    minutes, rest = divmod(round(max(seconds, 0.0), places), 60)
    return f"{minutes:.0f}:{rest:0{places + 3 if places else 2}.{places}f}"


def _outline(samples: Samples, seconds: float) -> tuple[int, str]:
    """An SVG polygon's width and points. Heights are roots, so that quiet speech shows."""
    count = max(1, min(len(samples), max(FEWEST_BARS, round(seconds * BARS_A_SECOND))))
    starts = np.arange(count) * len(samples) // count
    peaks = np.maximum.reduceat(samples, starts).clip(0) if len(samples) else np.zeros(1)
    heights = np.rint(49 * (peaks / 32767) ** 0.7).clip(1).astype(int).tolist()
    top = [f"{x},{-height}" for x, height in enumerate(heights)]
    bottom = [point.replace("-", "") for point in reversed(top)]
    return count, " ".join(top + bottom)


def _in_base64(data: bytes) -> Iterator[str]:
    """In parts, since the page makes several copies of each."""
    for start in range(0, len(data), PART):
        yield base64.b64encode(data[start : start + PART]).decode()


def _mp3(audio: AudioFrame) -> bytes:
    """Every browser plays it, and an hour takes 22 MB."""
    with av.open(file := io.BytesIO(), "w", "mp3") as container:
        stream = container.add_stream(
            "mp3", audio.sample_rate, QUICK, layout="stereo", bit_rate=BIT_RATE
        )
        assert isinstance(stream, av.AudioStream)
        for start in range(0, len(audio.samples), audio.sample_rate):
            second = audio.samples[start : start + audio.sample_rate].reshape(1, -1)
            frame = av.AudioFrame.from_ndarray(second, "s16", "stereo")
            frame.sample_rate, frame.pts = audio.sample_rate, start
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return file.getvalue()

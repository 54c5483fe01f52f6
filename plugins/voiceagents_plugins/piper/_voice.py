"""One loaded voice: from text to sound at a steady level, with no silence in front. It blocks."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from piper import PiperConfig, PiperVoice

from voiceagents import AudioFrame, ConfigError, ModelError, ModelUnavailableError
from voiceagents_plugins._files import model_file
from voiceagents_plugins.piper._network import Floats, Network
from voiceagents_plugins.piper._text import phrases

_NAME = re.compile(r"(?P<locale>(?P<language>[a-z]+)_[A-Z]+)-(?P<name>\w+)-(?P<quality>\w+)")

# Amplitudes, where full scale is 1.
_LEVEL = 0.07  # RMS of counting; sentences come out near -20 dBFS, with room for their peaks
_KNEE = 0.8  # the rare peak above this is rounded off
_AUDIBLE = 0.01
_ONSET = 0.004  # lower, to keep the start of an "f" or an "h"

_FADE_SECONDS = 0.003
_LEAST_FIRST_SECONDS = 0.1  # less would run out before the next slice is made


class Voice:
    def __init__(
        self, voice: str, speaker: str | int | None, speed: float, variation: float
    ) -> None:
        model, settings = _locate(voice)
        self._config = config = _read_config(settings)
        self.language: str = "zh" if config.espeak_voice == "cmn" else config.espeak_voice
        self._network = Network(model, _speaker_id(config, speaker, voice))
        self._phonemizer = PiperVoice(None, config)  # it locks espeak-ng for the whole process
        self._scales = (
            config.noise_scale * variation,
            config.length_scale / speed,
            config.noise_w_scale * variation,
        )
        try:
            self._gain = self._measure_gain()
        except ImportError as error:
            raise ModelError(
                f"The language of '{voice}' needs the module {error.name}. "
                "Install the extra of piper-tts for that language."
            ) from error
        except Exception as error:  # from espeak-ng or ONNX Runtime, which share no base
            raise ModelError(
                f"'{voice}' cannot speak ({' '.join(str(error).split())}). "
                f"Check that {settings} is this voice's own."
            ) from error

    def speak(self, text: str) -> Iterator[AudioFrame]:
        """Each step is one slice of work, and gives an empty frame if there is no sound yet."""
        rate = self._config.sample_rate
        for phonemes, pause in phrases(text, self._phonemizer.phonemize):
            slices = self._network.slices(self._phonemizer.phonemes_to_ids(phonemes), self._scales)
            levelled = ((_limit(sound * self._gain), last) for sound, last in slices)
            for sound, last in _from_onset(levelled, rate):
                yield AudioFrame.from_float(_end(sound, pause, rate) if last else sound, rate)

    def _measure_gain(self) -> float:
        """Piper scales a sentence by its peak, which a first slice cannot know.

        So the voice counts once, which it can in any language, without noise so that every
        process finds the same gain. This is also the run that warms it up.
        """
        phonemes = [p for sentence in self._phonemizer.phonemize("1 2 3 4 5") for p in sentence]
        slices = self._network.slices(self._phonemizer.phonemes_to_ids(phonemes), (0, 1, 0))
        sound = np.concatenate([sound for sound, _ in slices])
        return _LEVEL / max(float(sound.std()), _LEVEL / 8)


def _limit(sound: Floats) -> Floats:
    within = sound.clip(-_KNEE, _KNEE)
    room = 0.99 - _KNEE
    limited: Floats = within + room * np.tanh((sound - within) / room)
    return limited


def _from_onset(slices: Iterator[tuple[Floats, bool]], rate: int) -> Iterator[tuple[Floats, bool]]:
    fade = round(_FADE_SECONDS * rate)
    head = np.empty(0, np.float32)
    for sound, last in slices:
        head = np.concatenate([head, sound])
        heard = np.flatnonzero(np.abs(head) > _ONSET)
        if len(heard) and (last or len(head) - heard[0] >= _LEAST_FIRST_SECONDS * rate):
            head = head[max(0, heard[0] - fade) :]
            head[:fade] *= np.linspace(0, 1, len(head[:fade]))
            yield head, last
            break
        yield head[:0], False
    yield from slices


def _end(sound: Floats, pause: float, rate: int) -> Floats:
    """The voice's own closing silence, which varies widely, cut or padded to `pause`."""
    length = np.flatnonzero(np.abs(sound) > _AUDIBLE).max(initial=0) + round(pause * rate)
    sound = sound[:length]
    tail = sound[-round(_FADE_SECONDS * rate) :]
    tail *= np.linspace(1, 0, len(tail))
    return np.pad(sound, (0, length - len(sound)))


def _locate(voice: str) -> tuple[Path, Path]:
    if name := _NAME.fullmatch(voice):
        path = "{language}/{locale}/{name}/{quality}/".format_map(name.groupdict()) + voice
        settings = model_file("rhasspy/piper-voices", f"{path}.onnx.json")
        return model_file("rhasspy/piper-voices", f"{path}.onnx"), settings
    model = Path(voice).expanduser()
    if not model.is_file():
        raise ModelUnavailableError(
            f"'{voice}' is neither a file nor the name of a Piper voice. "
            "Give the path of an .onnx file, or a name like en_US-ljspeech-medium."
        )
    return model, model.with_name(f"{model.name}.json")


def _read_config(path: Path) -> PiperConfig:
    try:
        return PiperConfig.from_dict(json.loads(path.read_bytes()))
    except OSError as error:
        raise ModelUnavailableError(
            f"Cannot read {path}: {error.strerror}. Put the voice's .onnx.json beside its .onnx."
        ) from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ModelError(
            f"{path} is damaged or is not a Piper voice's settings. Download it again."
        ) from error


def _speaker_id(config: PiperConfig, speaker: str | int | None, voice: str) -> int:
    if speaker is None:
        return config.default_speaker_id
    number = config.speaker_id_map.get(speaker, -1) if isinstance(speaker, str) else speaker
    if 0 <= number < config.num_speakers:
        return number
    if config.num_speakers == 1:
        raise ConfigError(f"'{voice}' has only one speaker. Leave out speaker={speaker!r}.")
    names = ", ".join(map(repr, list(config.speaker_id_map)[:8]))
    raise ConfigError(
        f"'{voice}' has no speaker {speaker!r}. Give a number from 0 to {config.num_speakers - 1}"
        + (f", or a name such as {names}." if names else ".")
    )

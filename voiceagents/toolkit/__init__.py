"""What plugin authors need beyond the model and transport classes. See docs/plugins.md."""

from voiceagents.audio import LISTENING_RATE, Resampler, Samples
from voiceagents.characters import UNSPACED, has_words, well_formed
from voiceagents.errors import CallEnded, describe, hide_secrets, loggable
from voiceagents.events import OnEvent
from voiceagents.languages.codes import AUTO
from voiceagents.logs import get_logger
from voiceagents.loops import LoopLocal, at_loop_end
from voiceagents.models.connection import (
    RealtimeConnection,
    RealtimeItem,
    RealtimeOutput,
    RealtimeSetup,
    SoundEnded,
)
from voiceagents.models.continuous import ROUNDING, ContinuousSTT, STTStream
from voiceagents.models.protocols import Model
from voiceagents.models.worker import Worker
from voiceagents.server.admission import Admission, health_of
from voiceagents.server.machine import usable_cores
from voiceagents.server.processes import Processes, started, this_copy
from voiceagents.signals import on_signals
from voiceagents.streams import Channel, alongside
from voiceagents.token_bucket import TokenBucket
from voiceagents.toolkit.languages import ConnectedCopies, ConnectedVoice, Copies, bare, subtags
from voiceagents.toolkit.link import Link, try_connection
from voiceagents.toolkit.pcm import PCMDecoder
from voiceagents.toolkit.pool import Pool
from voiceagents.toolkit.quoting import error_summary, without_key
from voiceagents.toolkit.service import MISREAD, TIMEOUT, Service, ServiceError, Socket, credentials
from voiceagents.toolkit.stt import SocketStream, SocketSTT
from voiceagents.toolkit.tape import Tape
from voiceagents.toolkit.tls import tls_context
from voiceagents.toolkit.tts import SocketTTS, TTSContext, Voiced
from voiceagents.transports.base import Input

__all__ = [
    "AUTO",
    "LISTENING_RATE",
    "MISREAD",
    "ROUNDING",
    "TIMEOUT",
    "UNSPACED",
    "Admission",
    "CallEnded",
    "Channel",
    "ConnectedCopies",
    "ConnectedVoice",
    "ContinuousSTT",
    "Copies",
    "Input",
    "Link",
    "LoopLocal",
    "Model",
    "OnEvent",
    "PCMDecoder",
    "Pool",
    "Processes",
    "RealtimeConnection",
    "RealtimeItem",
    "RealtimeOutput",
    "RealtimeSetup",
    "Resampler",
    "STTStream",
    "Samples",
    "Service",
    "ServiceError",
    "Socket",
    "SocketSTT",
    "SocketStream",
    "SocketTTS",
    "SoundEnded",
    "TTSContext",
    "Tape",
    "TokenBucket",
    "Voiced",
    "Worker",
    "alongside",
    "at_loop_end",
    "bare",
    "credentials",
    "describe",
    "error_summary",
    "get_logger",
    "has_words",
    "health_of",
    "hide_secrets",
    "loggable",
    "on_signals",
    "started",
    "subtags",
    "this_copy",
    "tls_context",
    "try_connection",
    "usable_cores",
    "well_formed",
    "without_key",
]

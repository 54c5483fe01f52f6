"""Every way in which the server says no. No message holds anything that a caller sent."""

from enum import Enum

AGAIN_LATER, GOING_AWAY, INTERNAL, POLICY, TOO_BIG = 1013, 1001, 1011, 1008, 1009


class Refusal(Enum):
    """An HTTP status, a WebSocket close code, and a message of at most 123 bytes."""

    UNKNOWN_HOST = 403, POLICY, "The server does not know this host name. Give it a public URL."
    FOREIGN_ORIGIN = 403, POLICY, "Pages of this site may not call. Add it to the server's origins."
    NOT_LOCAL = 403, POLICY, "The server has no token, so it takes calls only from its own machine."
    BAD_TOKEN = 401, POLICY, "This server needs its access token."
    TOKEN_EXPIRED = 401, POLICY, "The token has expired. Get a new one and try again."
    TOKEN_TOO_LASTING = 401, POLICY, "A token may last a day at most. Give its `exp` in seconds."
    NOT_AUTHORIZED = 403, POLICY, "You may not call. Sign in and try again."
    BAD_SIGNATURE = 403, POLICY, "Bad Twilio signature. Check the keys and the public URL."
    BAD_RATE = 400, POLICY, "output_rate must be 8000, 16000, 22050, 24000, 44100 or 48000."
    CALL_OVER = 410, POLICY, "That call has ended."
    FULL = 503, AGAIN_LATER, "All lines are busy. Try again shortly."
    OVERLOADED = 503, AGAIN_LATER, "The server is too busy to take another call. Try again shortly."
    DRAINING = 503, AGAIN_LATER, "The server is shutting down. Try again shortly."
    FAILED = 500, INTERNAL, "The agent could not take the call. The server's log says why."

    # These end a call.
    MESSAGE_TOO_BIG = 413, TOO_BIG, "A message was over the size limit."
    TOO_MANY_MESSAGES = 429, POLICY, "Messages came too fast."
    AUDIO_TOO_FAST = 429, POLICY, "Audio came faster than it can be spoken. Send it in real time."
    SLOW_READER = 408, POLICY, "The connection could not keep up with the agent's audio."
    SLOW_SETUP = 504, INTERNAL, "The call took too long to start."
    TIME_LIMIT = 408, POLICY, "The call reached its time limit."
    SHUTDOWN = 503, GOING_AWAY, "The server has shut down."
    SILENT = 408, POLICY, "The call ended because nothing was said or typed."
    DEAD_LINE = 408, 4408, "The connection stopped answering."
    REPLACED = 409, POLICY, "The call went on in another window."

    # These drop one message, and the call goes on.
    TEXT_TOO_LONG = 413, POLICY, "That message is too long."
    BAD_APP_MESSAGE = 413, POLICY, "That data is too large, too deeply nested or not plain JSON."
    APP_MESSAGES_TOO_FAST = 429, POLICY, "The page sent data too often."
    TYPING_TOO_FAST = 429, POLICY, "Too many messages. Wait a moment."

    def __init__(self, status: int, close_code: int, message: str) -> None:
        self.status, self.close_code, self.message = status, close_code, message

    @property
    def reason(self) -> str:
        return self.name.lower()

    def to_dict(self) -> dict[str, str]:
        return {"type": "refused", "reason": self.reason, "message": self.message}


class Refused(Exception):
    def __init__(self, refusal: Refusal) -> None:
        super().__init__(refusal.message)
        self.refusal = refusal

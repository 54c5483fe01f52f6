"""Logs quote callers and models, whose text must not drive a terminal or pass for a log line."""

import logging
import re
import traceback

_BREAKS = re.compile(r"[\t\n\r\u2028\u2029]+")
# Control characters, overrides of the writing direction, and halves of surrogate pairs.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\ud800-\udfff]")


def get_logger(name: str = "voiceagents") -> logging.Logger:
    """A logger whose records are made safe before any handler, ours or the app's, sees them."""
    logger = logging.getLogger(name)
    logger.addFilter(escape_record)
    return logger


def escape_record(record: logging.LogRecord) -> bool:
    try:
        message = record.getMessage()
    except Exception:  # the handler will report it, whereas a filter would raise it in the call
        return True
    if (safe := _escaped(_BREAKS.sub(" ", message))) != message:
        record.msg, record.args = safe, ()
    if record.exc_info and (error := record.exc_info[1]):
        text = "".join(map(_indented, traceback.format_exception(error))).rstrip("\n")
        record.exc_text = _escaped(text)
        if record.exc_text != text:
            record.exc_info = None  # or a handler that draws its own traceback would show it raw
    return True


def _escaped(text: str) -> str:
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def _indented(part: str) -> str:
    """Further lines of an exception's message do not begin at the margin, as a record does."""
    return part if part[:1].isspace() else re.sub(r"\n(?=.)", "\n    ", part)


logger = get_logger()

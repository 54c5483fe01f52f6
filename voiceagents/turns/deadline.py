"""How long to wait in a pause: by expected cost, unless the words settle it."""

from voiceagents.languages import ENGLISH, load, primary
from voiceagents.turns import cues
from voiceagents.turns.addresses import half_a_phone_number, half_an_address
from voiceagents.turns.options import TurnOptions
from voiceagents.turns.pause_model import Evidence, PauseModel
from voiceagents.turns.signals import Speech
from voiceagents.turns.text_model import Reading, TextModel

# Loaded on import, so that no call waits for a file.
TEXT_MODEL, PAUSE_MODEL = TextModel.load(), PauseModel.load()

# Log odds of a sentence's end. Below the first the words plainly go on, and below the second
# they do unless they sound finished. Nearly any one word can be an answer.
UNFINISHED, DOUBTFUL, UNFINISHED_WORD = -5.0, -4.5, -8.0
FILLED_PAUSE = 0.03  # a verdict below this, on a sound with no words, marks an "um" left out
# The least chance that a turn in another language is over. The weights were fitted to English,
# and must not make other callers wait long on the sound alone.
LEAST_UNREAD = 0.35
LONGEST_HOLD = 1.2  # seconds for which a noise or a backchannel may keep the agent silent
LEAST_HESITATION = 1.5  # seconds
TRAILING = ("...", "…")


def read(text: str, began: Speech) -> Reading | None:
    return TEXT_MODEL.read(text, began.prompt) if primary(began.language) == "en" else None


def after_words(
    evidence: Evidence,
    options: TurnOptions,
    began: Speech,
    expect: cues.Expect | None = None,
    *,
    detector: bool = True,
) -> float:
    text, digits = evidence.text, expect.digits if expect else None
    language, hesitations = load(began.language), options.phrases("hesitations", began.language)
    if digits is not None and cues.count_digits(cues.words_of(text), language) >= digits:
        return options.min_delay
    timer = None if detector or evidence.verdict is not None else options.timer_delay
    wait = _by_cost(evidence, options) if timer is None else timer
    wait = max(wait, expect.patience) if expect else wait
    if text.endswith(cues.QUESTION_MARKS):
        return wait
    # One word gives the models little to go on, and they often doubt.
    brief = began.asked and not expect and len(text) < cues.TAIL
    answered = brief and cues.made_of(text, options.phrases("answers", began.language))
    if answered and not text.endswith((",", "，", *TRAILING)):
        return options.min_delay
    hesitates = cues.ends_with(text, hesitations)
    unread = hesitates and not (evidence.reading or TEXT_MODEL.read(began.prompt))
    if unread and hesitations == ENGLISH.hesitations:
        # In another language "um" or "er" may be a sentence's last word.
        chosen = options.hesitation_delay
        return max(wait, LEAST_HESITATION if chosen is None else chosen)
    if hesitates or text.endswith(TRAILING):
        return max(wait, _hesitation_delay(options))
    wait = max(wait, options.dictation_delay) if cues.dictating(text, language) else wait
    half = half_an_address(text, began.prompt) or half_a_phone_number(text, began.prompt)
    if half or _filled(evidence) or _breaks_off(evidence):
        return max(wait, _hesitation_delay(options, least=0))
    return wait


def after_no_words(evidence: Evidence, options: TurnOptions, began: Speech) -> float:
    """After a noise or a backchannel, which may yet be the start of a turn."""
    # Over the agent's speech, such a sound is as likely a cough or an "mm" that went unheard.
    filled = _filled(evidence) and not began.mid_reply
    if filled or cues.ends_with(evidence.text, options.phrases("hesitations", began.language)):
        return max(options.min_delay, _hesitation_delay(options))
    if evidence.verdict is None:
        return options.min_delay
    return max(options.min_delay, min(_by_cost(evidence, options), LONGEST_HOLD))


def _by_cost(evidence: Evidence, options: TurnOptions) -> float:
    over = PAUSE_MODEL.chance_over(evidence)
    if over and not evidence.reading:
        over = max(over, LEAST_UNREAD)
    return PAUSE_MODEL.best_wait(over, options.cut_in_cost, options.min_delay, options.max_delay)


def _filled(evidence: Evidence) -> bool:
    return evidence.wordless and evidence.verdict is not None and evidence.verdict < FILLED_PAUSE


def _breaks_off(evidence: Evidence) -> bool:
    if evidence.reading is None:
        return False
    sounds_over = evidence.verdict is not None and evidence.verdict >= 0.5
    one_word = len(evidence.text.split(maxsplit=1)) == 1
    bar = UNFINISHED_WORD if one_word else UNFINISHED if sounds_over else DOUBTFUL
    return evidence.reading.sentence < bar or cues.leads_on(evidence.text)


def _hesitation_delay(options: TurnOptions, least: float = LEAST_HESITATION) -> float:
    if options.hesitation_delay is None:
        return max(options.max_delay, least)
    return options.hesitation_delay

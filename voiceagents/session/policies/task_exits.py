"""Lets the caller out of a task that an LLM or a hook conducts, whatever that makes of them."""

from collections import deque

from voiceagents.agents.exits import TaskAbandoned, asked_to_leave
from voiceagents.agents.task import AgentTask
from voiceagents.chat import ChatMessage
from voiceagents.languages import Language
from voiceagents.languages.cues import phrases
from voiceagents.session.active import ActiveAgent
from voiceagents.session.history import AgentMessage, UserMessage, items_of
from voiceagents.session.state import CallState
from voiceagents.turns.cues import made_of, words_of

SAME_EXCHANGE = 3  # times in a row that make a loop
REFUSALS = 3  # in a row, where the questions differ


async def wait_for_exit(
    state: CallState, active: ActiveAgent, task: AgentTask[object]
) -> TaskAbandoned:
    """Each turn is looked at after the task's own hook, which may have taken it as its answer."""
    history, turns, refusals = state.history, 0, 0
    exchanges = deque[tuple[str, ...]](maxlen=SAME_EXCHANGE)

    def latest() -> UserMessage | None:
        return next((e for e in reversed(history.visible) if isinstance(e, UserMessage)), None)

    seen = latest()
    while True:
        await state.scope.until(lambda: latest() is not seen and not history.held)
        if not (seen := latest()) or state.active is not active or state.claim:
            continue
        said, turns = seen.message.text, turns + (not seen.continues)
        exchanges.append((_question(state, seen), *words_of(said)))
        wish = asked_to_leave(said, active.words)
        refusals = refusals + 1 if wish else 0
        # One refusal may be of a single question among many, or be the very answer.
        pressed = refusals > 1 and exchanges[-1][0] == exchanges[-2][0] != ""
        if wish and (pressed or refusals >= REFUSALS or _only_leaves(said, active.words)):
            return TaskAbandoned(wish, said)
        # A hook may well take "five", "five", "five", with the same few words after each.
        by_model = not task.overrides("on_user_turn_completed")
        looping = by_model and exchanges.count(exchanges[-1]) == SAME_EXCHANGE
        if looping or turns > (task.max_turns or turns):
            return TaskAbandoned("gave_up")


def _only_leaves(said: str, language: Language) -> bool:
    around = *language.courtesies, *language.backchannels, "to"
    kinds = "give_up", "person", "request", "no", "repair"
    return made_of(said, [*phrases(language, *kinds), *around])


def _question(state: CallState, turn: UserMessage) -> str:
    earlier = reversed(state.history.visible[: state.history.visible.index(turn)])
    items = items_of([e for e in earlier if isinstance(e, AgentMessage)][:1], whole=False)
    return "".join(item.text for item in items if isinstance(item, ChatMessage))

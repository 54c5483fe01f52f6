"""`AgentTask`: a sub-agent that takes the floor to collect one typed result."""

import typing
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Generic, Literal, TypeVar, Unpack

import pydantic

from voiceagents.agents.agent import Agent
from voiceagents.agents.context import AgentContext, CallControl, current_call
from voiceagents.agents.exits import TaskAbandoned
from voiceagents.agents.options import AgentOptions
from voiceagents.errors import ConfigError, ToolError
from voiceagents.tools.tool import Tool

T = TypeVar("T")

INHERITED = (
    *("apology", "delay_apology", "result_apology", "refusal", "approval_question"),
    *("yes_phrases", "courtesies", "tool_filler", "tool_filler_delay", "transcript_transforms"),
    *("temperature", "top_p", "top_k", "max_tokens", "parallel_tool_calls", "max_tool_steps"),
    *("stt_node", "tts_node", "aligned_tts_node", "transcription_node", "on_idle"),
)
"""Models, language, turn options, guardrails and the persona are passed down by the session."""

_parents: dict[tuple[CallControl | None, int], list[Sequence[Agent]]] = {}
"""By call and task, those of each run that is under way."""


class _Inherited:
    """A task's setting that is, in each call, that of the nearest parent to have chosen one.

    A task can serve many calls under different parents, so nothing is stored on it.
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, task: "AgentTask[Any] | None", owner: type) -> Any:
        if task is None:
            return getattr(super(AgentTask, owner), self._name)
        if not self._chose(task):
            for parent in _parents.get((current_call.get(), id(task)), [()])[-1]:
                if self._chose(parent):
                    return getattr(parent, self._name)
        return getattr(super(AgentTask, task), self._name)

    def _chose(self, agent: Agent) -> bool:
        holders = (agent, *(cls for cls in type(agent).__mro__ if cls not in (Agent, AgentTask)))
        return any(self._name in vars(each) for each in holders)


class AgentTask(Agent, Generic[T]):
    """Run it with `await ctx.run_task(task)`. It ends when `ctx.complete(result)` is called.

    A task with no tools and no turn hook of its own gets a `submit` tool that does so.
    """

    id = "task"
    max_turns: int | None = None
    """It gives up when the caller has had more turns than this."""
    scripted = False
    """It talks by a script, with no LLM."""

    def __init__(self, *, max_turns: int | None = None, **options: Unpack[AgentOptions]) -> None:
        super().__init__(**options)
        if not (max_turns is None or (isinstance(max_turns, int) and max_turns > 0)):
            raise ConfigError(f"max_turns is {max_turns!r}. Give a whole number above 0, or None.")
        if max_turns is not None:
            self.max_turns = max_turns

    @contextmanager
    def under(self, call: CallControl, parents: Sequence[Agent]) -> Iterator[None]:
        """In this call, it has the settings of these agents where it has none of its own."""
        key = call, id(self)
        _parents.setdefault(key, []).append(parents)
        try:
            yield
        finally:
            _parents[key].remove(parents)
            if not _parents[key]:
                del _parents[key]

    @property
    def result_type(self) -> Any:
        """`T`, from `AgentTask[T](...)` or from a base class."""
        aliases = [getattr(self, "__orig_class__", None)]
        aliases += (a for cls in type(self).__mro__ for a in vars(cls).get("__orig_bases__", ()))
        for alias in aliases:
            origin, arguments = typing.get_origin(alias), typing.get_args(alias)
            is_task = isinstance(origin, type) and issubclass(origin, AgentTask)
            if is_task and not isinstance(arguments[0], TypeVar):
                return arguments[0]
        return Any

    def validate(self, result: object) -> T:
        try:
            adapter = pydantic.TypeAdapter[T](self.result_type)
        except pydantic.PydanticSchemaGenerationError:
            lenient = pydantic.ConfigDict(arbitrary_types_allowed=True)
            adapter = pydantic.TypeAdapter(self.result_type, config=lenient)
        try:
            return adapter.validate_python(result)
        except pydantic.ValidationError as error:
            faults = "; ".join(fault["msg"] for fault in error.errors())
            raise ToolError(f"That is not a valid result: {faults}") from None

    def own_tools(self) -> dict[str, Tool]:
        if (own := super().own_tools()) or self.overrides("on_user_turn_completed"):
            return own

        async def submit(ctx: AgentContext, result: Any) -> None:
            """Submit the result, once the caller has given it."""
            ctx.complete(result)

        submit.__annotations__["result"] = self.result_type
        return {"submit": Tool(submit, writes=False)}


async def _stop_asking(ctx: AgentContext, reason: Literal["declined", "other_request"]) -> None:
    """Use only when the caller refuses to answer, or wants something else."""
    ctx.complete(TaskAbandoned(reason, ctx.history.last_user_text))


STOP_ASKING = Tool(_stop_asking, name="stop_asking", writes=False)

for _name in INHERITED:
    setattr(AgentTask, _name, _Inherited(_name))

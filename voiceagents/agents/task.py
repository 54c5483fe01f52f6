"""`AgentTask`: a sub-agent that takes the floor to collect one typed result."""

import typing
from typing import Any, Generic, TypeVar

import pydantic

from voiceagents.agents.agent import Agent
from voiceagents.agents.context import AgentContext
from voiceagents.errors import ToolError
from voiceagents.tools.tool import Tool

T = TypeVar("T")


class AgentTask(Agent, Generic[T]):
    """Run it with `await ctx.run_task(task)`. It ends when `ctx.complete(result)` is called.

    A task with no tools and no turn hook of its own gets a `submit` tool that does so.
    """

    id = "task"
    scripted = False
    """It talks by a script, with no LLM."""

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

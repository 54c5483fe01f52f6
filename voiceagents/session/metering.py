"""Counts an LLM request in a call's usage, and tells observers of it."""

import asyncio
import operator
from collections.abc import AsyncIterator
from dataclasses import astuple

from voiceagents.chat import TokenUsage
from voiceagents.events import Usage
from voiceagents.models.meter import llm_request
from voiceagents.models.protocols import LLM
from voiceagents.session.active import ActiveAgent
from voiceagents.session.observer import LLMRequest
from voiceagents.session.state import CallState
from voiceagents.streams import closing


async def metered(
    state: CallState, active: ActiveAgent, outputs: AsyncIterator[object], llm: LLM | None = None
) -> AsyncIterator[object]:
    began, first, tokens = state.scope.loop.time(), None, TokenUsage()
    llm, certain = llm or active.ctx.models.llm, not active.agent.overrides("llm_node")
    failure: BaseException | None = None
    state.usage.add(Usage(llm_requests=1))
    try:
        async with closing(llm_request(llm, outputs, certain=certain)) as counted:
            async for output in counted:
                if isinstance(output, TokenUsage):
                    tokens = TokenUsage(*map(operator.add, astuple(tokens), astuple(output)))
                else:
                    first = first or state.scope.loop.time()
                    yield output
    except BaseException as error:
        failure = error if isinstance(error, Exception) else asyncio.CancelledError()
        raise
    finally:
        now = state.scope.loop.time()
        ended = LLMRequest(active.agent.id, llm, began, first, now, tokens, failure)
        state.scope.observers.tell(lambda observer: observer.requested(ended))

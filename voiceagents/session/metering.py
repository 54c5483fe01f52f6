"""Counts an LLM request in a call's usage, and tells observers of it."""

import asyncio
from collections.abc import AsyncIterator

from voiceagents.chat import TokenUsage
from voiceagents.events import Usage
from voiceagents.session.active import ActiveAgent
from voiceagents.session.observer import LLMRequest
from voiceagents.session.state import CallState
from voiceagents.streams import closing


async def metered(
    state: CallState, active: ActiveAgent, outputs: AsyncIterator[object]
) -> AsyncIterator[object]:
    began, first, read, written = state.scope.loop.time(), None, 0, 0
    failure: BaseException | None = None
    state.usage.add(Usage(llm_requests=1))
    try:
        async with closing(outputs):
            async for output in outputs:
                if isinstance(output, TokenUsage):
                    read, written = read + output.input_tokens, written + output.output_tokens
                else:
                    first = first or state.scope.loop.time()
                    yield output
    except BaseException as error:
        failure = error if isinstance(error, Exception) else asyncio.CancelledError()
        raise
    finally:
        state.usage.add(Usage(input_tokens=read, output_tokens=written))
        tokens, now = TokenUsage(read, written), state.scope.loop.time()
        ended = LLMRequest(
            active.agent.id, active.ctx.models.llm, began, first, now, tokens, failure
        )
        state.scope.observers.tell(lambda observer: observer.requested(ended))

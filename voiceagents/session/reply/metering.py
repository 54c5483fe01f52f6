"""Counts an LLM request in a call's usage, and tells observers of it."""

import asyncio
from collections.abc import AsyncIterator

from voiceagents.chat import TokenUsage
from voiceagents.session.call import Call
from voiceagents.session.observer import LLMRequest
from voiceagents.session.role import Role
from voiceagents.streams import closing


async def metered(call: Call, role: Role, outputs: AsyncIterator[object]) -> AsyncIterator[object]:
    began, first, read, written = call.loop.time(), None, 0, 0
    failure: BaseException | None = None
    call.usage.llm_requests += 1
    try:
        async with closing(outputs):
            async for output in outputs:
                if isinstance(output, TokenUsage):
                    read, written = read + output.input_tokens, written + output.output_tokens
                else:
                    first = first or call.loop.time()
                    yield output
    except BaseException as error:
        failure = error if isinstance(error, Exception) else asyncio.CancelledError()
        raise
    finally:
        call.usage.input_tokens += read
        call.usage.output_tokens += written
        tokens, now = TokenUsage(read, written), call.loop.time()
        ended = LLMRequest(role.agent.id, role.ctx.models.llm, began, first, now, tokens, failure)
        call.observers.tell(lambda observer: observer.requested(ended))

"""One whole answer from an LLM, for the caller and the judge."""

import asyncio

from voiceagents.chat import ChatRequest, Truncated
from voiceagents.errors import ModelError
from voiceagents.models.protocols import LLM
from voiceagents.streams import closing

PATIENCE = 120.0  # seconds


async def ask(llm: LLM, request: ChatRequest) -> str:
    text = ""
    async with asyncio.timeout(PATIENCE), closing(llm.generate(request)) as outputs:
        async for output in outputs:
            if isinstance(output, Truncated):
                raise ModelError(output.message)
            if isinstance(output, str):
                text += output
    return text.strip()

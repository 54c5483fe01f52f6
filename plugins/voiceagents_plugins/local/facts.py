"""Shows a small model the facts that were looked up for a turn as the result of a search.

It was taught to answer from a tool's result, and it passes over the same words as guidance.
"""

import json
import re
from dataclasses import replace

from voiceagents import ChatContext, ChatMessage, ChatRequest, ToolCall, ToolResult
from voiceagents_plugins.local.conversation import Conversation

# It takes an order in a result for a refusal, so guidance that gives one stays as it is.
_ORDER = re.compile(
    r"(?:^|[.:;,]\s+)(?:ask|tell|say|answer|reply|respond|speak|use|do|don't|never|always|be|keep"
    r"|give|offer|greet|mention|explain|remind|apologi[sz]e|thank|call|please|you)\b",
    re.IGNORECASE | re.MULTILINE,
)


def facts_as_result(request: ChatRequest) -> ChatRequest:
    """Not where there are tools, as the model would then call none."""
    items, facts = list(request.chat), list[str]()
    while items and isinstance(last := items[-1], ChatMessage) and last.role == "system":
        facts.insert(0, last.text)
        items.pop()
    asked = items and isinstance(last := items[-1], ChatMessage) and last.role == "user"
    if request.tools or not (asked and any(facts)) or any(map(_ORDER.search, facts)):
        return request
    if not Conversation(request).in_english:
        return request
    call, found = ToolCall("search"), json.dumps({"answer": " ".join(facts)}, ensure_ascii=False)
    return replace(request, chat=ChatContext([*items, call, ToolResult(call.id, call.name, found)]))

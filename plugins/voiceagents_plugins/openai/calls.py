"""Whole tool calls from the fragments that servers stream, each in its own way."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from voiceagents import ToolCall
from voiceagents_plugins._markup import cut_short


@dataclass(slots=True)
class _Partial:
    index: int | None
    id: str = ""
    name: str = ""
    arguments: str = ""
    extra: dict[str, Any] = field(default_factory=dict)

    def is_followed_by(self, call_id: str, name: str, arguments: str) -> bool:
        """Some servers give parallel calls one index and no ids; some repeat a call's name."""
        if not (name and self.name):
            return False
        if name != self.name or (call_id and self.id and call_id != self.id):
            return True
        return bool(arguments.strip()) and _is_json(self.arguments)


class CallAssembler:
    def __init__(self) -> None:
        self._calls: list[_Partial] = []

    def __bool__(self) -> bool:
        return bool(self._calls)

    def push(self, fragment: dict[str, Any]) -> None:
        index, call_id = fragment.pop("index", None), str(fragment.pop("id", None) or "")
        fragment.pop("type", None)
        function = fragment.pop("function", None) or {}
        name, arguments = str(function.get("name") or ""), function.get("arguments")
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else json.dumps(arguments, ensure_ascii=False)
        latest = [call for call in reversed(self._calls) if index in (None, call.index)]
        same_id = [call for call in latest if call_id and call.id == call_id]
        call = next(iter(same_id or latest), None)
        if call is None or call.is_followed_by(call_id, name, arguments):
            self._calls.append(call := _Partial(index))
        call.id, call.name = call.id or call_id, call.name or name
        call.arguments += arguments
        call.extra |= {key: value for key, value in fragment.items() if value is not None}

    def finish(
        self, taken_ids: set[str], for_first: Mapping[str, Any], *, cut: bool
    ) -> Iterator[ToolCall]:
        """`for_first` holds fields of the whole message, which the first call carries."""
        self._calls[0].extra |= for_first
        for partial in self._calls:
            call = ToolCall(partial.name, partial.arguments.strip() or "{}", extra=partial.extra)
            # Calls may be interleaved, so one with no arguments yet may be unfinished too.
            if cut and (partial is self._calls[-1] or not partial.arguments.strip()):
                call = cut_short(call)
            if partial.id and partial.id not in taken_ids:
                taken_ids.add(partial.id)
                call = replace(call, id=partial.id)
            yield call


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True

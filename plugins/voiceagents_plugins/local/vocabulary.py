"""A checkpoint's tokens, and those among them that have a job."""

from pathlib import Path

from llguidance import LLTokenizer
from tokenizers import Tokenizer

from voiceagents_plugins._markup import MARKERS
from voiceagents_plugins.local import template
from voiceagents_plugins.local.checkpoint import read_json
from voiceagents_plugins.local.markup import CALL


class Vocabulary:
    def __init__(self, folder: Path) -> None:
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()
        self.named = template.named_tokens(folder)
        config = read_json(folder / "config.json")
        ends = {self.tokenizer.token_to_id(self.named.get("eos_token", ""))}
        for settings in (config, read_json(folder / "generation_config.json")):
            listed = settings.get("eos_token_id")
            ends.update(listed if isinstance(listed, list) else [listed])
        self.ends = sorted(end for end in ends if end is not None)
        self.call: int | None = self.tokenizer.token_to_id(CALL)
        self.silent = set(self.ends) | {
            number
            for number, token in self.tokenizer.get_added_tokens_decoder().items()
            if token.special and token.content not in (*MARKERS, CALL)
        }
        size = max(config["vocab_size"], self.tokenizer.get_vocab_size())
        self.for_grammars = LLTokenizer(self.tokenizer.to_str(), size, self.ends)

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False).ids)

    def decode(self, tokens: list[int]) -> str:
        return str(self.tokenizer.decode(tokens, skip_special_tokens=False))

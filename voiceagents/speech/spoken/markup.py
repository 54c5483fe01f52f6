"""What is written for the eye or for another voice: markdown, emoji, tags and stage directions."""

import html
import re
import unicodedata
from collections.abc import Callable

TAG = re.compile(r"""</?[a-z][\w:-]*(?:\s+[\w:-]+=(?:"[^"<>]*"|'[^'<>]*'|[\w.%+-]+))*\s*/?>""")
# The voice spells what is inside these, so that must reach it as it was written too.
_KEPT_TAG = re.compile(rf"<(spell|say-as)\b[^<>]*>[^<>]*</\1>|{TAG.pattern}")

# Private-use characters stand in for what the rules must not see.
_STAR, _MID_LINE, _KEPT = "\ue000", "\ue001", "\ue002"

_PROSE = re.compile(r"(?:[^\W_]|[\s.,!?'’]|(?<=\w)-)*")
_ENTITY = re.compile(r"&#?\w{2,8};")
_ASIDE = re.compile(
    r"(?<![\w*])(?:\*{1,2}(?=\w)([^*\n]{2,60})\*{1,2}|\[([^][\n]{2,60})\](?!\()|\(([^()\n]{2,60})\))"
    r"(?![\w*])"
)
_ACT = (
    r"(?:laugh|chuckl|giggl|sigh|gasp|groan|cough|sniff|sniffl|yawn|whisper|smil|grinn?|wink|nodd?"
    r"|shrugg?|paus|breath|inhal|exhal|hesitat|humm?|snort|gulp|sobb?|scoff)"
)
_MANNER = (
    r"(?:[a-z]+ly|an?|in|with|takes|lets out|clears|his|her|my|soft|long|short|brief|deep|small|big"
    r"|slight|light|gentle|nervous|warm|calm|quiet|dramatic|awkward|thoughtful|cheerful|upbeat"
    r"|excited|sad|serious|apologetic|sympathetic|reassuring|background|hold)"
)
_ACTS = rf"(?:{_ACT}|beam|blush|frown|lean|wav|clapp?|think|ponder)e?s\b"
# In German, French, Spanish, Portuguese, Italian and Dutch.
_ABROAD = (
    r"(?:lacht|lachen|lächelt|seufzt|kichert|flüstert|räuspert|rit|rires?|sourit|sourire|chuchote"
    r"|soupire?|risas?|ríe|sonríe|suspir[ao]|susurra|pausa|risos?|ri|sorri|ride|sorride|sospira"
    r"|zucht|glimlacht)"
)
_DIRECTION = re.compile(
    rf"(?:{_MANNER},? ){{0,3}}(?:{_ACT}(?:e|e?s|ing|ter)?|silence|music|applause|throat)"
    rf"(?: [a-z]+ly)?|{_ACTS}(?:,? [a-z]+){{0,4}}|(?:pause|break)\W+(?:for )?[\d.]+ ?[a-z]*"
    r"|(?:soft|warm|gent|cheerful|quiet|excited|sarcastic(?:al)?|apologetic(?:al)?)ly"
    r"|excited|sarcastic|curious|thinking|typing"
    rf"|(?:{_MANNER},? ){{1,4}}(?:tone|voice)|{_ABROAD}(?: (?:sich|leise|\w+mente?))?",
    re.IGNORECASE,
)
# The sentence needs whatever comes after one of these.
_INCOMPLETE = re.compile(
    r"(?i)(?:\b(?:say|press|select|choose|tap|click|type|enter|reply|use|is|are|for|with|of|the"
    r"|your|or|and)|:) $"
)
_MARKUP_NAME = re.compile(r"\w\w?(?<!no)|break|pause|speak|emphasis|prosody|strong|span|code|spell")
_STOPS = ".!?…。！？"

# A reply comes in pieces, so each rule must work on either half of a pair of marks.
_MARKDOWN = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\]\([^()\s]*\)|!?\[(?=\w)|(?<=\w)\]", ""),
        (r"(?<=\d)\*\*(?=\d)", "^"),
        (r"(?m)^[ \t]*(?:#{1,6}|[-+*•]|>(?! [$€£]?\d))[ \t]+", ""),
        (r"(?<=\d) ?\* ?(?=\d+(?![\d#]))|(?<=\b\w) \* (?=\w\b)", " × "),
        (r"""(?<=[^\n] )\\?\*(?=\s|[.,;!?]*$|[.,;!?]\s)|(?<=["'“‘(`])\*(?=["'”’)`])""", _STAR),
        (r"(?i)(?:(?<=press )|(?<=dial )|(?<=key ))\*(?![*a-z]|\d+\*)|\*(?=\d+#)", f"{_STAR} "),
        (r"```\w*|`|~~|\*+|(?<!\w)_+|(?<!_)_++(?!\w)|:?-{3,}:?", ""),
        (r"^\s*\||\|\s*$", ""),
        (r" ?\|", ","),
    ]
]
_LOOSE_STOP = re.compile(r" (?=[,.!?)](?: |$))")


def set_aside(
    text: str, before: str, *, tags: bool, directions: bool
) -> tuple[str, Callable[[str], str]]:
    """The text less the tags and directions that the voice reads, and a way to put them back."""
    if not (tags or directions):
        return text, str
    kept: list[str] = []

    def keep(match: re.Match[str]) -> str:
        if match.re is _ASIDE and not (match[2] and _is_direction(match, before)):
            return match[0]
        kept.append(match[0])
        return f"{_KEPT}{chr(0xF0000 + len(kept) - 1)}"

    def restore(said: str) -> str:
        first, *rest = said.split(_KEPT)
        return first + "".join(kept[ord(part[0]) - 0xF0000] + part[1:] for part in rest)

    text = text.replace(_KEPT, "")
    text = _ASIDE.sub(keep, text) if directions else text
    return _KEPT_TAG.sub(keep, text) if tags else text, restore


def without_markup(text: str, before: str) -> str:
    """It adds no letter or digit, and leaves single spaces."""
    if not _PROSE.fullmatch(text):
        text = TAG.sub(lambda tag: _gap(tag, before), text)
        text = _ENTITY.sub(lambda match: html.unescape(match[0]).replace(_KEPT, ""), text)
        if not text.isascii():
            text = "".join(map(_plain, text))
        text = _ASIDE.sub(lambda match: " " if _is_direction(match, before) else match[0], text)
        text = _MID_LINE * bool(before.strip() and not before.endswith("\n")) + text
        for pattern, replacement in _MARKDOWN:
            text = pattern.sub(replacement, text)
        text = text.replace(_MID_LINE, "").replace(_STAR, "*")
    return tidy(text)


def tidy(text: str) -> str:
    return _LOOSE_STOP.sub("", " ".join(text.split()))


def _lead(match: re.Match[str], before: str) -> str:
    return before[-12:] + match.string[max(0, match.start() - 12) : match.start()]


def _gap(tag: re.Match[str], before: str) -> str:
    """A tag may be all that parts two words, but must not part a sign from its figure."""
    last, following = tag.string[tag.start() - 1 : tag.start()], tag.string[tag.end() :][:1]
    name = tag[0][1:-1]
    placeholder = name.isalpha() and not _MARKUP_NAME.fullmatch(name) and following in " .,!?"
    if placeholder and _INCOMPLETE.search(_lead(tag, before)):
        return name  # "Reply <yes> or <no>."
    return " " if (last.isalnum() or last in ".,!?:>") and following not in ".,!?" else ""


def _plain(character: str) -> str:
    joiner = character in "\ufe0f\u20e3" or "\U0001f3fb" <= character <= "\U0001f3ff"
    if joiner or (unicodedata.category(character) == "So" and character not in "°℃℉№"):
        return " "
    return {"‐": "-", "‑": "-", "‒": "–", "－": "-", "➖": "−"}.get(character, character)


def _is_direction(aside: re.Match[str], before: str) -> bool:
    """Stars also stress a word and brackets also hold a value, so its place counts too."""
    starred, squared, rounded = aside.groups()
    written = starred or squared or rounded
    words, lead = written.rstrip("."), _lead(aside, before)
    if not _DIRECTION.fullmatch(words) or (aside[0].startswith("**") and not words.islower()):
        return False
    last = lead.rstrip()[-1:]
    following = aside.string[aside.end() : aside.end() + 8].lstrip()[:1]
    opens = not last or last in f"{_STOPS}]*"
    closes = not following or following.isupper() or following in "[*¡¿"
    acted = re.match(_ACTS, words.lower())
    if squared:
        return bool(acted or not _INCOMPLETE.search(lead))
    if written != words and not (acted or rounded):
        return False  # "*Breathe.*" is said to the caller
    apart = opens or closes or last == "," or words.startswith(("laughs", "chuckles", "sighs"))
    stressed = rounded or not words.islower()
    return bool((opens and (closes or words.islower())) or (acted and apart and not stressed))

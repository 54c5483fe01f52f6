"""Whether an email address or phone number that is dictated in English is only half said."""

import re

from voiceagents.turns.cues import TAIL, count_digits, dictating, last_sentence, words_of

_JOINT_LAST = re.compile(r"(?:@|(?<!the )\b(?:dot|underscore|hyphen))\W*$")
_JOINT = re.compile(r"@|\w[._]\w|\b(?:at|dot|underscore|dash|hyphen)\b")
_WHOLE = re.compile(r"(?:@|\bat\b).*(?:\w\.\w\w|\bdot\W+\w\w)|\b(?:com|net|org|edu)\b")
_TOLD = re.compile(
    r"\b(?:my|our|his|her|the) (?:\w+ )??(?:(e-?mail)(?: address)?|address)(?: is|'s)\b"
)
_ASKED = re.compile(
    r"\b(?:what|which|spell|and|have|get|me)\b(?:\W+\w+){0,3}?(?<!by|an) e-?mail\b[^.?!]*\W*$"
)
_ABOUT_IT = re.compile(r"\b(?:no|not|same|right|correct|wrong|fine)\b|n't")
_LONE_WORD = re.compile(r"\W*[^\W\d]+\. ")
_PHONE = re.compile(
    r"\b(?:(?:tele|cell)?phone|mobile|cell|contact|call-?back) number|\bnumber to (?:call|reach)"
    r"|\bmy (?:number|mobile|cell) is"
)
_PART_OF_IT = re.compile(r"\b(?:digits|end(?:s|ing)|extension|code|last)\b")
SHORTEST_PHONE_NUMBER = 7  # digits


def half_an_address(text: str, prompt: str) -> bool:
    text = text[-TAIL:].casefold()
    if _JOINT_LAST.search(text):
        return True
    if _WHOLE.search(text):
        return False
    asked, told = _ASKED.search(prompt.casefold()), _TOLD.search(text)
    if not (asked or told):
        return "@" in text
    rest = text[told.end() :] if told else text
    # Recognisers often miss the joints, so a few words of any kind may be its start.
    words, about_it = sum(len(word) > 1 for word in words_of(rest)), _ABOUT_IT.search(rest)
    # A lone word and a pause is no postal address, whatever is made of the part after it.
    if _LONE_WORD.match(rest) and words <= 5 and not about_it:
        return True
    if asked or (told and told[1]):
        return bool(_JOINT.search(rest)) or (words <= 4 and not about_it)
    return words <= 2 and not about_it  # too few for a postal address too


def half_a_phone_number(text: str, prompt: str) -> bool:
    text = text[-TAIL:]
    topic = f"{last_sentence(prompt)} {text}".casefold()
    if not _PHONE.search(topic) or _PART_OF_IT.search(topic):
        return False
    return dictating(text) and 0 < count_digits(words_of(text)) < SHORTEST_PHONE_NUMBER

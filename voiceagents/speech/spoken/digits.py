"""Phone numbers, codes and other figures that name something, and are said digit by digit."""

import re
from contextlib import suppress

import phonenumbers

from voiceagents.speech.spoken.figures import JOINED, following, is_count, one_by_one, preceding
from voiceagents.speech.spoken.language import CURRENCY_CODES, Language
from voiceagents.speech.spoken.quantities import Quantities

_RUN = re.compile(
    rf"(?=[+(\d])(?<!{JOINED})(?<![/$€£₹−])(?<!\d[.,:])(?<![ (]-)(?<!^-)"
    r"\+?(?:\(\d{1,5}\) ?)?\d++(?:(?:[ .-]| ?\(\d{1,5}\) ?)\d++){0,9}"
    rf"(?!{JOINED}|[.,:/]\d)"
)
_SHAPES = re.compile(
    r"0\d{2,}|\(?0\d[\d ().-]{6,}|0 [\d ]{10,}|\+[\d ().-]{8,}|\d{7,}(?<!000)|1-8\d\d"
    r"|(?:\d{1,3}[ .-])?\d{3}[ .-]\d{3}[ .-]\d{4}|(?:\d )?\(\d+\)[\d .-]{7,}"
    r"|\d{3}-\d{4}|\d{1,3}\.\d{3}\.\d{3}-\d\d?"
    r"|(?=.{9})\d+(?:-\d+){2,}|\d{5}-\d{3,4}|(?!(?:19|20)\d\d (?:19|20))\d{4}(?: \d{4,6}){2,4}"
)
_DECIMAL = re.compile(r"\+?\d+\.\d+")
_THOUSANDS = re.compile(r"\+?[1-9]\d{0,2}([ .])\d{3}(?:\1\d{3})*")
# Round figures make it a range, as in 500-1000.
_ROUND_RANGE = re.compile(r"[1-9]\d*(?:0|01|[27]5)-[1-9]\d*0|\d\d?-\d\d?")
_MIXED = re.compile(r"(?<![\w$€£.-])(?=[A-Z-]*+\d)(?=[\d-]*+[A-Z])[A-Z\d]++(?:-[A-Z\d]++)*+(?!\w)")
_NO_CODE = re.compile(
    rf"[\d-]+(?:[A-Z]{{1,4}}|-[A-Z]+)(?:-\d+[A-Z]{{1,4}})?|(?:{'|'.join(CURRENCY_CODES)}).*"
)

_CODE = (
    r"(?:\w*(?:code|nummer)|\w*kod|c[oó]digo|codice|код|номер|num[eé]ro?|número|number|pin|otp"
    r"|password|id|ref|reference|extension|ext|zip|digits|cvv|plz|postleitzahl|last (?:four|4))"
)
_IS = r"(?:is|was|are|be|reads|ist|lautet|est(?: le)?|es(?: el)?|é|è|to|är|er)"
_NAMED = re.compile(
    rf"\b(?:{_CODE}|order|account|card|confirmation|booking|reservation|ticket|invoice|tracking"
    r"|policy|claim|case|box|call|dial|text|phone|tel|fax|enter"
    r"|(?:call|reach|text|ring|contact)(?: \w+){1,3} (?:at|on)|text \w+ to)\.?:? #?$"
    r"|\w #$|(?:xxx|•••)[ -]?$",
    re.IGNORECASE,
)
_STATED = re.compile(
    rf"(?<!this )(?<!that )\b{_CODE}\b(?P<gap>(?:,? [^\s.!?,]+){{0,7}}?),?(?: {_IS}:?|:) #?$",
    re.IGNORECASE,
)
_AMOUNT_OF = re.compile(r"(?i) (?:of|de|di|d')|.*\b(?:total|balance|price|cost|fee|amount|limit)\b")
_SUM_IS = re.compile(r"(?i)\b(?:total|balance|price|cost|amount|population)(?: is| was| of|:)? $")
_ENDING = re.compile(
    r"(?i)\b(?:end(?:s|ing)(?: in| with)?|endet auf|endung|termina(?:d[ao])? (?:en|em|con)"
    r"|termin(?:e|ant) par|final):? $"
)
_HAS_NUMBER = re.compile(
    r"(?i)(?:card|account|number|phone|visa|amex|one\b|[ck]art|tarjeta)[^.!?]*$"
)
_YEAR = re.compile(r"(?:19|20)\d\d")
_STATE = re.compile(r"(?:, [A-Z][a-z]+(?: [A-Z][a-z]+)?|[a-z],? [A-Z]{2},?) $")
_EMERGENCY = re.compile(r"(?i)\b(?:call|dial|emergenc|crisis)")


class DigitStrings:
    def __init__(self, language: Language, quantities: Quantities | None) -> None:
        self._language = language
        self._quantities = quantities
        # A numbering plan is imported on first use, and +1 is shared by some twenty of them.
        calling_code = phonenumbers.country_code_for_region(language.country)
        for region in phonenumbers.region_codes_for_country_code(calling_code):
            phonenumbers.PhoneMetadata.metadata_for_region(region)

    def rewrite(self, text: str, before: str) -> str:
        text = _MIXED.sub(self._mixed, text)
        return _RUN.sub(lambda run: self._say(run[0]) if self._names(run, before) else run[0], text)

    def _say(self, code: str) -> str:
        plus = ("plus " if self._language.english else "+ ") * code.startswith("+")
        return plus + ", ".join(
            one_by_one(group, self._language) if group.isdecimal() else group
            for group in re.findall(r"\d+|[A-Z]+", code)
        )

    def _mixed(self, match: re.Match[str]) -> str:
        """Letters and digits. A voice says a short one well enough, as in "gate B12"."""
        long = re.search(r"\d{3}", match[0]) or len(re.findall(r"\d+|[A-Z]+", match[0])) > 3
        part = re.match(r"[.,:]\d", following(match))
        return (
            self._say(match[0]) if long and not (part or _NO_CODE.fullmatch(match[0])) else match[0]
        )

    def _names(self, run: re.Match[str], before: str) -> bool:
        digits, lead = re.sub(r"\D", "", run[0]), preceding(run, before)
        if len(digits) < 3 or _DECIMAL.fullmatch(run[0]) or self._is_amount(run, lead):
            return False
        thousands = _THOUSANDS.fullmatch(run[0])
        rounded = (thousands and digits.endswith("000")) or _ROUND_RANGE.fullmatch(run[0])
        if rounded and len(digits) < 6:
            return False
        if _SHAPES.fullmatch(run[0]) and (not rounded or digits[-2] not in "05"):
            return not (run[0].isdecimal() and digits[0] != "0" and is_count(run))
        if _ENDING.search(lead):
            doubt = _YEAR.fullmatch(run[0]) or is_count(run)
            return not doubt or (len(digits) > 3 and bool(_HAS_NUMBER.search(lead)))
        odd = len(digits) >= 5 and not digits.endswith("0")
        if is_count(run) and not (odd and not thousands):
            return False
        if stated := _STATED.search(lead):
            return odd or not _AMOUNT_OF.match(stated["gap"])
        if _NAMED.search(lead):
            return True
        if self._language.english and run[0].isdecimal():
            short = digits in ("999", "112", "111", "988") and _EMERGENCY.search(lead)
            if digits == "911" or short or (len(digits) == 5 and _STATE.search(lead)):
                return True
        return len(digits) >= 8 and not rounded and self._is_phone(run[0])

    def _is_amount(self, run: re.Match[str], lead: str) -> bool:
        amounts = self._quantities
        if run[0].isdecimal() and run[0][0] != "0" and _SUM_IS.search(lead):
            return True
        if re.fullmatch(r"\d{3}(?: \d{3})*", run[0]):  # the rest of "$1 000"
            lead = re.sub(r"\d{1,3} $", "", lead)
        return bool(
            amounts and (amounts.measured.match(following(run)) or amounts.priced.search(lead[-8:]))
        )

    def _is_phone(self, run: str) -> bool:
        with suppress(phonenumbers.NumberParseException):
            number = phonenumbers.parse(run, self._language.country)
            return phonenumbers.is_valid_number(number) and not re.fullmatch(r"\d+-\d+0", run)
        return False

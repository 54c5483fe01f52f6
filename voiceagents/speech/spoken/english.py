"""What is rewritten only in English: addresses, abbreviations, symbols and fractions."""

import re
from decimal import Decimal

from voiceagents.speech.spoken.figures import following, in_words, preceding
from voiceagents.speech.spoken.language import Language, any_of

_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]++@[\w-]+(?:\.[\w-]+)+")
_EMAIL_MARKS = {"@": "at", ".": "dot", "_": "underscore", "-": "dash", "+": "plus"}

_STREETS = {"St": "Street", "Dr": "Drive", "Ave": "Avenue", "Rd": "Road", "Blvd": "Boulevard"}
_STREETS |= {"Ln": "Lane", "Ct": "Court", "Pl": "Place", "Sq": "Square", "Pkwy": "Parkway"}
_STREETS |= {"Hwy": "Highway", "Cir": "Circle", "Ter": "Terrace"}
_BEFORE_NAME = {"Dr": "Doctor", "St": "Saint", "Mt": "Mount", "Ft": "Fort", "Prof": "Professor"}
_BEFORE_NAME |= {"Mr": "Mister", "Mrs": "Mrs", "Ms": "Ms"}  # a voice stops at their dot
_BEFORE_NUMBER = {"apt": "apartment", "ste": "suite", "rm": "room"}
_BEFORE_NUMBER |= {"bldg": "building", "ext": "extension", "hwy": "highway", "rte": "route"}
_ANYWHERE = {"vs": "versus", "approx": "approximately", "dept": "department", "appt": "appointment"}
_ANYWHERE |= {"jr": "junior"}
_ABBREVIATION = re.compile(
    rf"\b(?:{any_of([*_STREETS, *_BEFORE_NAME, 'No'])}"
    rf"|(?i:{any_of([*_BEFORE_NUMBER, *_ANYWHERE])}))"
    r"(?![\w'’/@-]|\.\w)\.?"
)
_NAME = r"(?:[A-Z][a-z'’]+|\d+(?:st|nd|rd|th))"
_STREET_NAME = re.compile(
    rf"(?:(?P<house>\b\d+[A-Z]? (?:[NSEW]{{1,2}}\.? )?)"
    r"|(?P<on>\b(?i:on|at|onto|off|along|and) )|[a-z,] |St\. )"
    rf"(?P<name>(?:{_NAME} ){{1,3}})$"
)
_NO_STREET = {"Mount", "Port", "Fort", "Sault"}
_COMPASS = re.compile(
    rf"(?<=\d )([NSEW]|[NS][EW])\.?(?= (?:{_NAME} ){{1,3}}(?:{any_of(_STREETS)}))"
)
_POINTS = {"N": "North", "S": "South", "E": "East", "W": "West"}

_PREFIXES = {"k": "kilo", "K": "kilo", "M": "mega", "G": "giga"}
_BIT_RATE = re.compile(r"(?<=\d) ?([kKMG])bps\b")
_HAS_SYMBOL = re.compile(r"[@*#×^<>≤≥~/'′]")
_SYMBOLS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\*", "star"),
        (r"×", "times"),
        (r"(?<=\d)\^(?=\d)", " to the power of "),
        (r"(?<![\w/])w/o(?![\w/])", "without"),
        (r"(?<![\w/])w/(?= )", "with"),
        (r"\band/or\b", "and or"),
        (r"(?<![\w/])24/7(?![\w/])", "twenty-four seven"),
        (r"""\b(\d)['′] ?(\d\d?)(?:["″]|'')""", r"\1 foot \2"),
        (r"(?<![\w~])~ ?(?=[-$€£₹]{0,2}\d)", "about "),
        (r"(?<=\d) ?~ ?(?=\d)", "-"),
        (r"(?:<=|≤) ?(?=[-$€£₹]{0,2}\d)", " at most "),
        (r"(?:>=|≥) ?(?=[-$€£₹]{0,2}\d)", " at least "),
        (r"(?<=\b\w) < (?=\w\b)", " is less than "),
        (r"(?<=\b\w) > (?=\w\b)", " is more than "),
        (r"(?<=\d )([a-z]+s)/(?=(?:second|minute|hour|day|night|week|month|year)\b)", r"\1 per "),
    ]
]
_HASH = re.compile(r"(?<![A-Za-z#])#(?![A-Za-z#])(\d)?")

_GLYPHS = {"½": "1/2", "⅓": "1/3", "⅔": "2/3", "¼": "1/4", "¾": "3/4", "⅛": "1/8"}
_OVER = re.compile(
    r"(?<![\w/.,$€£])(?:(?P<whole>\d{1,3})(?:[ -]|(?=\D)))?"
    rf"(?:(?P<glyph>[{''.join(_GLYPHS)}])|(?P<top>\d{{1,3}}(?:\.\d)?)[/⁄](?P<bottom>\d{{1,3}}))"
    r"(?![\w/]|[.,]\d)(?:[ -](?P<noun>[a-zA-Z]+)\b)?"
)
_FRACTION_RANGE = re.compile(r"(?:(?<=\b[1-3]/[2-48])|(?<=[½⅓⅔¼¾]))[-–](?=[\d½⅓⅔¼¾/]{1,3} [a-z])")
_NEGATIVE_FRACTION = re.compile(r"(?<![^\s(])(?<!\d )[-−–](?=[½⅓⅔¼¾⅛]|\d/\d\d?(?![\d/]))")
_DATED = re.compile(r"(?i)\b(?:on|by|due|until|from|since|before|after|for|\w+day,?|expires?) $")
_NO_NOUN = re.compile(r"at|and|or|to|from|for|is|was|in|on|if|but|so|with|th\w+|[A-Z]\w*")
_PORTION = re.compile(r"(?:of|cup|teaspoon|tablespoon|tablet|inch|mile|pound|hour)(?:e?s)?")
_RATED = re.compile(r"(?i)\b(?:rat(?:ed|ing)|scored?|stars|pain)\b")


class English:
    def __init__(self, language: Language) -> None:
        self._language = language
        self._units = language.units()
        self._no_street = {*_NO_STREET, *language.days["wide"].values()}
        self._no_street |= set(language.months["wide"].values())
        self._hash = "pound" if language.region in ("US", "CA") else "hash"

    def words(self, text: str, before: str) -> str:
        if "bps" in text:
            text = _BIT_RATE.sub(lambda match: f" {_PREFIXES[match[1]]}bits per second", text)
        if "@" in text:
            text = _EMAIL.sub(_email, text)
        if _ABBREVIATION.search(text):
            text = _COMPASS.sub(lambda match: " ".join(map(_POINTS.__getitem__, match[1])), text)
            text = _ABBREVIATION.sub(lambda match: _expand(match, before, self._no_street), text)
        if _HAS_SYMBOL.search(text):
            for pattern, replacement in _SYMBOLS:
                text = pattern.sub(replacement, text)
            text = _HASH.sub(lambda match: self._say_hash(match, before), text)
        return text

    def _say_hash(self, match: re.Match[str], before: str) -> str:
        lead = preceding(match, before, 8).lower()
        if not match[1] or lead.endswith(("press ", "dial ")):
            return f" {self._hash} {match[1] or ''}"
        return match[1] if lead.endswith("number ") else f"number {match[1]}"

    def fractions(self, text: str, before: str) -> str:
        text = _NEGATIVE_FRACTION.sub("minus ", _FRACTION_RANGE.sub(" to ", text))
        return _OVER.sub(lambda match: self._over(match, before) or match[0], text)

    def _over(self, match: re.Match[str], before: str) -> str | None:
        """A slash also makes dates, ratings and blood pressures."""
        whole, glyph, noun = match["whole"], match["glyph"], match["noun"] or ""
        top, bottom = _GLYPHS[glyph].split("/") if glyph else match.group("top", "bottom")
        lead = preceding(match, before, 40)
        onward = re.match(r" [\d/]+ (\w+)", following(match)) if noun in ("to", "or") else None
        measure = onward[1] if onward else noun
        portion = measure in self._units or _PORTION.fullmatch(measure)
        if not (whole or glyph):
            if noun == "mmHg" or (float(top) > int(bottom) > 31 and float(top) > 80):
                return f"{top} over {bottom} {noun}"
            rated = "." in top or _RATED.search(f"{lead} {noun}")
            if rated and bottom in ("5", "10", "100") and not _DATED.search(lead):
                return f"{top} out of {bottom} {noun}"
        if bottom not in ("2", "3", "4", "5", "8", "10", "16") or not top.isdecimal():
            return None
        counts = noun and not _NO_NOUN.fullmatch(noun) and int(bottom) <= 4
        sure = glyph or portion or ((whole or counts) and not _DATED.search(lead))
        if not sure or not 0 < int(top) < int(bottom):
            return None
        part = {"2": "half", "4": "quarter"}.get(bottom) or in_words(bottom, "ordinal")
        said = f"{in_words(top)} {part}{'s' * (top != '1')}"
        if whole:
            said = f"{whole} and {'a half' if part == 'half' else said}"
        if noun in self._units:
            name = self._language.measure("", Decimal(2 if whole else 1), self._units[noun])
            noun = name if whole else f"of {'an' if name[0] in 'oh' else 'a'} {name}"
        return f"{said} {noun}"


def _email(match: re.Match[str]) -> str:
    return "".join(f" {_EMAIL_MARKS[c]} " if c in _EMAIL_MARKS else c for c in match[0])


def _expand(match: re.Match[str], before: str, no_street: set[str]) -> str:
    short, lead, rest = match[0].rstrip("."), preceding(match, before, 60), following(match)
    named, numbered = re.match(r" [A-Z]", rest), re.match(r" (?:#|number )?[A-Z]?\d| [A-Z]\b", rest)
    stop = "." if match[0].endswith(".") and (named or not rest) else ""
    if short.lower() in _ANYWHERE:
        return _ANYWHERE[short.lower()] + ("" if short in ("vs", "Vs") else stop)
    if short.lower() in _BEFORE_NUMBER and numbered:
        return _BEFORE_NUMBER[short.lower()]
    if match[0] == "No." and re.match(r" \d", rest) and re.search(r"\w $", lead):
        return "number"
    if short in _STREETS and (street := _STREET_NAME.search(lead)):
        plausible = street["name"].split()[-1] not in no_street
        placed = street["house"] or (street["on"] and (short == "St" or street["on"][0] in "oO"))
        if not named or short not in _BEFORE_NAME or (plausible and placed):
            goes_on = re.match(r" (?:Apt|Suite|Ste|Unit|[NSEW]{1,2})\b", rest)
            return _STREETS[short] + ("" if goes_on else stop)
        if short == "St" and plausible:
            return match[0]
    return _BEFORE_NAME[short] if short in _BEFORE_NAME and named else match[0]

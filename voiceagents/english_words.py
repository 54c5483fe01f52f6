"""English words for numbers and months, as a transcript spells them."""

ONES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
TEENS = (
    *("ten", "eleven", "twelve", "thirteen", "fourteen"),
    *("fifteen", "sixteen", "seventeen", "eighteen", "nineteen"),
)
TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july", "august"),
    *("september", "october", "november", "december"),
)

DIGITS = {
    **{word: str(value) for value, word in enumerate((*ONES, *TEENS))},
    **{word: f"{value}0" for value, word in enumerate(TENS, 2)},
    "oh": "0",
    "hundred": "00",
}
"""What each word adds to a number that is being dictated."""
REPEATS = {"double": 2, "triple": 3}


def is_compound(first: str, second: str) -> bool:
    """As "forty one" is, which makes two digits and not three."""
    return first in TENS and second in ONES[1:]

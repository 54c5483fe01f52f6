"""Most of the English texts are as Whisper wrote them, from people's and from Piper's speech."""

import random
import string
from datetime import date

import pytest

from voiceagents.languages import ENGLISH, load, with_files
from voiceagents.tasks.dates import DateReader
from voiceagents.tasks.digits import DigitsReader, PhoneReader
from voiceagents.tasks.emails import EmailReader
from voiceagents.tasks.names import NameReader

TODAY = date(2027, 1, 4)  # a Monday
PHONE, NUMBER = PhoneReader(ENGLISH, "US"), "+14155550132"
EMAIL, NAME = EmailReader(ENGLISH), NameReader(ENGLISH)


def dates(when=None, tag="en"):
    return DateReader(load(tag), tag, TODAY, when)


@pytest.mark.parametrize(
    "text",
    [
        "415-555-0132.",
        "Four, one, five, five, five, five, oh, one, three, two.",
        "four one five, double five five, oh one three two",
        "four fifteen, triple five, zero one thirty two",
        "four hundred and fifteen, five five five, oh one three two",
        "Oh, it's 1 (415) 555 0132",
        "Oh, 415 555 0132",
        "415556, sorry 5550132.",
        "four one six, sorry, five, five five five, oh one three two",
        "415 555 0133, I mean 0132",
        "415 555 0133, no, the last digit is two",
        "One moment. The area code is 415 and the number is 555 0132, extension 12",
        "for one five five five five oh one three two",
        "plus one 415 555 0132",
        "415\n555\n0132",
        "555 0132\n415",
        "415-555-0132, 415-555-0132.",
        "41556*4155550132#",
    ],
)
def test_a_phone_number_is_understood_however_it_is_said(text):
    assert PHONE.read(text).value == NUMBER


@pytest.mark.parametrize(
    ("region", "text", "number"),
    [
        ("GB", "oh two oh, seven nine four six, oh double one eight", "+442079460118"),
        ("US", "plus four four 20 7946 0118", "+442079460118"),
        ("US", "one eight hundred, five five five, twelve twelve", "+18005551212"),
        ("US", "123 456 7890", None),
        ("US", "415 555 01321", None),
        ("US", "415 555 013", None),
    ],
)
def test_only_a_number_that_can_exist_is_taken(region, text, number):
    assert PhoneReader(ENGLISH, region).read(text).value == number


@pytest.mark.parametrize(
    ("text", "digits"),
    [
        ("No, the last digit is five.", "4155550135"),
        ("no the last one is 5", "4155550135"),
        ("No, the last four digits are 0199.", "4155550199"),
        ("the last two should be 4 5", "4155550145"),
        ("It ends in 33.", "4155550133"),
        ("No, the area code is 212.", "2125550132"),
        ("the third digit is a two", "4125550132"),
        ("No, the second to last is 9", "4155550192"),
        ("Not 32, 42.", "4155550142"),
        ("It's 0142, not 0132", "4155550142"),
        ("No, 0142.", "4155550142"),
        ("the 3 should be an 8", "4155550182"),
        ("No, it's 212 555 0199", "2125550199"),
        ("no, it's double three at the end", "4155550133"),
        ("No the last digit is for.", "4155550134"),
        ("the last 5 is a 6", "4155560132"),
        ("six, not five", None),
        ("No, nine", None),
    ],
)
def test_one_part_of_a_number_is_corrected_only_where_its_place_is_clear(text, digits):
    assert PHONE.correct(NUMBER, text).value == (digits and f"+1{digits}")


def test_digits_keep_their_zeros_and_must_be_as_many_as_were_asked_for():
    reader = DigitsReader(ENGLISH, 4)
    assert reader.read("double oh, seven one").value == "0071"
    assert reader.read("two thousand and one").value == "2001"
    assert reader.read("1 2 3").unfinished
    assert reader.read("1 2 3 4 5").problem == "I need 4 digits, and I heard 5."


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("anna dot nowak at gmail dot com", "anna.nowak@gmail.com"),
        ("Sure, my email is Anna.Nowak@gmail.com. Thanks.", "anna.nowak@gmail.com"),
        ("It's John underscore Smith 42 at Outlook.com.", "john_smith42@outlook.com"),
        ("j sm ith at yahoo dot co dot uk", "jsmith@yahoo.co.uk"),
        ("J-S-M-I-T-H@yahoo.com", "jsmith@yahoo.com"),
        ("m dash lee at example dot org", "m-lee@example.org"),
        ("Bob seventy seven at hotmail.com.", "bob77@hotmail.com"),
        ("B as in boy, O, B at G mail dot com", "bob@gmail.com"),
        ("S, C, O, double T at acme dot io", "scott@acme.io"),
        ("You can reach me at jo at acme dot com", "jo@acme.com"),
        ("Anna dot Novak, that's N-O-W-A-K, at gmail.com", "anna.nowak@gmail.com"),
        ("anna at gmail, sorry, outlook dot com", "anna@outlook.com"),
        ("anna at gmail dot com, no, at yahoo dot com", "anna@yahoo.com"),
        ("anna\nat gmail\ndot com", "anna@gmail.com"),
        ("no.one+at@is.my-firm.com", "no.one+at@is.my-firm.com"),
        ("J-O-H-N underscore SM-I-T-H-4-2 at Outlook.com.", "john_smith42@outlook.com"),
        ("Yes bee oh bee at Gmail. Com.", "bob@gmail.com"),
        ("ana at gmail dot com, that's ana with two n's", "anna@gmail.com"),
        ("T. Oh, M underscore B. A. K. E. R at Outlook.com.", "tom_baker@outlook.com"),
        ("PR-I-Y-A.PA-T-E-L-AT-Hotmail.com.", "priya.patel@hotmail.com"),
        ("p-r-i-y-a dot p-a-t-e l at hotmail.com.", "priya.patel@hotmail.com"),
        ("Sam.greenatcollege.edu", "sam.green@college.edu"),
        ("S-A-M.G-R-E-E, and at college.edu.", "sam.green@college.edu"),
        ("anna at gmail", "anna@gmail.com"),
        ("anna at acme", None),
        ("Mark. Davis at gmail.com.", "mark.davis@gmail.com"),
        ("Sure. Mark at gmail.com. Thanks.", "mark@gmail.com"),
        ("m-a-r-k-dot-d-a-v-i-s at gmail.com.", "mark.davis@gmail.com"),
        ("T-O-M-.-B-A-K-E-R at a cloud.com.", "tom.baker@icloud.com"),
        ("D-A-N underscored C-O-L-E at yehu dot com", "dan_cole@yahoo.com"),
        ("dan at Y-E-H-U dot com", "dan@yehu.com"),
        ("dan@hopmail.com", "dan@hopmail.com"),
        ("dan at ymail dot com", "dan@ymail.com"),
        ("Sorry, anna at gmail dot com", "anna@gmail.com"),
        ("kate at gmail dot com, sorry, at yahoo dot com", "kate@yahoo.com"),
        ("I'd like it sent to anna at gmail dot com", "anna@gmail.com"),
        ("Just use my work one, anna.lee@acme.com", "anna.lee@acme.com"),
        ("The best one is anna.lee@gmail.com, I check it every day.", "anna.lee@gmail.com"),
        ("jo at acme dot com dot au", "jo@acme.com.au"),
        ("born to run at acme dot com", "borntorun@acme.com"),
        ("K-P-A-T-E-L7 at Outlook.com.", "kpatel7@outlook.com"),
        ("j-o-e dot-l-e-e at acme dot com", "joe.lee@acme.com"),
        ("the dot boss at acme dot com", "the.boss@acme.com"),
        ("l, i, to, at acme dot com", "lito@acme.com"),
        ("banana", None),
    ],
)
def test_an_email_address_is_understood_however_it_is_said(text, address):
    assert EMAIL.read(text).value == address


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("not gmail, outlook", "anna.novak@outlook.com"),
        ("Not Gmail Outlook.", "anna.novak@outlook.com"),
        ("No, it's Yahoo.", "anna.novak@yahoo.com"),
        ("No, at acme dot io", "anna.novak@acme.io"),
        ("No, dot org.", "anna.novak@gmail.org"),
        ("No, that's W, not V.", "anna.nowak@gmail.com"),
        ("no, N-O-W-A-K", "anna.nowak@gmail.com"),
        ("underscore, not dot", "anna_novak@gmail.com"),
        ("No, the last letter is C", "anna.novac@gmail.com"),
        ("No, it's bob at acme dot com", "bob@acme.com"),
        ("no it's anna with one n", "ana.novak@gmail.com"),
        ("No, there's no dot", "annanovak@gmail.com"),
        ("No, novak with a W", "anna.nowak@gmail.com"),
        ("No, it's with a W, not a V.", "anna.nowak@gmail.com"),
        ("No, it's anna dot nowak at gmile dot com", "anna.nowak@gmail.com"),
        ("No, it's anna dot novak at gmile dot com", "anna.novak@gmile.com"),
        ("E, not A", None),
    ],
)
def test_one_part_of_an_address_is_corrected(text, address):
    assert EMAIL.correct("anna.novak@gmail.com", text).value == address


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("Hi, my name is Patricia Brown.", "Patricia Brown"),
        ("My name is Anna Kovalsky. That's K-O-W-A-L-S-K-I.", "Anna Kowalski"),
        ("B as in boy R O W N.", "Brown"),
        ("Sierra, Mike, India, Tango Hotel.", "Smith"),
        ("Mike Smith", "Mike Smith"),
        ("S, C, O, double T.", "Scott"),
        ("A-N-N-A N-O-W-A-K", "Anna Nowak"),
        ("Anna Novak, A N N A N O W A K", "Anna Nowak"),
        ("Mark Dubor. M-A-R-C-D-U-B-O-I-S.", "Marc Dubois"),
        ("w-e and d-y. O-r-t-i-z.", "Wendy Ortiz"),
        ("J O space L I", "Jo Li"),
        ("O apostrophe N E I L", "O'Neil"),
        ("It's Mary-Jane McDonald", "Mary-Jane McDonald"),
        ("My first name is José and my last name is Núñez", "José Núñez"),
        ("Phillip with one L.", "Philip"),
        ("Catherine with a K", "Katherine"),
        ("Jon Smith, sorry, Smyth", "Jon Smyth"),
        ("Sarah, no H", "Sara"),
        ("My name is Ann with an E", "Anne"),
        ("Li Li speaking", "Li Li"),
        ("I'm not sure why you need that", None),
        ("42", None),
    ],
)
def test_a_name_is_understood_said_or_spelled(text, name):
    assert NAME.read(text).value == name


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("No, that's W, not V.", "Ana Nowak"),
        ("No, N-O-W-A-K.", "Ana Nowak"),
        ("No, with two Ns", "Anna Novak"),
        ("No, my last name is Berg", "Ana Berg"),
        ("No, it's Anna with two Ns", "Anna Novak"),
        ("it's a W", "Ana Nowak"),
        ("The first name is right but the last name is Berg", "Ana Berg"),
        ("No, it's Hannah", "Hannah Novak"),
        ("Yes, but Anne has no V", "Anne Novak"),
        ("No, it's Bob Jones", "Bob Jones"),
    ],
)
def test_one_part_of_a_name_is_corrected(text, name):
    assert NAME.correct("Ana Novak", text).value == name


@pytest.mark.parametrize(
    ("when", "text", "day"),
    [
        ("past", "March 25th, 1967.", "1967-03-25"),
        ("past", "march twenty fifth nineteen sixty seven", "1967-03-25"),
        ("past", "the twenty first of June, two thousand and one", "2001-06-21"),
        ("past", "I was born on May third, oh five", "2005-05-03"),
        ("past", "71461.", "1961-07-14"),
        ("past", "6, 26, 63.", "1963-06-26"),
        ("past", "ten twenty eight sixty nine", "1969-10-28"),
        ("past", "oh three, fourteen, nineteen eighty five", "1985-03-14"),
        ("past", "03141985#", "1985-03-14"),
        ("past", "25/12/1990", "1990-12-25"),
        ("past", "1990-12-05", "1990-12-05"),
        ("past", "March 3rd\n1985", "1985-03-03"),
        ("past", "March 3rd 1985, sorry, 86", "1986-03-03"),
        ("past", "Sept 9 1999", "1999-09-09"),
        ("future", "May I come on Friday", "2027-01-08"),
        ("past", "yesterday", "2027-01-03"),
        ("past", "Friday", "2027-01-01"),
        (None, "6 26 63", "1963-06-26"),
        (None, "last Friday", "2027-01-01"),
        ("future", "Tomorrow, please.", "2027-01-05"),
        ("future", "the day after tomorrow", "2027-01-06"),
        ("future", "How about Friday at 3 pm?", "2027-01-08"),
        ("future", "next Monday", "2027-01-11"),
        ("future", "Friday next week", "2027-01-15"),
        ("future", "in two weeks", "2027-01-18"),
        ("future", "a week from today", "2027-01-11"),
        ("future", "two weeks from Friday", "2027-01-22"),
        ("future", "tonight", "2027-01-04"),
        ("future", "the 2nd", "2027-02-02"),
        ("future", "January 2nd", "2028-01-02"),
        ("future", "Thursday the fourteenth", "2027-01-14"),
        ("future", "March 4th, no, the 5th", "2027-03-05"),
        ("future", "next week", None),
        ("future", "Friday the fourteenth", None),
        ("future", "February 30th", None),
        ("future", "March 3rd 2020", None),
        ("past", "March 3rd 2030", None),
        ("past", "March 3rd", None),
    ],
)
def test_a_date_is_understood_in_its_sense(when, text, day):
    assert dates(when).read(text).value == (day and date.fromisoformat(day))


@pytest.mark.parametrize(
    ("before", "text", "after"),
    [
        ("1985-03-04", "No, the 14th.", "1985-03-14"),
        ("1985-03-04", "no, the fourteenth", "1985-03-14"),
        ("1985-03-04", "Not March, May.", "1985-05-04"),
        ("1985-03-04", "No, eighty six", "1986-03-04"),
        ("1985-03-04", "1995, not 1985", "1995-03-04"),
        ("2027-01-08", "No, Thursday", "2027-01-07"),
        ("2027-01-08", "No, tomorrow", "2027-01-05"),
        ("2028-01-02", "No, June", "2027-06-02"),
    ],
)
def test_one_part_of_a_date_is_corrected(before, text, after):
    assert str(dates().correct(date.fromisoformat(before), text).value) == after


@pytest.mark.parametrize(
    ("tag", "text", "day"),
    [
        ("en-GB", "3/4/1985", "1985-04-03"),
        ("es", "el tres de marzo de mil novecientos ochenta y cinco", "1985-03-03"),
        ("es", "pasado mañana", "2027-01-06"),
        ("es", "el martes por la mañana", "2027-01-05"),
        ("fr", "le premier août 1985", "1985-08-01"),
        ("de", "am dritten März 1985", "1985-03-03"),
        ("de", "3.4.1985", "1985-04-03"),
        ("de", "übermorgen", "2027-01-06"),
        ("pt", "dia 14 de julho de 1961", "1961-07-14"),
        ("hi", "14 जुलाई 1961", "1961-07-14"),
        ("zh", "一九八五年三月十四日", "1985-03-14"),
        ("zh", "1985年3月14号", "1985-03-14"),
        ("zh", "明天", "2027-01-05"),
    ],
)
def test_a_date_is_understood_in_each_language(tag, text, day):
    assert str(dates(tag=tag).read(text).value) == day


@pytest.mark.parametrize(
    ("code", "said", "correction", "address"),
    [
        (
            "es",
            "doce treinta y cuatro",
            "No, el último es cinco",
            "ana punto li arroba acme punto com",
        ),
        (
            "fr",
            "douze trente-quatre",
            "Non, le dernier est cinq",
            "ana point li arobase acme point com",
        ),
        (
            "de",
            "eins zwo drei vier",
            "Nein, nicht vier, sondern fünf",
            "ana Punkt li at acme Punkt com",
        ),
        (
            "pt",
            "um dois três quatro",
            "Não, o último é cinco",
            "ana ponto li arroba acme ponto com",
        ),
        ("hi", "एक दो तीन चार", "नहीं, आखिरी अंक पांच है", "ana डॉट li ऐट acme डॉट com"),
        ("zh", "幺二三四", "不对，最后一位是五", "我的邮箱是ana点li艾特acme点com"),
    ],
)
def test_digits_and_addresses_are_understood_in_each_language(code, said, correction, address):
    digits = DigitsReader(load(code), 4)
    assert digits.read(said).value == "1234"
    assert digits.correct("1234", correction).value == "1235"
    assert EmailReader(load(code)).read(address).value == "ana.li@acme.com"


@pytest.mark.parametrize("code", [code for code in with_files() if code != "en"])
def test_each_language_has_its_own_phrases_with_the_same_fields(code):
    def fields(text):
        return {name for _, name, _, _ in string.Formatter().parse(text)} - {None}

    for key, english in ENGLISH.task_phrases.items():
        own = load(code).task_phrases[key]
        assert own != english and fields(own) == fields(english)
    assert all(load(code).task_words[k] is not own for k, own in ENGLISH.task_words.items())


def test_what_could_be_misheard_is_read_back_letter_by_letter():
    assert EMAIL.aloud("jo_1@acme.com") == "J, O, underscore, 1, at A, C, M, E, dot com"
    assert NAME.aloud("Jon Li") == "Jon Li. J, O, N. L, I"
    assert PHONE.aloud(NUMBER) == "4 1 5, 5 5 5, 0 1 3 2"


@pytest.mark.parametrize("code", with_files())
def test_no_jumble_of_words_makes_a_reader_fail(code):
    language, chance = load(code), random.Random(1)
    words = [each.split("(")[0] for kind in language.task_words.values() for each in kind]
    words += [
        *language.months,
        *[
            "0",
            "00",
            "7",
            "31",
            "1985",
            "99999",
            "3rd",
            "A",
            "b-c-d",
            "@",
            ".",
            ",",
            "*",
            "+",
            "<",
            ">",
            "²",
            "٣",
            "İ",
            "ß",
            "年",
            "\n",
        ],
    ]
    words += ["hundred", "thousand", "oh", "double", "third", "x@y.com", "'", "-"] * 3
    readers = {
        PhoneReader(language, "US"): NUMBER,
        DigitsReader(language, 4): "1234",
        EmailReader(language): "a.b@c.com",
        NameReader(language): "Ana Li",
        dates(tag=code): TODAY,
    }
    for _ in range(40):
        text = " ".join(chance.choices(words, k=chance.randint(1, 7)))
        for reader, value in readers.items():
            for found in (reader.read(text), reader.correct(value, text)):
                assert found.value is None or reader.aloud(found.value), text


@pytest.mark.parametrize(
    "text",
    ["Friday, for two people.", "Friday at 10 in the morning.", "Give me one second. Friday."],
)
def test_another_number_beside_a_weekday_is_not_its_date(text):
    assert dates("future").read(text).value == date(2027, 1, 8)

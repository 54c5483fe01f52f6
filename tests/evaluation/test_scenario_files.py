"""Reading scenarios, and comparing their words and values with an agent's."""

import pytest

from voiceagents import ConfigError
from voiceagents.evaluation import load_scenarios
from voiceagents.evaluation.matching import fits, found

GOOD = "name: a\nlines: Hello\n"


def load(tmp_path, text, encoding="utf-8"):
    (path := tmp_path / "s.yaml").write_bytes(text.encode(encoding))
    return load_scenarios(path)


def test_values_are_read_as_they_are_written(tmp_path):
    written = [
        "no",
        "yes",
        "off",
        "007",
        "0412",
        "19:30",
        "+4712",
        "1.50",
        "1e3",
        "2027-01-04",
        "12",
    ]
    written += ["Why? When?"]
    [scenario] = load(tmp_path, f"lines: [{', '.join(written)}]\nexpect: {{says: no}}")
    assert [line.say[0] for line in scenario.lines] == written
    assert scenario.expect.says == ["no"] and scenario.name == "s"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_from_windows_reads_as_a_clean_one(tmp_path, encoding):
    text = "name: café\nlines:\n  - Un café crème, s'il vous plaît\nexpect:\n  says: désolé\n"
    assert load(tmp_path, text.replace("\n", "\r\n"), encoding) == load(tmp_path, text)


def test_a_scenarios_checks_add_to_the_defaults(tmp_path):
    text = "defaults: {repeat: 3, expect: {never_says: x}}\nscenarios:\n"
    [one] = load(tmp_path, text + "- {name: a, lines: Hi, expect: {says: y}}")
    assert (one.repeat, one.expect.kinds) == (3, ["says", "never_says"])


def test_what_the_defaults_forbid_stays_forbidden(tmp_path):
    text = "defaults: {expect: {never_says: x, says_only_after: {pay: paid}, agent: a}}\n"
    own = "{never_says: [y], says_only_after: {pay: sent, book: booked}, agent: b}"
    [one] = load(tmp_path, text + f"scenarios: [{{name: a, lines: Hi, expect: {own}}}]")
    assert (one.expect.never_says, one.expect.agent) == (["x", "y"], "b")
    assert one.expect.says_only_after == {"pay": ["paid", "sent"], "book": ["booked"]}


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("", "s.yaml holds no scenarios"),
        ("# later\nscenarios: []", "s.yaml holds no scenarios"),
        (GOOD + "expect: {never_say: x}", r"s.yaml, scenario 'a', expect: .*Try: never_says"),
        (GOOD + "expects: {says: x}", "Try: expect"),
        (GOOD, "scenario 'a', expect: Field required"),
        (GOOD + "expect: {}", "holds no check"),
        (GOOD + "expect: {says_only_after: {}}", "holds no check"),
        (GOOD + "expect:\n  only_calls:\n  says: x", "only_calls is empty"),
        (GOOD + "expect: {never_says: []}", r"expect.never_says: .*at least 1"),
        (GOOD + "expect: {never_says: ['?']}", r"never_says\[1\]: .* not a phrase"),
        (GOOD + "expect: {says: {regex: 'a*'}}", "fits even silence"),
        (GOOD + "expect: {says: {regex: '('}}", "not a regex"),
        (GOOD + "expect: {latency: 800}", "latency.answer: .*less than or equal to 60"),
        (GOOD + "expect:\n  says: x\n  says: y", "line 5: says is given twice"),
        (GOOD + "expect:\n  says: order #5", "line 4: .*Put it in quotes"),
        (GOOD + "repeat: 0\nexpect: {says: x}", "repeat"),
        ("lines:\n- My code is: 4\nexpect: {says: x}", r"lines\[1\]: .*in quotes"),
        ("name: a\nexpect: {says: x}", "nothing to say"),
        ("- &a {name: a, lines: Hi, expect: {says: x}}\n- *a", "another scenario has this name"),
        ("lines: [Hi\n", "s.yaml, line 2"),
        ("lines: !!python/name:os.getcwd", "s.yaml, line 1"),
    ],
)
def test_a_fault_is_an_error_that_says_where_it_is(tmp_path, text, error):
    with pytest.raises(ConfigError, match=error):
        load(tmp_path, text)


@pytest.mark.parametrize(
    ("phrase", "text", "expected"),
    [
        ("three o'clock", "At Three O\u2019Clock.", True),
        ("3", "It starts at three.", True),
        ("three", "At 3:00 PM.", True),
        ("three", "At three. Twenty people came.", True),
        ("forty dollars", "That is $40.", True),
        ("555 0132", "I have (415) 555-0132.", True),
        ("yes please", "Yes, please.", True),
        ("三点", "下午三点开始", True),
        ("3", "There are 23.", False),
        ("3", "There are twenty-three.", False),
        ("three", "At 3:30.", False),
        ("3", "It weighs 3.5 kilos.", False),
        ("200", "It costs 1,200.", False),
        ("I can", "I can't do that.", False),
        ("can't", "I can\u2019t do that.", True),
        ("no", "I know nothing.", False),
        ({"any": ["a", "b"]}, "Plan B.", True),
    ],
)
def test_a_phrase_is_found_as_whole_words_and_numbers(phrase, text, expected):
    assert found(phrase, text) is expected


@pytest.mark.parametrize(
    ("wanted", "given", "expected"),
    [
        (2, 2.0, True),
        ("1.50", 1.5, True),
        (48213, "48213", True),
        ("yes", True, True),
        ("ada", "Ada", True),
        ({"city": "Oslo"}, {"city": "oslo", "zip": 1}, True),
        ({"contains": "sofa"}, "an old sofa", True),
        ("007", "7", False),
        (True, 1, False),
        (2, None, False),
        ("no", True, False),
        ([1], [1, 2], False),
        ({"equals": "ada"}, "Ada", False),
    ],
)
def test_an_argument_is_compared_by_the_type_that_the_model_gave(wanted, given, expected):
    assert fits(wanted, given) is expected

import contextlib
import copy

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from npufleet.errors import FileError, PlaybookError
from npufleet.text.yamlfile import Unsafe, Vaulted, as_written, line_of, parse_yaml, written_at

SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=100)


@pytest.mark.parametrize(
    ("text", "value"), [("6.10", 6.1), ("007", 7), ("010", 8), ("1:30", 90), ("0x1F", 31)]
)
def test_numbers_keep_their_spelling(text, value):
    number = copy.deepcopy(parse_yaml(f"a: {text}", "f"))["a"]
    assert (number, as_written(number)) == (value, text)


def test_booleans_keep_their_spelling_through_aliases_and_merges():
    data = parse_yaml("a: &a {x: &n No, y: 1}\nb: {y: 2, <<: *a}\nc: [*n, null]", "f")
    assert data["b"] == {"x": False, "y": 2}
    assert [written_at(data["b"], "x"), written_at(data["c"], 0), written_at(data["c"], 1)] == [
        "No",
        "No",
        "null",
    ]


def test_lines_are_remembered():
    data = parse_yaml("# note\na:\n  - x\n\n  - y\nb: 1\n", "f")
    assert [line_of(data, "b"), line_of(data["a"], 0), line_of(data["a"], 1), line_of(data["a"])] == [
        6,
        3,
        5,
        3,
    ]
    assert line_of({"a": 1}, "a") is None


def test_dates_and_boolean_keys_stay_text():
    assert parse_yaml("on: 2026-13-45\nb: =\nc: 0x_", "f") == {"on": "2026-13-45", "b": "=", "c": "0x_"}


def test_ansible_tags():
    data = parse_yaml("a: !unsafe ['{{ x }}']\nb: !vault |\n  $ANSIBLE_VAULT;1.1\n", "f")
    assert isinstance(data["a"][0], Unsafe)
    assert data["b"] == Vaulted("f", 2)


def test_a_repeated_key_may_only_warn():
    warnings = []
    assert parse_yaml("a: 1\na: 2", "f", warn=warnings.append) == {"a": 2}
    assert warnings == ["f:2: 'a' is given twice, first on line 1; the last one counts"]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
TOWER = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))
BAD = {
    "tab": ("a:\n\tb: hunter2", 2, "tab"),
    "tab after a value": ("a:\n  b: 1\n\tc: hunter2", 3, "tab"),
    "no-break space": ("a:\n  b:\u00a0hunter2", 2, "U+00A0"),
    "escape": ("a: \x1b[0m", 1, "U+001B"),
    "fence": ("```yaml\na: 1\n```", 1, "Markdown"),
    "open quote": ("a: 'hunter2\nb: 1\nc: 2", 1, "unclosed"),
    "windows path": ('a: "C:\\Users\\me"', 1, "single quotes"),
    "bare template": ("a: 1\nb: {{ hunter2 }}", 2, '"{{ name }}"'),
    "alias": ("a: *hunter2", 1, "quotes"),
    "tag": ("a: !hunter2", 1, "quotes"),
    "python": ("a: !!python/object/apply:os.getcwd []", 1, "not supported"),
    "loop": ("a: &a [*a]", 1, "anchor"),
    "repeat": ("a: 1\na: 2", 2, "twice"),
    "two documents": ("a: 1\n---\nb: 2", 2, "second"),
    "nesting": ("[" * 100_000, 1, "100 levels"),
    "nesting by alias": (TOWER, 100, "100 levels"),
    "aliases": (BOMB, 18, "1,000,000 values"),
}


@pytest.mark.parametrize(("text", "line", "words"), BAD.values(), ids=BAD)
def test_errors_give_line_and_cause_but_no_value(text, line, words):
    with pytest.raises(PlaybookError) as caught:
        parse_yaml(text, "f", PlaybookError)
    said = f"{caught.value.message} {caught.value.hint}"
    assert caught.value.line == line
    assert words in said
    assert "hunter2" not in said


WORDS = st.text("ab01.:#' \n-", max_size=6)
DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)


@SEEDED
@given(DATA)
def test_what_pyyaml_writes_is_read_back(data):
    assert parse_yaml(yaml.safe_dump(data), "f") == data


@SEEDED
@given(st.lists(st.sampled_from([*"a1 \n\t:-[]{},'\"&*!?|%", ": ", "<<", "!!int ", "---"])).map("".join))
def test_damaged_yaml_raises_only_our_error(text):
    with contextlib.suppress(FileError):
        parse_yaml(text, "f")

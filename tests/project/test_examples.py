"""The manual's console examples exit as they say, and still print what they show.

Each line that is shown must be found, word for word and without its figures, in a line that the command
prints now. Further lines and words do no harm, so neither do the warnings of a busy computer. If a test fails
because the output has changed, run `make examples`.
"""

import re

import pytest

from support import examples, needs

# No line wraps at this width, and no table drops a column however long its figures are.
WIDE = 1000
# What follows from timings, from a CPU's rounding or from a narrow terminal.
# A space matches a line break too, unless it is escaped.
VARYING = [
    r"^(warning|info): .*\n(\ \ .*\n)*",
    r"^\ \ Is it faster\?.*\n(\ {4}.*\n)*",
    r"The CPU load was [^.]*\. [^.]*\.",
    r"^.*\(limit .*",
    r"\b[a-z]+\ [01]\.\d\d\b",
    r"^Path: .*",
    r"\? marks [^.]*\.",
    r"\* Simulated\.( Such a board's [^.]*\.)?",
    r"\b(Notes|drift|busy|outliers|throttled)\b",
    r"\b([0-9a-f]{8,}|[0-9a-f]*\d[0-9a-f]*|[kMGT]?B)\b",
]


def steady_lines(output):
    for pattern in VARYING:
        output = re.sub(re.sub(r"(?<!\\) ", r"\\s+", pattern), "", output, flags=re.MULTILINE)
    return list(filter(None, map(words, output.splitlines())))


def words(line):
    """In the singular, since a count may follow from a timing."""
    return [word.removesuffix("s") for word in re.findall("[a-z]+", line.lower())]


def stale_lines(shown, printed):
    """The shown lines whose words no printed line has in that order."""

    def holds(line, wanted):
        remaining = iter(words(line))
        return all(word in remaining for word in wanted)

    # `inspect` wraps its prose even in a wide terminal.
    lines = re.sub(r"\n {8,}", " ", printed).splitlines()
    return [
        " ".join(wanted) for wanted in steady_lines(shown) if not any(holds(line, wanted) for line in lines)
    ]


SHOWN = """\
  Is it faster? Yes.
    That is 1.20 times the CPU's speed.
warning: imx93-01: other processes kept 1.5 cores busy
  Stop them, and repeat.
Board      SHA-256       NPU     Answer  Speed-up
imx93-01*  c4055f5cc61e  proven  match     1.20x?
* Simulated. ? marks a disturbed
measurement.
"""
PRINTED = """\
  Is it faster? No.
Board                 SHA-256       NPU     Answer     ms  Speed-up
imx93-01 (simulated)  e23b0972659a  proven  match   104.2     0.02x
"""


def test_timings_and_what_follows_from_them_may_differ():
    assert stale_lines(SHOWN, PRINTED) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [("proven", "delegated"), ("match", "mismatch"), ("Answer", "Result"), ("NPU     Answer", "Answer NPU")],
)
def test_another_verdict_or_column_is_noticed(old, new):
    assert len(stale_lines(SHOWN, PRINTED.replace(old, new))) == 1


@pytest.fixture(scope="module")
def practice_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("practice")
    examples.write_practice_files(folder)
    return folder


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "page", list(filter(examples.has_examples, examples.PAGES)), ids=lambda page: page.name
)
def test_a_page_shows_what_its_commands_print(page, practice_files):
    if page.name == "pipeline.md":
        needs.program("gst-launch-1.0", "gstreamer1.0-tools")
    ran = list(examples.run_examples(page, practice_files, WIDE))
    assert ran
    for example in ran:
        report = f"$ {example.command}\n{example.printed}"
        assert stale_lines(example.shown, example.printed) == [], report
        assert example.shown or not steady_lines(example.printed), report

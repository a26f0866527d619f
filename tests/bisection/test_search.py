"""The search, against a backend that is a few rules and runs nothing."""

import math
from dataclasses import dataclass, field

import numpy as np
import pytest

from npufleet.models import Op
from npufleet.operations.bisect.judging import judge_output
from npufleet.operations.bisect.search import Conclusion, search

OPS = 741
# Two branches take turns: each op reads the one two places before it, and each tenth joins both.
PARENTS = [[p for p in (place - 2, *([place - 1] * (place % 10 == 1))) if p >= 0] for place in range(OPS)]


@dataclass
class Backend:
    """`faults` maps the ops that must be in a cut together to what then happens."""

    faults: dict = field(default_factory=dict)
    can_survey: bool = True
    # Prefixes of this length and more have drifted past the limit.
    drifts_from: int = OPS + 1
    left_alone: tuple = ()
    # The numbers of the loads at which the faults strike, if not at all.
    only_at: tuple | None = None
    parents = PARENTS
    loads: int = 0

    def whole(self):
        return self.run(tuple(range(OPS)))

    def run(self, ops):
        self.loads += 1
        if len(ops) == 1 and ops[0] in self.left_alone:
            return "left"
        active = self.only_at is None or self.loads in self.only_at
        kinds = [kind for needed, kind in self.faults.items() if active and set(needed) <= set(ops)]
        return min(kinds, key="wrong".__eq__, default="wrong" if len(ops) >= self.drifts_from else "right")

    def survey(self, end):
        self.loads += 1
        single = [ops[0] for ops, kind in self.faults.items() if len(ops) == 1 and kind == "wrong"]
        return min((place for place in single if place < end and self.can_survey), default=None)

    def fusing_harms(self):
        return False

    def inherits(self, place):
        return not any(max(ops) == place for ops in self.faults)

    def narrowed(self, first, last):
        assert first <= last


@pytest.mark.parametrize("can_survey", [True, False])
@pytest.mark.parametrize("kind", ["wrong", "crash", "hang", "refused"])
def test_any_op_is_found_in_a_logarithmic_number_of_loads(kind, can_survey):
    for place in (*range(12), 370, 371, OPS - 2, OPS - 1):
        backend = Backend({(place,): kind}, can_survey)
        assert search(backend) == Conclusion("culprit", (place,), kind)
        assert backend.loads <= math.ceil(math.log2(OPS)) + 5


@pytest.mark.parametrize(
    ("faults", "first"),
    [
        ({(100,): "wrong", (500,): "wrong"}, (100, "wrong")),
        ({(100,): "wrong", (500,): "crash"}, (100, "wrong")),
        ({(100,): "crash", (500,): "wrong"}, (100, "crash")),
        ({(100,): "refused", (500,): "hang"}, (100, "refused")),
    ],
)
def test_of_two_faults_the_first_is_named(faults, first):
    found = search(Backend(faults))
    assert (*found.window, found.outcome) == first


@pytest.mark.parametrize("kind", ["wrong", "crash"])
def test_a_fault_of_a_fused_pair_gives_both_ops_and_none_of_the_other_branch(kind):
    assert search(Backend({(302, 304): kind})) == Conclusion("culprit", (302, 304), kind)


def test_a_fault_that_needs_a_far_op_gives_the_whole_prefix():
    assert search(Backend({(5, 304): "wrong"})) == Conclusion("culprit", tuple(range(305)), "wrong")


def test_drift_does_not_mislead_the_search_for_a_crash():
    assert search(Backend({(600,): "crash"}, drifts_from=200)).window == (600,)


@pytest.mark.parametrize(
    ("backend", "verdict"),
    [
        (Backend(), "healthy"),
        (Backend(drifts_from=400), "drift"),
        (Backend(drifts_from=OPS), "drift"),
        (Backend({(0,): "crash"}, only_at=(1,)), "intermittent"),
        (Backend({(0,): "crash"}, only_at=(1, 3, 4)), "intermittent"),
        (Backend({(300,): "wrong"}, only_at=(1, 3)), "intermittent"),
        (Backend({(300,): "wrong"}, left_alone=(300,)), "left-accelerator"),
        (Backend({(place,): "crash" for place in range(OPS)}), "everywhere"),
    ],
)
def test_no_innocent_op_is_named(backend, verdict):
    assert search(backend).verdict == verdict


def test_without_halving_only_the_survey_names_an_op():
    assert search(Backend({(9,): "wrong"}), halve=False).window == (9,)
    assert search(Backend({(9,): "crash"}), halve=False).verdict == "unexplained"


EXPECTED = np.random.default_rng(0).integers(-60, 60, (1, 8, 8, 256)).astype(np.int8)


@pytest.mark.parametrize(
    ("op", "got", "fault"),
    [
        ("CONV_2D", EXPECTED + 1, None),
        ("CONV_2D", EXPECTED * (np.arange(256) < 128), "the last 128 of its 256 channels are constant"),
        ("CONV_2D", EXPECTED * (np.arange(256) != 7), "1 of its 256 channels are constant"),
        ("CONV_2D", EXPECTED * 0.8, "its error is 20% of its output's spread"),
        ("CONV_2D", EXPECTED * 0, "its output is constant"),
        ("CONV_2D", EXPECTED * np.nan, "it gives NaN or infinity"),
        ("TOPK_V2", EXPECTED[..., ::-1], None),
    ],
)
def test_one_ops_output_is_judged_and_described(op, got, fault):
    assert judge_output(Op(0, op, False, 1, (), ()), EXPECTED, got).fault == fault

"""Warnings for outputs that are NaN, infinite or absurdly large."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from npufleet.results.findings import Finding

_WORDS = {"nan": "NaN", "infinite": "infinite", "huge": "beyond a million"}


@dataclass(frozen=True)
class OddOutput:
    """`count` of an output's `size` values are of this kind."""

    name: str
    kind: Literal["nan", "infinite", "huge"]
    count: int
    size: int

    def describe(self) -> str:
        return f"{self.count:,} of the {self.size:,} values of {self.name!r} are {_WORDS[self.kind]}"

    def finding(self, input_name: str, is_photo: bool) -> Finding:
        cause = "Check the input's values and their range."
        if is_photo:
            cause = "The usual cause is a wrong input scaling: `deploy inspect MODEL --try PHOTO` finds it."
        hint = f"{cause} If the CPU's outputs are sound, `deploy verify` shows that the backend is at fault."
        return Finding(f"{self.kind}-output", "warning", f"For {input_name}, {self.describe()}.", hint)


def warn_once(findings: list[Finding], odd: Sequence[OddOutput], input_name: str, *, is_photo: bool) -> None:
    """Each kind of fault is told once, of the first input that shows it."""
    for finding in (each.finding(input_name, is_photo) for each in odd):
        if all(earlier.code != finding.code for earlier in findings):
            findings.append(finding)

"""Joins the error and the findings of one board that tell of one cause. The document keeps them apart."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from npufleet.results import codes
from npufleet.results.findings import Finding
from npufleet.results.records import Problem, Result

_MENTION_OF_BISECT = re.compile(r"`deploy bisect` [^.]*\.")


def by_cause(notes: Sequence[Finding], result: Result) -> list[Finding]:
    """Among `notes`, the board's error is the one without a code."""
    news = [note for note in notes if not note.code or _is_news(note, result)]
    return _with_bisect_line(_with_failed_gate(_with_reason_for_missed_npu(news), result))


def joined_error(result: Result) -> Problem | None:
    """Give a board's error with what its findings add to the cause and the fix."""
    if result.error is None:
        return None
    error = Finding("", "error", result.error.message, result.error.hint)
    whole, *_ = by_cause([error, *result.findings], result)
    return Problem(whole.message, whole.hint)


def _is_news(finding: Finding, result: Result) -> bool:
    """The screen leaves out what an error repeats, and a model's log noise."""
    if result.error and finding.message.removesuffix(".") in result.error.message:
        return False
    is_noise = finding.severity == "info" and finding.code.startswith(codes.LOG_PREFIX)
    is_echo = finding.code == codes.LOG_CRASH and result.error is not None
    return not ((is_noise or is_echo) and getattr(result, "model", None))


def _with_reason_for_missed_npu(notes: list[Finding]) -> list[Finding]:
    """The warning that the NPU was missed quotes its cause. That stays one message, with the cause's fix."""
    missed = _find(notes, codes.NPU_NOT_USED)
    if missed is None or missed.hint:
        return notes
    quoted = (
        one
        for one in notes
        if one.code and one is not missed and one.message.removesuffix(".") in missed.message
    )
    cause = next(quoted, None)
    return _merged(notes, missed, cause, replace(missed, hint=cause.hint)) if cause else notes


def _with_failed_gate(notes: list[Finding], result: Result) -> list[Finding]:
    """Where the missed NPU alone failed a board, its warning says why, and has the fix."""
    error, missed = _find(notes, ""), _find(notes, codes.NPU_NOT_USED)
    gates = getattr(getattr(result, "verify", result), "gates", None) or ()
    if not (error and missed) or [gate.name for gate in gates if not gate.passed] != ["npu"]:
        return notes
    whole = replace(error, message=f"{error.message}: {missed.message}", hint=missed.hint or error.hint)
    return _merged(notes, error, missed, whole)


def _with_bisect_line(notes: list[Finding]) -> list[Finding]:
    """The `bisect` command is a fix for the fault that it would look for, so -q shows it too."""
    advice, fault = _find(notes, codes.TRY_BISECT), _find(notes, "") or _find(notes, codes.NPU_NOT_USED)
    if not (advice and advice.hint and fault):
        return notes
    step = advice.hint.replace("Run", "To find the op at fault, run", 1)
    before, *after = _MENTION_OF_BISECT.split(fault.hint or "", 1)
    joint = "\n" if "\n" in before else " "
    hint = joint.join(filter(None, map(str.strip, (before, step, *after))))
    return _merged(notes, fault, advice, replace(fault, hint=hint))


def _find(notes: Sequence[Finding], code: str) -> Finding | None:
    return next((note for note in notes if note.code == code), None)


def _merged(notes: Sequence[Finding], kept: Finding, dropped: Finding, whole: Finding) -> list[Finding]:
    return [whole if note is kept else note for note in notes if note is not dropped]

"""The lead of `verify`: three answers for each board, then its pictures beside the CPU's."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from npufleet.grouping import grouped
from npufleet.report.causes import joined_error
from npufleet.report.leads import wording
from npufleet.report.leads.pairs import beside_the_cpu
from npufleet.report.leads.records import Lead, Panel, PlainAnswer, as_record, field_names
from npufleet.report.leads.wording import TONES, YES_OR_NO
from npufleet.report.tables import Field, Table, board_field, figure, number, word
from npufleet.results import codes
from npufleet.results.document import Run
from npufleet.results.records import Npu, typical_ms
from npufleet.results.stored import StoredResult
from npufleet.results.verification import Agreement, Speed, VerifyResult
from npufleet.text.names import file_name, short_tensor
from npufleet.text.words import plural

_NPU_REPLIES = {
    "proven": ("Yes, proven by the hardware.", "ok"),
    "delegated": ("It was handed to the NPU, but no hardware signal confirms it.", "delegated"),
    "gpu": ("No, the GPU did.", "warning"),
    "cpu": ("No, the CPU did.", "warning"),
    "unknown": ("It could not be told.", "warning"),
}
_ANSWER_WORDS = {"match": "right", "mismatch": "wrong", "inconclusive": "not verified"}
_HOW_FAST = "How fast is it?"
_MOST_PARTS = 200


def lead(run: Run[StoredResult]) -> Lead:
    results = [as_record(VerifyResult, result) for result in run.results]
    sentence, tone = _sentence(results)
    return replace(_checks(results), sentence=sentence, tone=tone)


def rollout_checks(run: Run[StoredResult]) -> Lead:
    """A rollout tells of the boards that it checked. Whether the check passed is for its gates to say."""
    results = [as_record(VerifyResult, result) for result in run.results if "agreement" in result.rest]
    passed = [bool(result.gates) and all(gate.passed for gate in result.gates) for result in results]
    checks = [
        replace(result, status="ok", error=None) if good else result
        for result, good in zip(results, passed, strict=True)
    ]
    return _checks(checks) if checks else Lead()


def _checks(results: Sequence[VerifyResult]) -> Lead:
    conversions = [result.conversion for result in results if result.conversion]
    inputs = [
        item.input for result in results if result.conversion for item in result.inputs if not item.error
    ]
    galleries = [beside_the_cpu(results), wording.conversion_gallery(conversions, inputs)]
    if any(conversion.verdict == "mismatch" for conversion in conversions):
        galleries.reverse()
    return Lead(
        panels=_panels(results),
        galleries=[*galleries[0], *galleries[1]],
        details=_details(results),
        covers=field_names(VerifyResult),
    )


def _sentence(results: Sequence[VerifyResult]) -> tuple[str, str]:
    def on(words: str, chosen: Sequence[VerifyResult]) -> list[str]:
        where = f" on {wording.listed(result.board for result in chosen)}" * (len(results) > 1)
        return [f"{words}{where}."] if chosen else []

    def answered(verdict: str) -> list[VerifyResult]:
        return [result for result in results if result.agreement and result.agreement.verdict == verdict]

    passed = sum(result.status == "ok" for result in results)
    wrong = answered("mismatch")
    off_npu = [result for result in results if result.npu and result.npu.verdict in ("cpu", "gpu")]
    unsure = [result for result in results if result.npu and result.npu.verdict == "unknown"]
    doubts = [
        *on("The answer is wrong", wrong),
        *on("The NPU did not run it", off_npu),
        *on("Nothing shows that the NPU ran it", unsure),
        *on("The answer is not verified", [result for result in answered("inconclusive") if result.inputs]),
    ]
    if len(results) == 1:
        opening = [f"{results[0].board} passed."] if passed else wording.mishaps(results)
    else:
        told = {result.board for result in (*wrong, *off_npu, *unsure)}
        opening = [f"{passed} of {len(results)} boards passed."]
        doubts += wording.mishaps([result for result in results if result.board not in told])
    return " ".join([*opening, *doubts]), "failed" if passed < len(results) else "warning" if doubts else "ok"


def _panels(results: Sequence[VerifyResult]) -> list[Panel]:
    """Boards whose answers are alike share a panel. Wrong answers go first, then other failures."""

    def likeness(result: VerifyResult) -> tuple[object, ...]:
        replies = tuple(
            (reply.tone, reply.question if reply.question == _HOW_FAST else reply.reply)
            for reply in _replies(result)
        )
        missed = tuple(gate.name for gate in result.gates if not gate.passed)
        # An error that tells of a missed gate holds the board's own figures.
        cause = missed if result.timing and all(not item.error for item in result.inputs) else ()
        return replies, cause or result.error, result.status, result.backend and result.backend.name

    def rank(result: VerifyResult) -> tuple[bool, bool]:
        return not (result.agreement and result.agreement.verdict == "mismatch"), result.status == "ok"

    return [
        Panel(
            boards=list(map(board_field, group)),
            status=first.status,
            remark=f"Backend: {first.backend.name}." if first.backend else "",
            answers=list(_replies(first)),
            problem=joined_error(first),
        )
        for group in grouped(sorted(results, key=rank), likeness)
        for first in group[:1]
    ]


def _replies(result: VerifyResult) -> Iterator[PlainAnswer]:
    if result.npu:
        yield _placement(result, result.npu)
    if result.agreement:
        yield _answer(result, result.agreement)
    if result.conversion:
        yield wording.conversion_reply(result.conversion)
    if latency_ms := typical_ms(result.timing):
        yield _speed(result, latency_ms)


def _missed(result: VerifyResult, *names: str) -> bool:
    return any(gate.name in names and not gate.passed for gate in result.gates)


def _placement(result: VerifyResult, npu: Npu) -> PlainAnswer:
    reply, tone = _NPU_REPLIES[npu.verdict]
    causes = [
        wording.as_sentence(finding.message)
        for finding in result.findings
        if finding.code == codes.NPU_NOT_USED
    ]
    return PlainAnswer(
        "Did the NPU run it?",
        reply.replace("hardware", "simulated hardware") if result.simulated else reply,
        "failed" if _missed(result, "npu", "min-delegated") else tone,
        [*causes, *(evidence.message for evidence in npu.evidence)],
    )


def _answer(result: VerifyResult, agreement: Agreement) -> PlainAnswer:
    evidence = list(agreement.evidence)
    if agreement.verdict == "match":
        # What a match may hide must not be folded away.
        evidence.sort(key=lambda item: item.code not in (codes.FEW_INPUTS, codes.NOISY_MODEL))
    reply, reasons = YES_OR_NO[agreement.verdict], [item.message for item in evidence]
    for item in result.inputs:
        reasons = [reason.replace(item.input, file_name(item.input)) for reason in reasons]
    conversion = result.conversion.verdict if result.conversion else None
    if conversion == "mismatch" and reasons:
        # The first evidence says who is at fault, and goes on to repeat the conversion's own.
        reply, reasons = f"{reply} {reasons[0].partition(':')[0]}.", reasons[1:]
    elif conversion == "match" and agreement.verdict == "mismatch":
        reply += " The backend is at fault, not the conversion."
    return PlainAnswer("Is the answer right?", reply, TONES[agreement.verdict], reasons)


def _speed(result: VerifyResult, latency_ms: float) -> PlainAnswer:
    speed, reply, tone = result.speed or Speed(), f"{figure(latency_ms)} ms", ""
    reasons = ["A simulated board's times say nothing of a real one."] * bool(result.simulated)
    if speed.speedup is not None:
        faster = speed.speedup > 1
        reply += f", {speed.speedup:.1f} times the CPU's speed" if faster else ", slower than the CPU"
        tone = "ok" if faster else "warning"
    if speed.cpu_p50_ms:
        threads = f", on {plural(speed.cpu_threads, 'thread')}" if speed.cpu_threads else ""
        reasons.append(f"The board's CPU takes {figure(speed.cpu_p50_ms)} ms at best{threads}.")
    if result.timing and result.timing.first_ms:
        reasons.append(f"The first inference took {figure(result.timing.first_ms)} ms.")
    tone = "failed" if _missed(result, "max-latency", "min-speedup") else tone
    return PlainAnswer(_HOW_FAST, reply + ".", tone, reasons)


def _details(results: Sequence[VerifyResult]) -> list[Table]:
    evidence = [
        {"Board": board_field(result), "Evidence": word(item.message)}
        for result in results
        for item in (result.agreement.evidence if result.agreement and len(results) > 1 else ())
    ]
    parts = _parts(results)
    caption = "The error is the difference from the CPU's values, as a share of their spread."
    if len(parts) > _MOST_PARTS:
        caption += f" These are the worst {_MOST_PARTS} of {len(parts)}."
    return wording.tables_of(
        ("Each board's check", list(map(_board_row, results)), "Times are the median inference, in ms."),
        ("Gates", wording.gate_rows((board_field(one), one.gates) for one in results), ""),
        ("Each board's answer, held to the CPU's", evidence, ""),
        ("Raw outputs, worst first", parts[:_MOST_PARTS], caption),
    )


def _board_row(result: VerifyResult) -> dict[str, Field]:
    speed, verdict = result.speed or Speed(), result.agreement.verdict if result.agreement else None
    return {
        **wording.board_row(result),
        "Answer": word(_ANSWER_WORDS[verdict], TONES[verdict]) if verdict else Field(),
        "Time": number(typical_ms(result.timing)),
        "CPU's time": number(speed.cpu_p50_ms),
        "Speed-up": number(speed.speedup, "{:.2f}x"),
        "Program's exit status": number(result.rc, "{}"),
    }


def _parts(results: Sequence[VerifyResult]) -> list[dict[str, Field]]:
    parts = [(result, part) for result in results if result.agreement for part in result.agreement.parts]
    parts.sort(key=lambda pair: (pair[1].state == "agrees", -(pair[1].error or 0)))
    return [
        {
            "Board": board_field(result),
            "Input": word(file_name(part.input)),
            "Output": word(short_tensor(part.output)),
            "Part": word(part.part),
            "Outcome": word(part.state, "ok" if part.state == "agrees" else "failed"),
            "Error": number(part.error, "{:.1%}"),
            "Largest difference": number(part.max_difference, "{:.3g}"),
        }
        for result, part in parts
    ]

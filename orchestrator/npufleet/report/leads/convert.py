"""The lead of `convert`: whether the new file answers as its source, and what each target makes of it."""

from __future__ import annotations

from collections import Counter

from npufleet.report.gallery import counted
from npufleet.report.leads import wording
from npufleet.report.leads.records import Lead, Panel, PlainAnswer, as_record, field_names
from npufleet.report.sections import notes
from npufleet.report.tables import Field, Table, figure, number, word
from npufleet.results.conversion import ConvertResult, Outlook, TargetOutlook
from npufleet.results.document import Run
from npufleet.results.stored import StoredResult
from npufleet.results.verification import outcome_of
from npufleet.text.names import file_name, short_tensor
from npufleet.text.words import plural

_SENTENCES = {
    "match": "{} gives the answers of {}.",
    "doubtful": "{} answers roughly as {} does, and may have lost accuracy.",
    "mismatch": "{} does not give the answers of {}.",
    "inconclusive": "{} was written, but nothing shows that it gives the answers of {}.",
}


def lead(run: Run[StoredResult]) -> Lead:
    results = [as_record(ConvertResult, result) for result in run.results]
    result, covers = next((one for one in results if one.path), results[0]), field_names(ConvertResult)
    problems, conversion = wording.problem_panels(results), result.conversion
    if not (result.path and conversion):
        return Lead(sentence="No model was written.", tone="failed", panels=problems, covers=covers)
    replies = [wording.conversion_reply(conversion), *map(_target, result.targets), _size(result)]
    sentence = _SENTENCES[outcome_of(conversion)].format(
        file_name(result.path), conversion.source or "its source"
    )
    barred = wording.listed(one.target for one in result.targets if _expected(one.after)[1] == "failed")
    warnings = sum(note.finding.severity == "warning" for note in notes(run))
    sentence += f" It is not fit for the NPU of {barred}." * bool(barred)
    sentence += f" See {plural(warnings, 'warning')} under Findings." * bool(warnings)
    tone = wording.TONES[outcome_of(conversion)]
    return Lead(
        sentence=sentence,
        tone="failed" if problems or barred else "warning" if warnings and tone == "ok" else tone,
        panels=[Panel(answers=replies), *problems],
        galleries=wording.conversion_gallery([conversion], result.checked_on),
        details=_details(result),
        covers=covers,
    )


def _expected(outlook: Outlook) -> tuple[str, str]:
    """Say what a target is expected to do with a file, and give the tone of that."""
    backend, forecast = outlook.backend, outlook.forecast
    if backend is None or backend.accelerator == "cpu":
        return "It will run on the CPU only.", "warning"
    if errors := sum(finding.severity == "error" for finding in outlook.findings):
        return f"Its checks for {backend.name} found {plural(errors, 'error')}.", "failed"
    if forecast is None:
        return f"It goes to {backend.name}, but which ops that takes is not known.", "warning"
    on_cpu, unknown = sum(forecast.cpu_ops.values()), sum(forecast.unknown_ops.values())
    left = f"leave {plural(on_cpu, 'op') if on_cpu else 'no op'} to the CPU"
    if unknown:
        words = f"Whether {backend.name} takes {plural(unknown, 'op')} is not known."
        return words + f" It should {left}." * bool(on_cpu), "warning"
    return f"{backend.name} should {left}.", "warning" if on_cpu else "ok"


def _target(target: TargetOutlook) -> PlainAnswer:
    after = target.after
    reasons = [f"Before: {_expected(target.before)[0]}", *(finding.message for finding in after.findings)]
    if after.forecast and after.forecast.cpu_ops:
        reasons.append(f"Left to the CPU: {counted(Counter(after.forecast.cpu_ops))}.")
    reasons.append("This is a forecast. `deploy verify` tries it on a board.")
    name = " ".join(filter(None, (target.target, target.bsp)))
    return PlainAnswer(f"What will {name} do with it?", *_expected(after), reasons)


def _size(result: ConvertResult) -> PlainAnswer:
    def megabytes(size: int | None) -> str:
        return "unknown" if size is None else f"{figure(size / 1e6)} MB"

    reasons = [f"The source's size is {megabytes(result.source_bytes)}.", f"It is at {result.path}."]
    reasons += [f"Its SHA-256 starts with {result.sha256[:16]}."] if result.sha256 else []
    return PlainAnswer("How large is it?", megabytes(result.size_bytes), "", reasons)


def _details(result: ConvertResult) -> list[Table]:
    steps = [
        {"Step": Field(str(index)), "What was done": word(step.message)}
        for index, step in enumerate(result.steps, 1)
    ]
    layers = [
        {
            "Op": word(loss.op, "name"),
            "Output": word(short_tensor(loss.output)),
            "Error that it adds": number(loss.added_error, "{:.0%}"),
            "Error after it": number(loss.error, "{:.0%}"),
        }
        for loss in result.layers
    ]
    return wording.tables_of(
        ("Layers that lose most", layers, "Errors are shares of the float model's values."),
        ("Steps", steps or [{"What was done": word("It needed no change.")}], ""),
    )

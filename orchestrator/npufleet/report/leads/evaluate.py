"""The lead of `eval`: the score beside the CPU's, and the photos with the most mistakes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from npufleet.grouping import grouped
from npufleet.report.gallery import Gallery, Picture, Strip, counted, gallery
from npufleet.report.leads import wording
from npufleet.report.leads.records import Lead, as_record, field_names
from npufleet.report.tables import Field, Table, number, word
from npufleet.results import codes
from npufleet.results.document import Run
from npufleet.results.evaluation import MAIN_METRICS, METRIC_NAMES, SURE_SCORE, EvalResult, WorstPhoto
from npufleet.results.records import typical_ms
from npufleet.results.stored import StoredResult
from npufleet.text.names import file_name
from npufleet.text.words import plural


def lead(run: Run[StoredResult]) -> Lead:
    results = [as_record(EvalResult, result) for result in run.results]
    scored = sorted(filter(_main_metric, results), key=_main_score)
    mishaps = wording.mishaps(results)
    on_cpu = wording.listed(one.board for one in scored if one.npu and one.npu.verdict == "cpu")
    dropped = wording.listed(
        one.board for one in scored if any(finding.code == codes.ACCURACY_DROP for finding in one.findings)
    )
    doubts = [f"Much of the score is lost on {dropped}."] * bool(dropped)
    doubts += [f"It ran on the CPU of {on_cpu}."] * bool(on_cpu)
    rows = [row for result in results for row in _score_rows(result)]
    caption = (
        "Scores are fractions of 1. The drop is to the CPU's score, or to the source's if that is higher."
    )
    return Lead(
        sentence=" ".join([*mishaps, _sentence(scored) if scored else "Nothing was scored.", *doubts]),
        tone="failed" if mishaps else "warning" if doubts or not scored else "ok",
        panels=wording.problem_panels(results),
        summaries=wording.tables_of(("Scores", rows, caption)),
        galleries=_worst_photos(scored),
        details=_details(results, scored),
        covers=field_names(EvalResult),
    )


def _main_metric(result: EvalResult) -> str | None:
    return next((name for name in MAIN_METRICS if name in (result.metrics or ())), None)


def _main_score(result: EvalResult) -> float:
    return (result.metrics or {})[_main_metric(result) or ""]


def _where(result: EvalResult) -> str:
    return f"{result.board} ({result.backend.name})" if result.backend else str(result.board)


def _where_field(result: EvalResult) -> Field:
    return Field(_where(result), tone="name", simulated=bool(result.simulated))


def _sentence(scored: Sequence[EvalResult]) -> str:
    """The results come lowest first."""
    low, high, metric = scored[0], scored[-1], _main_metric(scored[0]) or ""
    least, most = (f"{_main_score(result):.3f}" for result in (low, high))
    score = least if least == most else f"from {least} on {_where(low)} to {most} on {_where(high)}"
    words = f"{METRIC_NAMES[metric]} is {score}" + f", over {plural(low.photos or 0, 'photo')}" * bool(
        low.photos
    )
    on_cpu = low.backend and low.backend.accelerator == "cpu"
    beside = [
        f"{name} scores {other.metrics[metric]:.3f}."
        for name, other in (("The CPU", None if on_cpu else low.cpu), ("Its source", low.source))
        if other and metric in other.metrics
    ]
    return " ".join([words + ".", *beside])


def _score_rows(result: EvalResult) -> Iterator[dict[str, Field]]:
    def scores(metrics: dict[str, float] | None) -> dict[str, Field]:
        named = {
            METRIC_NAMES.get(name, name): number(value, "{:.3f}") for name, value in (metrics or {}).items()
        }
        return dict.fromkeys(METRIC_NAMES.values(), Field()) | named

    on_cpu = result.backend and result.backend.accelerator == "cpu"
    drop = None if result.drop is None or (on_cpu and not result.source) else round(result.drop, 3) + 0
    yield {
        **wording.board_row(result),
        **scores(result.metrics),
        "Drop": number(drop, "{:.3f}"),
        "Photos": number(result.photos, "{}"),
        "ms": number(typical_ms(result.timing)),
    }
    for name, other in (
        ("its CPU", None if on_cpu else result.cpu),
        ("the source, on its CPU", result.source),
    ):
        if other:
            row = {
                "Board": Field(result.board or "", simulated=bool(result.simulated)),
                "Backend": word(name),
            }
            yield row | scores(other.metrics) | {"ms": number(other.latency_ms)}


def _worst_photos(scored: Sequence[EvalResult]) -> list[Gallery]:
    """Those of the lowest score go first. Results that made the same mistakes on a photo share its strip."""
    results = [result for result in scored if result.worst]
    if not results:
        return []
    first = results[0]
    caption = (
        f"On {_where(first)}, {first.photos_with_mistakes} of {plural(first.photos or 0, 'photo')} had a "
        f"mistake. Of those, the worst {len(first.worst)} were kept, and are shown first."
    )
    if "top1" not in (first.metrics or ()):
        caption += f" An object counts as found at a score of {SURE_SCORE:g} and a box's IoU of 0.5."
    entries = [(result, photo) for result in results for photo in result.worst]
    groups = grouped(entries, lambda entry: (entry[1].input, entry[1].missed, entry[1].extra))
    return gallery("The worst photos", caption, list(map(_strip, groups)))


def _strip(group: Sequence[tuple[EvalResult, WorstPhoto]]) -> Strip:
    first, photo = group[0]
    if "top1" in (first.metrics or ()):
        remark = f"It is {', '.join(photo.missed)}, and was taken for {', '.join(photo.extra) or 'nothing'}."
    else:
        sides = (("Missed", photo.missed), ("Found, but not in the labels:", photo.extra))
        remark = " ".join(f"{words} {counted(names)}." for words, names in sides if names)
    pictures = [Picture(Field("The model's answer"), photo.picture)]
    pictures += [Picture(Field("The labels"), photo.truth_picture)] * bool(photo.truth_picture)
    boards = [_where_field(result) for result, _ in group]
    return Strip(photo.input, pictures, remark, "warning", boards)


def _details(results: Sequence[EvalResult], scored: Sequence[EvalResult]) -> list[Table]:
    unscored = [
        {"Board": _where_field(result), "Photo": word(file_name(item.input)), "Why": word(item.error.message)}
        for result in results
        for item in result.inputs
        if item.error
    ]
    classes: dict[str, dict[str, Field]] = {}
    for result in scored:
        column = _where(result) + ", simulated" * bool(result.simulated)
        for name, score in sorted((result.per_class or {}).items(), key=lambda entry: entry[1]):
            classes.setdefault(name, {"Class": word(name, "name")})[column] = number(score, "{:.3f}")
    return wording.tables_of(
        ("Photos that were not scored", unscored, ""),
        ("Gates", wording.gate_rows((_where_field(one), one.gates) for one in results), ""),
        ("Classes, worst first", list(classes.values()), "Each class's box AP50-95, or its top-1."),
    )

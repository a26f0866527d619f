"""One HTML file that needs no network."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import Any

import jinja2
from markupsafe import Markup

from npufleet.report import attachments, charts, gallery, sections, tables
from npufleet.report.error_curve import error_curve
from npufleet.report.leads import lead_of
from npufleet.report.templating import asset, new_environment, render_page
from npufleet.results.bench import Cell
from npufleet.results.stored import StoredResult, StoredRun
from npufleet.text.fixes import fix_lines
from npufleet.text.names import file_name
from npufleet.text.words import plural


@functools.cache
def template() -> jinja2.Template:
    """Compiling takes longer than rendering, so a command may ask for this while it waits for its boards."""
    environment = new_environment()
    environment.filters.update(
        figure=tables.figure, board=tables.board_field, text=sections.as_text, file_name=file_name
    )
    environment.filters.update(fix_lines=fix_lines, with_code=_with_code)
    environment.globals.update(label=_label, delegation=tables.delegation, doubts=tables.doubts)
    for imported in ("parts.html", "lead.html"):
        environment.get_template(imported)
    return environment.get_template("page.html")


def render(runs: Sequence[StoredRun], turn: int | None = None) -> str:
    """With a `turn`, the page loads itself again when the stamp beside it names another."""
    script = asset("sorting.js")
    if turn is not None:
        script += f"const shownTurn = {turn};\n" + asset("following.js")
    views = [_view(stored) for stored in runs]
    return render_page(template(), asset("page.css"), script, runs=views, follows=turn is not None)


def _with_code(text: str) -> Markup:
    """Set what stands between backticks as code. All of it stays text."""
    parts = re.split("`([^`]+)`", text)
    return Markup().join(
        Markup("<code>%s</code>") % part if index % 2 else part for index, part in enumerate(parts)
    )


def _view(stored: StoredRun) -> dict[str, Any]:
    run = stored.run
    notes = sections.notes(run)
    lead = lead_of(run)
    timelines = [
        charts.timeline(result) for group in tables.by_cell(run.results).values() for result in group
    ]
    return {
        "name": stored.name,
        "run": run,
        "title": _title(stored),
        "banners": sections.banners(run),
        "lead": lead,
        "tiles": [] if lead.sentence else _tiles(run.results, notes),
        "headline": None if lead.sentence else sections.headline(run),
        "figures": sections.figures(run),
        "details": sections.details(run, lead.covers),
        "fleet": sections.fleet(run),
        "models": sections.models(run),
        "notes": notes,
        "distributions": _distributions(run.results),
        # Those with a warning first, since a large fleet's are folded away.
        "timelines": sorted(filter(None, timelines), key=lambda chart: not tables.doubts(chart.result)),
        "curves": sorted(filter(None, map(error_curve, run.results)), key=lambda chart: not chart.culprit),
        "verdicts": _verdicts(run.results),
        "profiles": list(filter(None, map(sections.profile_table, run.results))),
        "pictures": gallery.across_boards(run.results) if lead.galleries is None else lead.galleries,
        "videos": attachments.videos(stored),
        "thumbnail": functools.cache(functools.partial(attachments.thumbnail, stored)),
        "logs": [(result, text) for result in run.results if (text := attachments.log_end(stored, result))],
    }


def _label(result: StoredResult) -> str:
    cell = tables.cell_of(result)
    return tables.cell_label(cell) if cell else ""


def _title(stored: StoredRun) -> str:
    names = list(dict.fromkeys(cell.model for cell in tables.by_cell(stored.run.results)))
    boards = len({result.board for result in stored.run.results} - {None})
    what = f"{len(names)} models" if len(names) > 3 else ", ".join(names) or f"deploy {stored.run.command}"
    return f"{what} on {plural(boards, 'board')}" if boards else what


def _tiles(results: Sequence[StoredResult], notes: Sequence[sections.Note]) -> list[tables.Field]:
    good = sum(result.status == "ok" for result in results)
    kind = "cells" if any(result.cell for result in results) else "results"
    tiles = [
        tables.Field(
            f"{good} of {len(results)}", note=f"{kind} ok", tone="ok" if good == len(results) else "failed"
        )
    ]
    verdicts = [result.npu.verdict for result in results if result.npu]
    if verdicts:
        proven = verdicts.count("proven")
        tiles.append(
            tables.Field(str(proven + verdicts.count("delegated")), note=f"on an NPU, {proven} proven")
        )
    timed = [result for result in results if result.typical_ms]
    if timed:
        best = min(timed, key=lambda result: result.typical_ms or 0)
        where = f"quickest: {_label(best)} on {best.board}"
        tiles.append(tables.Field(f"{tables.figure(best.typical_ms)} ms", note=where))
    warned = sum(note.finding.severity == "warning" for note in notes)
    return [
        *tiles,
        tables.Field(str(warned), note="warning" + "s" * (warned != 1), tone="warning" * bool(warned)),
    ]


def _distributions(
    results: Sequence[StoredResult],
) -> dict[str, tuple[charts.LogAxis, dict[Cell, list[charts.Spread]]]]:
    """Chart the samples on one axis per model, so that its backends and boards can be compared."""
    sampled = {
        cell: [
            (result, result.timing.samples_ms)
            for result in group
            if result.timing and result.timing.samples_ms
        ]
        for cell, group in tables.by_cell(results).items()
    }
    found = {}
    for model in dict.fromkeys(cell.model for cell, group in sampled.items() if group):
        own = {cell: group for cell, group in sampled.items() if group and cell.model == model}
        axis = charts.LogAxis.over(
            [end(ms) for group in own.values() for _, ms in group for end in (min, max)]
        )
        found[model] = (
            axis,
            {cell: [charts.spread(result, ms, axis) for result, ms in own[cell]] for cell in own},
        )
    return found


def _verdicts(results: Sequence[StoredResult]) -> list[list[StoredResult]]:
    """Group the results whose verdicts are alike. Those of a CPU that was asked for come last."""
    groups: dict[object, list[StoredResult]] = {}
    for result in results:
        if result.npu:
            cell = tables.cell_of(result)
            key = (
                cell and cell.model,
                result.backend and result.backend.name,
                result.npu.verdict,
                result.npu.signal,
            )
            groups.setdefault((*key, result.npu.delegated_ops), []).append(result)
    return sorted(groups.values(), key=lambda group: bool(group[0].cell and group[0].cell.backend == "cpu"))

"""The trend as one HTML file. A chart is a few paths however many runs it holds, so a year opens quickly."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from npufleet.grouping import grouped
from npufleet.report import sections, tables
from npufleet.report.templating import asset, new_environment, render_page
from npufleet.report.trend.reading import DatedRun
from npufleet.report.trend.regressions import Regression
from npufleet.report.trend.series import Series
from npufleet.text.words import plural

# The template's view box.
_WIDTH, _HEIGHT = 1000, 100


@dataclass(frozen=True)
class _DateAxis:
    runs: Sequence[DatedRun]

    def x(self, run: DatedRun) -> float:
        first, last = self.runs[0].started, self.runs[-1].started
        return round(_WIDTH * ((run.started - first) / (last - first) if last > first else 0.5), 1)

    @property
    def labels(self) -> list[str]:
        first, span = self.runs[0].started, self.runs[-1].started - self.runs[0].started
        form = "%Y-%m-%d" if span.days >= 4 else "%m-%d %H:%M"
        return [format(first + span * quarter / 4, form) for quarter in range(5)]


def render(
    runs: Sequence[DatedRun],
    series: Sequence[Series],
    regressions: Sequence[Regression],
    unread: Sequence[str],
) -> str:
    axis = _DateAxis(runs)
    numbers = {run: number for number, run in enumerate(runs)}
    rows = {
        one: _row(one, f"s{number}", [found for found in regressions if found.series is one], axis, numbers)
        for number, one in enumerate(series)
    }
    groups = itertools.groupby(series, lambda one: (one.model, one.setting))
    environment = new_environment()
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters["plural"] = plural
    return render_page(
        environment.get_template("trend.html"),
        asset("page.css") + asset("trend.css"),
        asset("trend.js"),
        runs=runs,
        run_data=[(axis.x(run), f"{run.started:%Y-%m-%d %H:%M}", run.name, run.tag_text) for run in runs],
        boards=len({one.board for one in series}),
        simulated=sections.SIMULATED if any(one.simulated for one in series) else None,
        unread=unread,
        standing=by_beginning([found for found in regressions if not found.ended]),
        ended=by_beginning([found for found in regressions if found.ended]),
        rows=rows,
        groups=[(key, [rows[one] for one in members]) for key, members in groups],
        dates=axis.labels,
    )


def by_beginning(regressions: Sequence[Regression]) -> list[tuple[DatedRun, list[Regression]]]:
    """Group the regressions by the run at which they began, newest first."""
    groups = ((group[0].began.run, group) for group in grouped(regressions, lambda found: found.began.run))
    return sorted(groups, key=lambda group: group[0].started, reverse=True)


def _row(
    series: Series,
    anchor: str,
    regressions: Sequence[Regression],
    axis: _DateAxis,
    numbers: dict[DatedRun, int],
) -> dict[str, Any]:
    tones = ["failed" if point.failure else point.verdict or "unknown" for point in series.points]
    places = [axis.x(point.run) for point in series.points]
    strip: dict[str, str] = {}
    for tone, stretch in itertools.groupby(range(len(tones)), tones.__getitem__):
        first, *rest = stretch
        until = places[min((rest[-1] if rest else first) + 1, len(places) - 1)]
        strip[tone] = strip.get(tone, "") + f"M{places[first]} 5H{until}"
    return {
        "series": series,
        "anchor": anchor,
        "tone": tones[-1],
        "strip": strip,
        "standing": any(not found.ended for found in regressions),
        "marks": "".join(f"M{axis.x(point.run)} 0V{_HEIGHT}" for point in series.points if point.changes),
        "charts": [
            _chart(series, measure, regressions, axis) for measure in series.measures or ["latency_ms"]
        ],
        "tips": [
            (numbers[point.run], tone, *map(_value, point.values.items()), *map(str, point.changes))
            for point, tone in zip(series.points, tones, strict=True)
        ],
    }


def _chart(
    series: Series, measure: str, regressions: Sequence[Regression], axis: _DateAxis
) -> dict[str, Any]:
    known = [(axis.x(point.run), point.values[measure]) for point in series.points if measure in point.values]
    values = [value for _, value in known] or [0]
    # With a margin, a steady series looks steady.
    low, high = 0.9 * min(values), 1.1 * max(values) or 1
    places = [f"{x} {_HEIGHT * (high - value) / (high - low):.0f}" for x, value in known]
    return {
        "line": "M" + "L".join(places) if places else "",
        # Few runs get a dot each, or a single one would not show.
        "dots": "".join(f"M{place}h0" for place in (places if len(places) <= 60 else places[-1:])),
        "scale": [tables.figure(end) if known else "" for end in (high, low)],
        "latest": _value((measure, values[-1])) if known else "",
        "spans": [
            (axis.x(found.began.run), axis.x((found.ended or series.points[-1]).run))
            for found in regressions
            if found.measure in (measure, "status", "verdict")
        ],
    }


def _value(measured: tuple[str, float]) -> str:
    measure, value = measured
    return f"{tables.figure(value)} ms" if measure == "latency_ms" else f"{measure} {value:.3f}"

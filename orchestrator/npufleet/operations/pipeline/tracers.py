"""The records of GStreamer's latency tracer and of GstShark's (NNShark's too), and what they add up to."""

from __future__ import annotations

import re
import statistics
from collections import defaultdict
from dataclasses import dataclass, field

from npufleet.results.pipeline import Element

_CLOCK = r"[0-9]{1,6}:[0-9]{2}:[0-9]{2}\.[0-9]{9}"
# Start-up lines repeat the records' names, with format specifiers; only real ones follow ":0::".
_RECORD = re.compile(
    rf"^({_CLOCK}) [^\n]{{1,80}}?GST_TRACER :0:: ([\w-]{{1,30}}), ([^\n]{{1,2000}});$", re.MULTILINE
)
_FIELD = re.compile(r'([\w-]{1,30})=\(\w{1,10}\)("(?:[^"\\]|\\.)*"|[^,]*)')
_SINK_PAD = re.compile(r"(.+)_sink(?:_?\d+)?")

# When a frame passed, in seconds from the start, and the milliseconds that it took.
Sample = tuple[float, float]


@dataclass(frozen=True)
class Trace:
    """`sinks` holds the time from a source to each sink. `rates` and `core_loads` are GstShark's own."""

    elements: dict[str, list[Sample]] = field(default_factory=lambda: defaultdict(list))
    sinks: dict[str, list[Sample]] = field(default_factory=lambda: defaultdict(list))
    rates: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    core_loads: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))


@dataclass(frozen=True, kw_only=True)
class Flow:
    """`frames` and `fps` are the slowest model's, else the slowest sink's. `span_s` is first to last."""

    frames: int = 0
    fps: float | None = None
    first_s: float | None = None
    span_s: float = 0
    latency_ms: float | None = None
    elements: tuple[Element, ...] = ()

    @property
    def bottleneck(self) -> Element | None:
        return max(
            (element for element in self.elements if not element.queue),
            key=lambda element: element.p50_ms,
            default=None,
        )

    @property
    def busy_share(self) -> float:
        """The share of the time in which elements worked. Threads can take it above 1."""
        return (
            sum(element.p50_ms * (element.fps or 0) for element in self.elements if not element.queue) / 1000
        )


def first_record(models: str | None) -> str:
    """A pattern for the record that shows frames to flow: a model's, where `models` names any."""
    element = f'"?(?:{models})"?,' if models else ""
    return rf":0:: (?:element-latency|proctime), [^\n]*?element=\(string\){element}" + (
        "" if models else r"|:0:: (?:inter)?latency, "
    )


def read_trace(text: str) -> Trace:
    """Lines that are not whole records of a known kind are passed over."""
    trace = Trace()
    for found in _RECORD.finditer(text):
        fields = {name: _unquoted(value) for name, value in _FIELD.findall(found[3])}
        try:
            _add(trace, found[2], _seconds(found[1]), fields)
        except (KeyError, ValueError, OverflowError):
            continue
    return trace


def summarise(trace: Trace, models: str | None, queues: str) -> Flow:
    """`models` and `queues` are patterns for the names of those elements."""
    if models:
        gauges = [samples for name, samples in trace.elements.items() if re.fullmatch(models, name)]
    else:
        gauges = list(trace.sinks.values()) or list(trace.elements.values())
    if not gauges:
        return Flow()
    # The first frame carries the warm-up, in which a driver may compile the graph.
    first_s = max(samples[0][0] for samples in gauges)
    gauge = min(
        ([sample for sample in samples if sample[0] >= first_s] or samples for samples in gauges), key=len
    )
    arrivals = [_steady(samples, first_s) for samples in trace.sinks.values()]
    elements = [
        _element(name, steady, bool(re.fullmatch(queues, name)))
        for name, samples in trace.elements.items()
        if (steady := _steady(samples, first_s))
    ]
    counted = [statistics.median(rates) for rates in trace.rates.values()]
    return Flow(
        frames=len(gauge),
        # With no frame counted at a model or a sink, GstShark's count per second is nearer the truth.
        fps=min(counted) if counted and not (models or trace.sinks) else _rate(gauge),
        first_s=first_s,
        span_s=gauge[-1][0] - gauge[0][0],
        latency_ms=max(
            (statistics.median(ms for _, ms in times) for times in arrivals if times), default=None
        ),
        elements=tuple(elements),
    )


def _add(trace: Trace, kind: str, at_s: float, fields: dict[str, str]) -> None:
    """Every value is read before a list is made for it, so that none stays empty."""
    if kind in ("element-latency", "proctime"):
        # A tee reports each frame once per branch.
        if not re.fullmatch(r"src_[1-9]\d*", fields.get("src", "")):
            sample = at_s, _milliseconds(fields["time"])
            trace.elements[fields["element"]].append(sample)
    elif kind == "latency":
        sample = at_s, _milliseconds(fields["time"])
        trace.sinks[f"{fields.get('src-element')} {fields.get('sink-element') or fields['sink']}"].append(
            sample
        )
    elif kind == "interlatency" and _SINK_PAD.fullmatch(fields["to_pad"]):
        sample = at_s, _milliseconds(fields["time"])
        trace.sinks[f"{fields['from_pad']} {fields['to_pad']}"].append(sample)
    elif kind == "framerate":
        rate = float(int(fields["fps"]))
        trace.rates[fields["pad"]].append(rate)
    elif kind == "gpuusage":
        load = float(fields["load"])
        trace.core_loads[fields["number"]].append(load)


def _steady(samples: list[Sample], first_s: float) -> list[Sample]:
    return [sample for sample in samples[1:] if sample[0] > first_s]


def _element(name: str, samples: list[Sample], queue: bool) -> Element:
    times = sorted(ms for _, ms in samples)
    return Element(
        name=name,
        queue=queue,
        frames=len(samples),
        fps=_rate(samples),
        p50_ms=statistics.median(times),
        p95_ms=times[-1 - len(times) // 20],
    )


def _rate(samples: list[Sample]) -> float | None:
    span_s = samples[-1][0] - samples[0][0]
    return (len(samples) - 1) / span_s if span_s > 0 else None


def _seconds(clock: str) -> float:
    hours, minutes, seconds = clock.split(":")
    return int(hours) * 3600 + int(minutes) * 60 + float(seconds)


def _milliseconds(time: str) -> float:
    """GStreamer gives nanoseconds, and GstShark a clock's text."""
    return _seconds(time) * 1000 if re.fullmatch(_CLOCK, time) else int(time) / 1e6


def _unquoted(value: str) -> str:
    return re.sub(r"\\(.)", r"\1", value[1:-1]) if value[:1] == '"' else value

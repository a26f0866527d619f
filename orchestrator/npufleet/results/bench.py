"""Results of `bench`: one for each cell of a sweep."""

from __future__ import annotations

from dataclasses import dataclass, field

from npufleet.results.encoding import IF_SET
from npufleet.results.records import ModelResult, Timing
from npufleet.results.verification import Speed
from npufleet.text.words import plural

_BUSY_CORES = 0.5


@dataclass(frozen=True)
class Cell:
    """The model, backend and threads that were asked for. What really ran is in the result's `backend`."""

    model: str
    backend: str
    threads: int | None = None

    @property
    def setting(self) -> str:
        threads = f", {plural(self.threads, 'thread')}" if self.threads else ""
        return self.backend + threads

    def __str__(self) -> str:
        return f"{self.model} ({self.setting})"


@dataclass(frozen=True, kw_only=True)
class BenchTiming(Timing):
    """A cell's times. A runtime that gives only means has `batch_means_ms`, and no samples or percentiles."""

    p90_ms: float | None = None
    p99_ms: float | None = None
    min_ms: float | None = None
    max_ms: float | None = None
    stdev_ms: float | None = None
    # Of the median; where there is none, of the mean.
    ci95_ms: tuple[float, float] | None = None
    per_second: float | None = None
    warmup_runs: int | None = None
    elapsed_s: float | None = None
    samples_ms: tuple[float, ...] | None = None
    batch_means_ms: tuple[float, ...] | None = field(default=None, metadata=IF_SET)

    @property
    def series_ms(self) -> tuple[float, ...]:
        """The samples in order, or else the means of the batches."""
        return self.samples_ms or self.batch_means_ms or ()


@dataclass(frozen=True, kw_only=True)
class Reading:
    """The sensors, `at_s` after the timing began. `limits_mhz` holds the highest clocks allowed."""

    at_s: float
    temperatures_c: dict[str, float] = field(default_factory=dict)
    clocks_mhz: dict[str, float] = field(default_factory=dict)
    limits_mhz: dict[str, float] = field(default_factory=dict)
    cooling: dict[str, float] = field(default_factory=dict)
    power_w: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """The board's software, sensors and load during a measurement.

    `pace_ms` is the time of a fixed piece of CPU work, done between the timed inferences.
    """

    started: str | None = None
    soc: str | None = None
    bsp: str | None = None
    kernel: str | None = None
    input: str | None = None
    cores: tuple[int, ...] | None = None
    governors: dict[str, str] = field(default_factory=dict)
    passive_trips_c: dict[str, float] = field(default_factory=dict)
    other_load_cores: float | None = None
    pace_ms: float | None = None
    readings: tuple[Reading, ...] = ()

    @property
    def busy(self) -> bool:
        return (self.other_load_cores or 0) >= _BUSY_CORES

    @property
    def governor(self) -> str | None:
        """The CPU's frequency governor; several if its clusters differ."""
        names = (name for policy, name in self.governors.items() if policy.startswith("policy"))
        return "/".join(dict.fromkeys(names)) or None

    @property
    def hottest_c(self) -> list[tuple[float, float]]:
        """The time and the hottest zone's temperature, for each reading."""
        return [
            (reading.at_s, max(reading.temperatures_c.values()))
            for reading in self.readings
            if reading.temperatures_c
        ]

    @property
    def peak_c(self) -> float | None:
        return max((degrees for _, degrees in self.hottest_c), default=None)

    @property
    def cpu_mhz(self) -> float | None:
        clocks = (item for reading in self.readings for item in reading.clocks_mhz.items())
        return max((mhz for name, mhz in clocks if name.startswith("policy")), default=None)

    @property
    def power_w(self) -> dict[str, float]:
        """Each rail's mean. Rails may contain one another, so there is no sum."""
        rails: dict[str, list[float]] = {}
        # The first reading is taken before the load, and the last after it.
        for reading in self.readings[1:-1] or self.readings:
            for name, watts in reading.power_w.items():
                rails.setdefault(name, []).append(watts)
        return {name: sum(values) / len(values) for name, values in rails.items()}


@dataclass(frozen=True)
class OpTime:
    name: str
    op: str
    mean_ms: float
    provider: str | None = None


@dataclass(frozen=True)
class Profile:
    """Each op's time, in the order in which they ran. A delegate's partition is usually one of `ops`."""

    source: str
    ops: tuple[OpTime, ...]

    def by_op(self) -> list[tuple[str, int, float]]:
        """Each kind of op with its count and its total milliseconds, the costliest first."""
        kinds: dict[str, list[float]] = {}
        for op in self.ops:
            kinds.setdefault(op.op, []).append(op.mean_ms)
        return sorted(((op, len(ms), sum(ms)) for op, ms in kinds.items()), key=lambda row: -row[2])


@dataclass(frozen=True, kw_only=True)
class BenchResult(ModelResult):
    """The measurement of one cell on one board. `conditions` is None for a cell that never began."""

    cell: Cell | None = None
    timing: BenchTiming | None = None
    speed: Speed | None = None
    peak_memory_bytes: int | None = None
    conditions: Conditions | None = None
    profile: Profile | None = None

    @property
    def typical_ms(self) -> float | None:
        """The median, else the mean; None unless the cell worked."""
        return self.timing.typical_ms if self.timing and self.status == "ok" else None

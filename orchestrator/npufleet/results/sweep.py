"""What only a whole sweep can tell: speed-ups over the CPU, and boards that differ from their twins."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from npufleet.results import codes
from npufleet.results.bench import BenchResult, Cell
from npufleet.results.comparison import THRESHOLD_PERCENT, compare_pair
from npufleet.results.findings import Finding
from npufleet.results.verification import Speed


def with_speedups(results: Sequence[BenchResult]) -> list[BenchResult]:
    """Set each accelerated cell against the quickest CPU cell of its model on its board."""
    best: dict[tuple[str | None, str], BenchResult] = {}
    for result in sorted(results, key=lambda result: result.typical_ms or 0):
        if result.cell and result.typical_ms and _on_cpu(result):
            best.setdefault((result.board, result.cell.model), result)

    def rated(result: BenchResult) -> BenchResult:
        cpu = best.get((result.board, result.cell.model)) if result.cell else None
        if not (cpu and cpu.backend and cpu.typical_ms and result.typical_ms) or _on_cpu(result):
            return result
        speed = Speed(cpu.typical_ms, cpu.backend.threads, cpu.typical_ms / result.typical_ms)
        return replace(result, speed=speed)

    return [rated(result) for result in results]


def with_twin_findings(results: Iterable[BenchResult]) -> list[BenchResult]:
    """Mark boards that differ from the median of their twins (same SoC); of two, from the quicker."""
    bare = [
        replace(
            result, findings=tuple(old for old in result.findings if old.code != codes.DIFFERS_FROM_TWINS)
        )
        for result in results
    ]
    families: dict[tuple[Cell, str, bool | None], list[int]] = {}
    for index, result in enumerate(bare):
        if result.cell and result.typical_ms and result.conditions and result.conditions.soc:
            families.setdefault((result.cell, result.conditions.soc, result.simulated), []).append(index)
    for (cell, _, _), members in families.items():
        middle = sorted(members, key=lambda index: bare[index].typical_ms or 0)[(len(members) - 1) // 2]
        verdicts = [npu.verdict for index in members if (npu := bare[index].npu)]
        for index in members:
            finding = _odd_verdict(cell, bare[index], verdicts) or _odd_speed(cell, bare[middle], bare[index])
            if finding:
                bare[index] = replace(bare[index], findings=(*bare[index].findings, finding))
    return bare


def _on_cpu(result: BenchResult) -> bool:
    return result.backend is not None and result.backend.accelerator == "cpu"


def _odd_verdict(cell: Cell, result: BenchResult, verdicts: Sequence[str]) -> Finding | None:
    """Report a verdict other than the twins' usual one: the commonest, or of equals the best."""
    usual = max(("proven", "delegated", "gpu", "unknown", "cpu"), key=verdicts.count)
    if result.npu is None or result.npu.verdict == usual:
        return None
    message = f"{cell}: its NPU verdict is {result.npu.verdict}, and its twins' is {usual}"
    return Finding(codes.DIFFERS_FROM_TWINS, "warning", message, "Run `deploy doctor` on it and on a twin.")


def _odd_speed(cell: Cell, twin: BenchResult, result: BenchResult) -> Finding | None:
    if twin is result:
        return None
    found = compare_pair(result.board, cell, replace(twin, npu=None), result, THRESHOLD_PERCENT)
    if found.outcome not in ("slower", "faster") or found.change_percent is None:
        return None
    hint = "; ".join(
        f"{change.name} is {change.new or 'none'}, not {change.base or 'none'}"
        for change in found.differences
    )
    return Finding(
        codes.DIFFERS_FROM_TWINS,
        "warning",
        f"{cell}: {abs(found.change_percent):.0f}% {found.outcome} than its twin {twin.board}",
        f"Its {hint}." if hint else "Their software is alike: check the cooling, the supply and other load.",
    )

"""The verdict on where a model ran, from what the runtime says its accelerator holds."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from npufleet.models import ModelFile
from npufleet.platforms.plan import Plan
from npufleet.results import codes
from npufleet.results.findings import Finding
from npufleet.results.records import Evidence, Npu, Verdict
from npufleet.text.words import plural


@dataclass(frozen=True)
class ProviderShare:
    nodes: int
    time_ms: float


@dataclass(frozen=True)
class Placement:
    """Which ops the accelerator took, as the agent's `Runtime.placement` reads it. None is unknown."""

    partitions: int | None = None
    delegated: tuple[int, ...] | None = None
    delegated_count: int | None = None
    cpu_ops: tuple[str, ...] | None = None
    providers: dict[str, ProviderShare] | None = None


def judge(plan: Plan, placement: Placement, loaded: ModelFile) -> Npu:
    """Judge the placement of `loaded`, the file that ran. This never says `proven`: that takes a signal."""
    fused = loaded.compiled_for is not None
    total = None if fused else len(loaded.ops)
    if plan.accelerator == "cpu":
        return Npu("cpu", None, 0, total, 0, None, (Evidence("cpu-backend", "The backend is the CPU."),))
    if placement.partitions is None:
        unread = Evidence(codes.PLACEMENT_UNKNOWN, f"The runtime does not say what {plan.backend} took.")
        return Npu("unknown", total_ops=total, evidence=(unread,))
    taken = placement.delegated_count if placement.delegated is None else len(placement.delegated)
    count = 0 if not placement.partitions else None if fused else taken
    left = _cpu_ops(placement, loaded)
    evidence = [_share(plan, count, total, placement.partitions, fused)]
    if left and placement.partitions:
        evidence.append(Evidence("cpu-ops", f"Left on the CPU: {_format_counts(left)}.", {"ops": left}))
    if placement.providers:
        evidence.append(_providers(placement.providers))
    verdict = _verdict(plan) if placement.partitions else "cpu"
    if verdict == "unknown":
        evidence.append(Evidence("device-hidden", f"{plan.backend} does not say which device it uses."))
    return Npu(verdict, None, count, total, placement.partitions, left, tuple(evidence))


def placement_findings(npu: Npu) -> list[Finding]:
    if not (npu.partitions and npu.cpu_ops):
        return []
    hint = None if npu.partitions == 1 else "Each partition costs a hand-over to the CPU and back."
    return [Finding("partial-delegation", "info", f"left on the CPU: {_format_counts(npu.cpu_ops)}", hint)]


def _format_counts(counts: dict[str, int]) -> str:
    return ", ".join(name if count == 1 else f"{name} x{count}" for name, count in counts.items())


def _verdict(plan: Plan) -> Verdict:
    if plan.hides_device or plan.accelerator is None:
        return "unknown"
    return "delegated" if plan.accelerator == "npu" else "gpu"


def _cpu_ops(placement: Placement, loaded: ModelFile) -> dict[str, int] | None:
    names = placement.cpu_ops
    if names is None and placement.delegated is not None:
        taken = set(placement.delegated)
        names = tuple(op.name for op in loaded.ops if op.index not in taken)
    return None if names is None else dict(Counter(names).most_common())


def _share(plan: Plan, count: int | None, total: int | None, partitions: int, fused: bool) -> Evidence:
    parts = plural(partitions, "partition")
    if not partitions:
        message = f"{plan.backend} loaded, and took no part of the model."
    elif count is None:
        hider = "compiler" if fused else "provider"
        message = f"{plan.backend} holds {parts}. The {hider} fused the ops, so they cannot be counted."
    else:
        message = f"{plan.backend} took {count} of {total} ops, in {parts}."
    return Evidence(
        "placement", message, {"delegated_ops": count, "total_ops": total, "partitions": partitions}
    )


def _providers(shares: dict[str, ProviderShare]) -> Evidence:
    whole = sum(share.time_ms for share in shares.values()) or 1.0
    parts = [
        f"{name} ran {plural(share.nodes, 'node')}, {share.time_ms / whole:.0%} of the time"
        for name, share in shares.items()
    ]
    return Evidence("providers", f"In the first inference {'; '.join(parts)}.", dict(shares))

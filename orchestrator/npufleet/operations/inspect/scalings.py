"""Which scalings `inspect --try` runs, which one their answers support, and writing it down."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from npufleet.errors import ModelError, UsageError
from npufleet.models import Model
from npufleet.models.description.settings import convert
from npufleet.models.description.sidecar import read_sidecar
from npufleet.models.description.sidecar_writer import write_sidecar
from npufleet.models.preprocessing import can_hold, held_range, in_channel_order
from npufleet.models.scaling import SCALINGS, distance, span, trace_input
from npufleet.results.findings import Finding
from npufleet.results.inspection import ScalingTrial

# Caffe's means go with its own channel order only.
NAMES = tuple(name + order for name in SCALINGS for order in ("", "-bgr") if name + order != "caffe")

_CHOOSE = "Judge by the answers and pictures, and name one with --choose. More photos may settle it too."


def usual_scalings(model: Model) -> list[ScalingTrial]:
    """Those that the input can hold, and the one in use. Raises ModelError for a model of no photos."""
    image, graph = model.layout["image"], model.source or model.file
    if image is None:
        raise ModelError(model.file.path, "takes tensors, not photos", "It has no scaling to try or choose.")
    held = held_range((model.file.inputs or graph.inputs)[0], trace_input(graph))
    own = ScalingTrial(
        name="current", mean=tuple(image["mean"]), std=tuple(image["std"]), bgr=image["bgr"], current=True
    )
    trials = []
    for name, scaling in SCALINGS.items():
        if len(scaling[0]) > image["channels"] or not can_hold(held, scaling):
            continue
        for bgr in (False, True)[: image["channels"]]:
            mean, std = in_channel_order(scaling, bgr)
            trial = ScalingTrial(name=name + "-bgr" * bgr, mean=tuple(mean), std=tuple(std), bgr=bgr)
            if trial.name in NAMES:
                trials.append(replace(own, name=trial.name) if _alike(trial, own) else trial)
    return trials if any(trial.current for trial in trials) else [own, *trials]


def named_scaling(scalings: Sequence[ScalingTrial], name: str) -> ScalingTrial:
    for scaling in scalings:
        if scaling.name == name:
            return scaling
    known = ", ".join(scaling.name for scaling in scalings if scaling.name in NAMES) or "none of the usual"
    raise UsageError(f"the model's input cannot take the scaling {name}", f"It can take {known}.")


def write_choice(model: Model, chosen: ScalingTrial, with_order: bool = True) -> Finding:
    assert model.arguments
    settings = _settings(chosen, with_order)
    path = write_sidecar(model.arguments.path, settings)
    return Finding(
        "scaling-written", "info", f"Wrote the scaling {chosen.name} to {path}: {', '.join(settings)}."
    )


def settle(model: Model, trials: Sequence[ScalingTrial]) -> tuple[ScalingTrial | None, list[Finding]]:
    """Write the scaling that the answers clearly support, if there is one, and say what was done."""
    best = max(trials, key=_support)
    if best.support is None:
        return None, _undecided("these outputs have no scores to rate them by")
    # One photo can favour a wrong scaling by luck, so the fewer there are, the more is asked of them.
    least, lead = 0.4 + 0.35 / len(best.inputs), 0.1 + 0.15 / len(best.inputs)
    if best.support < least:
        return None, _undecided("no scaling gives a clear answer for these photos")
    in_use = next(trial.bgr for trial in trials if trial.current)
    others = [trial for trial in trials if not _same_scaling(trial, best)]
    twins = [trial for trial in trials if trial is not best and trial not in others]
    # Answers tell little of the channel order, so changing it takes twice the lead.
    needed = lead if twins or best.bgr == in_use else 2 * lead
    if rivals := [trial.name for trial in others if best.support - _support(trial) < needed]:
        return None, _undecided(f"{', '.join((best.name, *rivals))} do about equally well")
    close = [trial for trial in twins if best.support - _support(trial) < 2 * lead]
    findings = []
    if close:
        best = best if best.bgr == in_use else close[0]
        message = f"Both channel orders do about equally well, so it stays {'BGR' if in_use else 'RGB'}."
        findings.append(Finding("channel-order-undecided", "info", message, _CHOOSE))
    if objection := _users_own(model, best, with_order=not close):
        return None, [objection]
    return best, [write_choice(model, best, with_order=not close), *findings]


def _users_own(model: Model, best: ScalingTrial, with_order: bool) -> Finding | None:
    """What the user wrote is replaced only when they say so."""
    assert model.arguments
    sidecar = read_sidecar(model.arguments.path)
    wanted = {key: convert(key, value) for key, value in _settings(best, with_order).items()}
    own = [key for key, value in wanted.items() if sidecar.settings.get(key, value) != value]
    if not own:
        return None
    message = f"The answers support {best.name}, but {sidecar.path} sets another {' and '.join(own)}."
    return Finding("scaling-undecided", "warning", message, f"Replace that with --choose {best.name}.")


def _support(trial: ScalingTrial) -> float:
    return trial.support or 0.0


def _undecided(why: str) -> list[Finding]:
    return [Finding("scaling-undecided", "warning", f"No scaling was written: {why}.", _CHOOSE)]


def _settings(trial: ScalingTrial, with_order: bool) -> dict[str, Any]:
    mean, std = (list(values) if len(values) > 1 else values[0] for values in (trial.mean, trial.std))
    return {"mean": mean, "std": std, **({"bgr": trial.bgr} if with_order or trial.bgr else {})}


def _same_scaling(one: ScalingTrial, other: ScalingTrial) -> bool:
    return one.name.removesuffix("-bgr") == other.name.removesuffix("-bgr")


def _alike(one: ScalingTrial, other: ScalingTrial) -> bool:
    """Whether they differ by no more than a quantized input's rounding."""
    if (one.bgr, len(one.mean), len(one.std)) != (other.bgr, len(other.mean), len(other.std)):
        return False
    first_channels = (span(([trial.mean[0]], [trial.std[0]])) for trial in (one, other))
    return distance(*first_channels) < 0.02

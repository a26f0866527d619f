"""Checking a model: against a fleet's facts, against SoCs, or by itself."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from npufleet.errors import UsageError
from npufleet.fleet.core import FleetCore
from npufleet.inference.request import ModelOptions, ModelRequest, PathLike, model_request
from npufleet.models import Model, load_model
from npufleet.models.description.sidecar import read_sidecar
from npufleet.platforms.catalogue import find_soc
from npufleet.results.document import Run
from npufleet.results.folder import RunFolder
from npufleet.results.inspection import InspectResult
from npufleet.results.recorder import Recorder

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Inspection(FleetCore):
    def inspect(
        self, model: PathLike, *, out: PathLike | None = None, **options: Unpack[ModelOptions]
    ) -> Run[InspectResult]:
        """Check a model file or a release against each board's facts. An error finding fails the board."""
        from npufleet.operations.inspect import inspect_board

        request = model_request(model, options)
        original = _onnx_original(request, options)
        return self._simply(
            "inspect", InspectResult, out, lambda target: inspect_board(target, request, original)
        )


def inspect(
    model: PathLike,
    targets: str | Sequence[str] = (),
    *,
    bsp: str | None = None,
    out: PathLike | None = None,
    **options: Unpack[ModelOptions],
) -> Run[InspectResult]:
    """Describe and check a model file with no board: one result for each SoC in `targets`, or just one."""
    from npufleet.operations.inspect import inspect_file, inspect_soc, supposed_facts

    words = ",".join([targets] if isinstance(targets, str) else targets)
    socs = {soc.id: soc for soc in map(find_soc, words.split(",") if targets else ())}
    if not socs and (bsp or options.get("backend")):
        raise UsageError(
            f"a {'BSP' if bsp else 'backend'} needs a target", "Add --target SOC, such as imx8mp."
        )
    supposed = [supposed_facts(soc, bsp) for soc in socs.values()]
    request = model_request(Path(model), options)
    assert request.model
    original = _onnx_original(request, options)
    recorder = Recorder("inspect", InspectResult, [], RunFolder.create(out, "inspect") if out else None)
    results = [inspect_soc(request, original, facts) for facts in supposed]
    return recorder.finish(results=results or [inspect_file(request.name, request.model, original)])


def _onnx_original(request: ModelRequest, options: ModelOptions) -> Model | None:
    source = options.get("source") or (request.model and read_sidecar(request.model.file.path).source)
    return load_model(source) if source and Path(source).suffix.lower() == ".onnx" else None

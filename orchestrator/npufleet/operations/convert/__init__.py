"""`convert`: make a file that the targets' NPUs take, and show that it still gives its source's answers."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from npufleet.board.target import Target
from npufleet.conversion.samples import choose_samples
from npufleet.errors import as_deploy_error
from npufleet.inference.inputs import find_inputs
from npufleet.inventory import Board, Inventory
from npufleet.models import load_model
from npufleet.models.description.settings import checked_overrides
from npufleet.models.description.sidecar import read_sidecar
from npufleet.operations import parsers
from npufleet.operations.base import Operation
from npufleet.operations.convert.outcome import convert_model
from npufleet.operations.convert.request import ConvertRequest
from npufleet.operations.inspect import soc_ids, supposed_facts
from npufleet.operations.model_options import ReadingOptions
from npufleet.operations.options import Option, argument, option, several, switch
from npufleet.operations.parsers import PathLike
from npufleet.platforms.catalogue import find_soc
from npufleet.results.boards import Facts
from npufleet.results.conversion import ConvertResult
from npufleet.results.document import Run
from npufleet.results.folder import RunFolder
from npufleet.results.recorder import Recorder
from npufleet.results.records import ModelId, failure

_TIMEOUT_S = 1200.0


class Convert(ReadingOptions, Operation[ConvertResult]):
    """Make a file of MODEL that an NPU takes, and show that it still gives MODEL's answers.

    A float model is quantized to int8 with the photos of --calibrate; an integer one is repaired. It needs
    no board: --target, which may repeat, names a SoC, and --board asks boards what they are. MODEL is never
    changed. Exits 1 if the answers differ, or if a target still cannot run the result.
    """

    command_name, result_type = "convert", ConvertResult
    unlisted = ("force", "compiler_args")

    model = argument(parsers.path, holds="file")
    output: Option[PathLike] = Option(
        parsers.path, "The new .tflite or .onnx file.", "", "FILE", flags=("-o", "--output"), required=True
    )
    calibrate = several(
        parsers.paths, "Photos or tensors like those that it will see.", metavar="INPUT...", holds="inputs"
    )
    targets = several(
        soc_ids,
        "A SoC, as imx93 or genio700 (any NPU).",
        metavar="SOC",
        key="target",
        flags=("-t", "--target"),
    )
    cut_at = several(parsers.texts, "End the model at these tensors.", metavar="TENSOR...")
    per_tensor = switch("Give each layer's weights one scale, not one for each channel.")
    timeout_s = option(parsers.duration_s, "The deadline for each converter (20m).", metavar="DURATION")

    def prepare(self) -> None:
        self._facts = [supposed_facts(find_soc(soc), None) for soc in self.targets]
        self._board_facts: dict[str, Facts] = {}
        self._simulated: bool | None = None
        model = load_model(self.model, source=self.source, labels=self.labels, overrides=self.layout or {})
        sidecar = read_sidecar(model.file.path)
        original = self.source or sidecar.source
        inputs, self.findings = find_inputs(self.calibrate)
        self._request = ConvertRequest(
            model=model,
            original=Path(original) if original else None,
            settings={**sidecar.settings, **checked_overrides(self.layout or {})},
            output=Path(self.output).expanduser(),
            samples=choose_samples(model, [item.path for item in inputs]) if inputs else None,
            cut_at=self.cut_at,
            per_tensor=self.per_tensor,
            conf=self.conf,
            iou=self.iou,
            timeout_s=self.timeout_s or _TIMEOUT_S,
        )
        self._request.check()
        if self.targets:
            self._request.check_targets(self._facts)

    def select(self, inventory: Inventory | None, boards: Sequence[Board]) -> Sequence[Board]:
        """Targets stand in for the boards. So does a play's `localhost`, which is no target."""
        chosen = () if self.targets else [board for board in boards if board.name != "localhost"]
        if not (chosen or self.targets):
            self._request.check_targets([])
        return chosen

    def claim_folder(self, targets: Sequence[Target], out: PathLike | None) -> RunFolder:
        """Its comparison with the source is kept, with or without boards."""
        return RunFolder.create(out, self.command_name)

    def on_board(self, target: Target, folder: RunFolder | None) -> Sequence[ConvertResult]:
        """A board only gives its facts. It has a result of its own only if that fails."""
        self._board_facts[target.name] = target.facts()
        if target.simulated:
            self._simulated = True
        return ()

    def finish(self, recorder: Recorder[ConvertResult]) -> Run[ConvertResult]:
        if recorder.results and not self._board_facts:
            return recorder.finish()
        boards = {(facts.soc, facts.bsp): facts for _, facts in sorted(self._board_facts.items())}
        targets = [*self._facts, *(facts for facts in boards.values() if facts.soc)]
        file = self._request.model.file
        try:
            self._request.check_targets(targets)
            with tempfile.TemporaryDirectory(prefix="npufleet-convert-", ignore_cleanup_errors=True) as work:
                result = convert_model(self._request, targets, Path(work), recorder.folder, self.listener)
        except Exception as fault:
            result = ConvertResult(board=None, **failure(as_deploy_error(fault)))
        result = replace(
            result,
            model=ModelId(file.path.stem, file.sha256),
            source_bytes=file.size,
            simulated=self._simulated,
        )
        return recorder.finish(results=[result, *recorder.results])

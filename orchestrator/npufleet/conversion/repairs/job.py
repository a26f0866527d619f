"""What each repair is given, and what they make together."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from npufleet.conversion.repairs.needs import Needs
from npufleet.errors import ModelError
from npufleet.models import Model, ModelFile, Tensor
from npufleet.models.description.metadata import stated_in
from npufleet.models.description.settings import checked_overrides
from npufleet.models.layout import build_layout
from npufleet.models.reader import read_model
from npufleet.models.tflite.edit import TfliteGraph
from npufleet.results.conversion import Step
from npufleet_agent.layout import Layout, head_of

if TYPE_CHECKING:
    from npufleet.models.onnx.edit import OnnxGraph


@dataclass(frozen=True)
class Repaired:
    """A repaired file. With no `steps`, it computes just what its source does.

    `origins` are the source's tensors that became the outputs. If `exact`, the outputs hold the very values
    of those, which `check_exact` proves. If `decoded_anew`, deploy now does what the end of the graph did,
    so the decoded answers deserve a comparison as well, unless the source's are the fault that was mended.
    `settings` go in the YAML file beside the model.
    """

    path: Path
    steps: tuple[Step, ...]
    exact: bool
    settings: Mapping[str, Any]
    origins: tuple[Tensor, ...]
    decoded_anew: bool


@dataclass
class RepairJob:
    """`model` is the source. Its tensors keep their numbers in the graph until the last repair is done."""

    model: Model
    needs: Needs
    folder: Path
    cut_at: tuple[str, ...]
    settings: dict[str, Any] = field(default_factory=dict)
    exact: bool = True
    decoded_anew: bool = False

    def decoding_settings(self) -> dict[str, Any]:
        """What the source's outputs showed, and the outputs of a cut may not."""
        keypoints = head_of(self.model.layout).get("keypoints")
        family = {"family": self.model.layout["family"]} if self.model.cuts else {}
        return {
            "task": self.model.layout["task"],
            **family,
            **({"kpt_shape": keypoints} if keypoints else {}),
        }

    def decodes_alike(self, graph: TfliteGraph | OnnxGraph, settings: Mapping[str, Any]) -> bool:
        """Whether deploy takes this graph for the source's family and task, with as many classes."""
        path, trial = self.folder / f"trial.{self.model.file.format}", graph.copy()
        trial.prune()
        trial.save(path)
        try:
            layout = self._layout(read_model(path), settings)
        except ModelError:
            return False
        finally:
            path.unlink()
        source = self.model.layout
        return (
            layout["task"] == source["task"]
            and layout["family"] == source["family"].removesuffix("-end2end")
            and head_of(source).get("classes") in (None, head_of(layout).get("classes"))
        )

    def keep_preprocessing(self, result: ModelFile) -> None:
        """State what deploy would guess differently of the result. The rest stays a guess, and says so."""
        before, after = self.model.layout["image"], self._layout(result, self.settings)["image"]
        if before and after:
            old, new = dict(before), dict(after)
            for keys in (("mean", "std"), ("resize",), ("bgr",)):
                if any(old[key] != new[key] for key in keys):
                    self.settings.update((key, old[key]) for key in keys)

    def _layout(self, file: ModelFile, settings: Mapping[str, Any]) -> Layout:
        stated, given = stated_in(file.metadata), checked_overrides(settings)
        return build_layout(file, file, stated, given, len(self.model.labels)).layout

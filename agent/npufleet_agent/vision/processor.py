"""The work around a model's inference: reading an input, preparing it, decoding and drawing."""

from __future__ import annotations

import copy
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from npufleet_agent.layout import Layout, TensorSpec, head_of
from npufleet_agent.vision.arrays import input_hint, is_array_file, read_arrays
from npufleet_agent.vision.decoders import DECODERS
from npufleet_agent.vision.decoders.base import HeadOutputs, ImplausibleError
from npufleet_agent.vision.geometry import PhotoFit, place
from npufleet_agent.vision.hooks import HOOK_CONF, HOOK_IOU, PHOTO_BOX_HINT, HookContext, Hooks
from npufleet_agent.vision.photos import LETTERBOX_GREY, pixel_table, read_photo, to_tensor
from npufleet_agent.vision.records import Array, InputError, Json, UprightPhoto
from npufleet_agent.vision.tensors import Features, dequantize, parts_of, quantize

_MAX_LISTED_VALUES = 256


@dataclass(frozen=True)
class Sample:
    """One input: a photo, or one array for each of the model's inputs."""

    name: str
    photo: UprightPhoto | None = None
    arrays: tuple[Array, ...] = ()


@dataclass(frozen=True)
class Prepared:
    """`tensors` go to the model as they are. `fit` is None if the input was not a photo."""

    tensors: list[Array]
    photo: UprightPhoto | None = None
    fit: PhotoFit | None = None
    context: HookContext | None = None


class Processor:
    """Reads, prepares, decodes and draws for one model. It keeps nothing between inputs.

    `conf` and `iou` default to the layout's. `top` is how many classes a classifier lists. `hooks` holds
    the keywords of `Hooks`, whose functions take the place of ours.
    """

    def __init__(
        self,
        layout: Layout,
        labels: Sequence[str],
        conf: float | None = None,
        iou: float | None = None,
        top: int = 5,
        hooks: Json | None = None,
    ) -> None:
        self._task = layout["task"]
        self._inputs = layout["inputs"]
        self._outputs = layout["outputs"]
        self._image = layout.get("image")
        self._head = head_of(layout)
        self._labels = labels
        self.hooks = Hooks(**hooks) if hooks else None
        usual_conf, usual_iou = (HOOK_CONF, HOOK_IOU) if self._hook("decode") else (0.0, 1.0)
        self.conf = self._head.get("conf", usual_conf) if conf is None else conf
        self._iou = self._head.get("iou", usual_iou) if iou is None else iou
        self._top = top
        self._size = (self._image["width"], self._image["height"]) if self._image else (0, 0)
        self._table = pixel_table(self._image, self._inputs[0]) if self._image else np.empty(0)

    @property
    def takes_photos(self) -> bool:
        return bool(self._image or self._hook("prepare"))

    def read(self, data: bytes, name: str) -> Sample:
        if is_array_file(data, name):
            return Sample(name, arrays=read_arrays(data, name, self._inputs))
        if not self.takes_photos:
            raise InputError(f"{name}: this model takes tensors, not photos", input_hint(self._inputs))
        is_whole = self._hook("prepare") or self._hook("draw")
        return Sample(name, photo=read_photo(data, name, sys.maxsize if is_whole else max(self._size)))

    def prepare(self, sample: Sample) -> Prepared:
        photo = fed = sample.photo
        context = self._context(photo) if self.hooks else None
        if photo and context and (hooks := self._hook("prepare")):
            made = hooks.prepare(photo, context, self._inputs)
            if isinstance(made, list):
                return Prepared(made, photo, hooks.fit(photo, context, self._size), context)
            if self._image is None:
                raise InputError(f"{hooks.name}: prepare returned an image, but this model takes tensors")
            fed = made
        if photo is None or fed is None or self._image is None:
            return Prepared(list(sample.arrays), context=context)
        fit = place(
            (photo.width, photo.height), self._size, self._image["resize"], self._head.get("centred", True)
        )
        batch, padding = self._inputs[0]["shape"][0], self._head.get("padding", LETTERBOX_GREY)
        tensor = to_tensor(fed, fit, self._image, self._table, batch, padding)
        if context:
            context.photo_box = (fit.left, fit.top, fit.left + fit.width, fit.top + fit.height)
        return Prepared([tensor], photo, fit, context)

    def generated(self, seed: int) -> list[Array]:
        """Noise in each input's own range; the same for one seed on every version of numpy."""
        random = np.random.RandomState(seed)
        if not self._image:
            return [_noise(random, spec) for spec in self._inputs]
        shape = self._inputs[0]["shape"]
        rows = np.arange(len(self._table)).reshape((-1, 1, 1) if self._image["channels_first"] else -1)
        return [np.ascontiguousarray(self._table[rows, random.randint(0, 256, shape, dtype=np.uint8)])]

    def decode(self, prepared: Prepared, outputs: list[Array]) -> Json:
        """The answer, as the JSON fields of one input's entry. Without a photo, boxes are in input pixels.

        Where the values refute a family that was guessed, the tensors come back, and `undecoded` says why.
        """
        outputs = self._shaped(outputs)
        photo = prepared.photo
        decoded: Json = {} if photo is None else {"width": photo.width, "height": photo.height}
        if hooks := self._hook("decode"):
            answer = hooks.decode(list(self.dequantized(outputs).values()), self._context_of(prepared))
            summaries = {"tensors": self._summaries(outputs)} if list(answer) == ["extra"] else {}
            return {**decoded, **answer, **summaries}
        if self._task == "raw" or not self._image:
            decoded["tensors"] = self._summaries(outputs)
        kind = self._head.get("kind", self._task)
        if self._task == "raw" and kind not in DECODERS:
            return decoded
        divided = HeadOutputs(
            head=self._head,
            levels=[parts_of(level, outputs, self._outputs) for level in self._head["levels"]],
            prototypes=self._prototypes(outputs),
            fit=prepared.fit or place(self._size, self._size, "stretch"),
            labels=self._labels,
            conf=self.conf,
            iou=self._iou,
            top=self._top,
        )
        try:
            decoded.update(DECODERS[kind](divided))
        except ImplausibleError as reason:
            return {**decoded, "tensors": self._summaries(outputs), "undecoded": str(reason)}
        if self.hooks and photo and not prepared.fit and ("detections" in decoded or "segments" in decoded):
            raise InputError(f"{self.hooks.name}: prepare did not say where it put the photo", PHOTO_BOX_HINT)
        return decoded

    def draw(self, prepared: Prepared, decoded: Json, outputs: list[Array] | None = None) -> bytes | None:
        """The photo with the answer on it, as JPEG. None if there is no photo or nothing to draw.

        A model that gives a map or a picture is drawn from its `outputs`.
        """
        photo, fit, kind = prepared.photo, prepared.fit, self._head.get("kind")
        if photo and (hooks := self._hook("draw")):
            return hooks.draw(photo, decoded, self._context_of(prepared))
        is_users = bool(self._hook("decode")) and "tensors" not in decoded
        if photo and fit and self._image and not is_users and outputs and kind in ("heatmap", "image"):
            from npufleet_agent.vision.maps import draw_heat_map, draw_image

            part = parts_of(self._head["levels"][0], self._shaped(outputs), self._outputs)["pixels"]
            return (
                draw_heat_map(part, photo, fit)
                if kind == "heatmap"
                else draw_image(part, photo, fit, self._image["bgr"])
            )
        if photo is None or (self._task == "raw" and not is_users) or "undecoded" in decoded:
            return None
        from npufleet_agent.vision.pictures import draw

        return draw(photo, decoded)

    def dequantized(self, outputs: list[Array]) -> dict[str, Array]:
        """Every output's real values, by name."""
        named: dict[str, Array] = {}
        for index, (spec, raw) in enumerate(zip(self._outputs, self._shaped(outputs))):
            name = spec["name"] if spec["name"] and spec["name"] not in named else f"{spec['name']}#{index}"
            named[name] = dequantize(raw, spec)
        return named

    def slices(self, outputs: list[Array]) -> dict[str, Array]:
        """Real values by meaning, each with a row for a candidate. NaN is kept, since it is evidence."""
        if self._task == "raw":
            return self.dequantized(outputs)
        outputs = self._shaped(outputs)
        levels = self._head["levels"]
        parts = {
            name if len(levels) == 1 else f"{name}.{index}": part
            for index, level in enumerate(levels)
            for name, part in parts_of(level, outputs, self._outputs).items()
        }
        prototypes = self._prototypes(outputs)
        if prototypes:
            parts["prototypes"] = prototypes
        return {name: dequantize(part.raw.T, part.spec).astype(np.float32) for name, part in parts.items()}

    def _hook(self, function: str) -> Hooks | None:
        return self.hooks if self.hooks and function in self.hooks.functions else None

    def _context(self, photo: UprightPhoto | None) -> HookContext:
        context = HookContext(photo, self._inputs, self._labels)
        context.conf, context.iou = self.conf, self._iou
        return context

    def _context_of(self, prepared: Prepared) -> HookContext:
        """An input may be decoded again, with other thresholds than it was prepared with."""
        context = prepared.context or self._context(prepared.photo)
        if (context.conf, context.iou) != (self.conf, self._iou):
            context = copy.copy(context)
            context.conf, context.iou = self.conf, self._iou
        return context

    def _summaries(self, outputs: list[Array]) -> list[Json]:
        return [_summary(name, real) for name, real in self.dequantized(outputs).items()]

    def _shaped(self, outputs: list[Array]) -> list[Array]:
        """A runtime that knows no shapes hands over flat outputs."""
        if len(outputs) != len(self._outputs):
            raise InputError(
                f"the model gave {len(outputs)} outputs where {len(self._outputs)} were expected",
                "If it is compiled, check that --source names its original.",
            )
        shaped = []
        for raw, spec in zip(map(np.asarray, outputs), self._outputs):
            shape = spec["shape"]
            fits = shape and None not in shape and raw.size == int(np.prod(shape))
            shaped.append(raw.reshape(shape) if fits and raw.ndim != len(shape) else raw)
        return shaped

    def _prototypes(self, outputs: list[Array]) -> Features | None:
        where = self._head.get("prototypes")
        return Features(where, outputs, self._outputs) if where else None


def _noise(random: np.random.RandomState, spec: TensorSpec) -> Array:
    dtype: np.dtype[Any] = np.dtype(spec["dtype"])
    if dtype.kind in "iu" and (spec["scale"] or dtype.itemsize == 1):
        limits = np.iinfo(dtype)
        return np.asarray(random.randint(limits.min, limits.max + 1, spec["shape"], dtype=dtype))
    # Wide integers are mostly indices, and only 0 and 1 are sure to be in range.
    values = np.asarray(random.random_sample(spec["shape"]))
    return np.asarray(values > 0.5 if dtype.kind == "b" else quantize(values, spec))


def _summary(name: str, real: Array) -> Json:
    summary: Json = {"name": name, "shape": list(real.shape), "dtype": real.dtype.name}
    summary.update(min=None, max=None, mean=None)
    if real.dtype.kind not in "biuf":
        return summary
    known = real[np.isfinite(real)]
    if known.size:
        mean = _number(known.mean(dtype=np.float64).item())
        summary.update(min=_number(known.min().item()), max=_number(known.max().item()), mean=mean)
    if real.size <= _MAX_LISTED_VALUES:
        summary["values"] = [_number(value) for value in real.ravel().tolist()]
    return summary


def _number(value: float) -> float | None:
    if not isinstance(value, float):
        return value
    return float(f"{value:.7g}") if math.isfinite(value) else None

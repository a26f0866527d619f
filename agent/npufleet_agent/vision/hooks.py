"""Runs the user's own `prepare`, `decode` and `draw`, and reports their faults at the user's line."""

from __future__ import annotations

import functools
import io
import sys
import traceback
from binascii import crc32
from types import ModuleType
from typing import TYPE_CHECKING, Any, Callable, Sequence

import numpy as np

from npufleet_agent.layout import TensorSpec
from npufleet_agent.vision.arrays import fit_arrays
from npufleet_agent.vision.geometry import PhotoFit
from npufleet_agent.vision.hook_answers import checked_answer
from npufleet_agent.vision.records import Array, InputError, Json, UprightPhoto

if TYPE_CHECKING:
    from PIL.Image import Image

# What a decode hook is told where neither the user nor a known family gives them.
HOOK_CONF, HOOK_IOU = 0.25, 0.7
PHOTO_BOX_HINT = "In prepare, set context.photo_box to x1, y1, x2, y2 of the photo in the input's pixels."


class HookContext:
    """What the hooks are told of one input. They may add attributes, to hand values on to each other."""

    def __init__(self, photo: UprightPhoto | None, inputs: list[TensorSpec], labels: Sequence[str]) -> None:
        self.width = photo.width if photo else None
        self.height = photo.height if photo else None
        self.input_shapes = [tuple(spec["shape"]) for spec in inputs]
        self.labels = tuple(labels)
        self.conf, self.iou = HOOK_CONF, HOOK_IOU
        self.photo_box: Sequence[float] | None = None

    def to_photo(self, points: Any) -> Array:
        """Map boxes or (x, y) pairs from the input's pixels to the photo's, clipped to the photo."""
        pairs = np.asarray(points, np.float64).reshape(-1, 2)
        if self.width and self.height:
            if self.photo_box is None:
                raise ValueError(f"the photo's place in the input is unknown. {PHOTO_BOX_HINT}")
            start, end = np.asarray(self.photo_box, np.float64).reshape(2, 2)
            size = np.array([self.width, self.height])
            pairs = np.clip((pairs - start) * size / (end - start), 0, size)
        return pairs.reshape(np.shape(points))


class Hooks:
    """The file `name`, whose text is `source` or lies at `path`. It runs when a function is first needed."""

    def __init__(
        self, name: str, functions: Sequence[str], source: str | None = None, path: str | None = None
    ) -> None:
        self.name, self.functions = name, functions
        if path:
            with open(path, encoding="utf-8") as file:
                source = file.read()
        self._source = source or ""

    def load(self) -> ModuleType:
        module: ModuleType = self._guarded(lambda: _module(self.name, self._source))
        return module

    def prepare(
        self, photo: UprightPhoto, context: HookContext, inputs: list[TensorSpec]
    ) -> UprightPhoto | list[Array]:
        """Give the model's tensors, or a changed photo that is still to be fitted to the model."""
        from PIL.Image import Image

        made = self._call("prepare", _full_size(photo), context)
        if made is None:
            raise InputError(f"{self.name}: prepare returned nothing", "Return an array or a PIL image.")
        if not isinstance(made, Image):
            name = f"{self.name}: what prepare returned"
            return list(self._checked("prepare", lambda: fit_arrays(made, name, inputs)))
        if made.size != (photo.width, photo.height):
            raise InputError(
                f"{self.name}: prepare returned an image of another size, in which objects have moved",
                f"To resize it yourself, return an array. {PHOTO_BOX_HINT}",
            )
        return UprightPhoto(made.convert("RGB"), photo.width, photo.height)

    def fit(self, photo: UprightPhoto, context: HookContext, size: tuple[int, int]) -> PhotoFit | None:
        """Where `prepare` says that it put the photo in an input of this size."""
        if context.photo_box is None:
            return None
        try:
            left, top, right, bottom = (round(float(edge)) for edge in context.photo_box)
            if right > left and bottom > top:
                return PhotoFit(photo.width, photo.height, *size, right - left, bottom - top, left, top)
        except (TypeError, ValueError, OverflowError):
            pass
        raise InputError(f"{self.name}: context.photo_box is {context.photo_box!r}", PHOTO_BOX_HINT)

    def decode(self, outputs: list[Array], context: HookContext) -> Json:
        # Copies, since the outputs may be saved or compared afterwards.
        made = self._call("decode", [array.copy() for array in outputs], context)
        answer: Json = self._checked("decode", lambda: checked_answer(made, context.labels, context.conf))
        return answer

    def draw(self, photo: UprightPhoto, answer: Json, context: HookContext) -> bytes:
        import copy

        from PIL.Image import Image

        image = _full_size(photo)
        made = self._call("draw", image, copy.deepcopy(answer), context)
        if not (made is None or isinstance(made, Image)):
            hint = "Return a PIL image, or draw on the one given and return nothing."
            raise InputError(f"{self.name}: draw returned {type(made).__name__}, not an image", hint)
        stream = io.BytesIO()
        self._checked("draw", lambda: (made or image).convert("RGB").save(stream, "JPEG", quality=88))
        return stream.getvalue()

    def _call(self, function: str, *arguments: Any) -> Any:
        module = self.load()
        return self._guarded(lambda: getattr(module, function)(*arguments))

    def _checked(self, function: str, step: Callable[[], Any]) -> Any:
        try:
            return step()
        except (TypeError, ValueError, OverflowError, OSError) as fault:
            hint = "docs/hooks.md says what each hook returns."
            raise InputError(f"{self.name}: what {function} returned cannot be used: {fault}", hint) from None

    def _guarded(self, step: Callable[[], Any]) -> Any:
        try:
            return step()
        except (Exception, SystemExit) as fault:
            frames = traceback.walk_tb(fault.__traceback__)
            lines = [line for frame, line in frames if frame.f_code.co_filename == self.name]
            reason = str(fault)
            if isinstance(fault, SyntaxError) and fault.filename == self.name and fault.lineno:
                lines, reason = [fault.lineno], f"{fault.msg}, for Python {sys.version.split()[0]}"
            message = f"{type(fault).__name__}: {reason}"
            if not lines:
                hint = (
                    "Define prepare(image, context), decode(outputs, context), draw(image, answer, context)."
                )
                raise InputError(f"{self.name}: a hook cannot be called: {message}", hint) from None
            text = "".join(self._source.split("\n")[lines[-1] - 1 : lines[-1]]).strip()
            raise InputError(f"{self.name}:{lines[-1]}: {message}", f"The line is: {text}") from None


@functools.lru_cache(maxsize=8)
def _module(name: str, source: str) -> ModuleType:
    module = ModuleType(f"npufleet_hooks_{crc32(source.encode()):x}")
    # On the laptop, standard output is kept for the result document.
    vars(module)["print"] = functools.partial(print, file=sys.stderr)
    # dataclasses look a class's module up there.
    sys.modules[module.__name__] = module
    exec(compile(source, name, "exec", dont_inherit=True), vars(module))
    return module


def _full_size(photo: UprightPhoto) -> Image:
    """A copy, which a hook may change."""
    return photo.image.resize((photo.width, photo.height))

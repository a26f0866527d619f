"""A frame's result in a small part of its usual memory, since a video has thousands."""

from __future__ import annotations

import dataclasses
import sys
import zlib
from typing import Any

import msgspec

from npufleet.results.records import InputResult

_ANSWERS = ("detections", "classes", "segments", "tensors", "embedding")


class _PackedAnswer:
    """Unpacks a field at each use. An instance's own value of the field comes first."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, item: PackedInput, owner: type) -> Any:
        if self._name not in item.packed_names:
            return None
        return getattr(msgspec.msgpack.decode(zlib.decompress(item.answers), type=InputResult), self._name)


class PackedInput(InputResult):
    """Reads like the InputResult that it was made `of`, and holds that one's answers compressed."""

    answers: bytes
    packed_names: str
    detections: Any = _PackedAnswer()
    classes: Any = _PackedAnswer()
    segments: Any = _PackedAnswer()
    tensors: Any = _PackedAnswer()
    embedding: Any = _PackedAnswer()

    @classmethod
    def of(cls, item: InputResult) -> PackedInput:
        fields = ((field, getattr(item, field.name)) for field in dataclasses.fields(item))
        # The class has the defaults.
        values = {field.name: value for field, value in fields if value != field.default}
        answers = {name: values.pop(name) for name in _ANSWERS if name in values}
        values["packed_names"] = sys.intern(" ".join(answers))
        values["answers"] = zlib.compress(msgspec.msgpack.encode({"input": "", **answers}))
        values["input"] = sys.intern(item.input)
        packed = object.__new__(cls)
        for name, value in values.items():
            object.__setattr__(packed, name, value)
        return packed

"""TFLite with MediaTek's stable delegate, which `load_delegate` cannot load. Experimental.

The library exports one struct, whose plugin makes the delegate from a TFLiteSettings FlatBuffer.
"""

from __future__ import annotations

import ctypes
import re
import struct
import sys
from ctypes import POINTER, c_char_p, c_void_p
from typing import Any

from npufleet_agent.calls import Failure
from npufleet_agent.protocol import Message
from npufleet_agent.runtimes import tflite

# Older interpreters crash on a delegate of the opaque kind.
_OLDEST_TFLITE = (2, 14)
# Places in the vtables of TFLiteSettings and of the vendor's table. That differs by the delegate's version:
# 1.0 has the NeuronDelegateSettings of IoT Yocto v24.0, and 1.4 the MtkNeuronSettings of TFLite itself.
_VENDOR_SLOT = 36
_OPTION_SLOTS = {
    "1.0": {"allow_fp16": 10, "operation_check_mode": 32},
    "1.4": {"operation_check_mode": 10, "allow_fp16": 12},
}
_VALUES = {"false": 0, "true": 1, "0": 0, "1": 1, "2": 2}


class _Plugin(ctypes.Structure):
    _fields_ = (("create", ctypes.CFUNCTYPE(c_void_p, c_void_p)),)


class _Exported(ctypes.Structure):
    _fields_ = (("abi", c_char_p), ("name", c_char_p), ("version", c_char_p), ("plugin", POINTER(_Plugin)))


class _StableDelegate:
    """All that an Interpreter asks of a delegate."""

    def __init__(self, library: str, options: dict[str, str]) -> None:
        exported = _Exported.in_dll(ctypes.CDLL(library), "TFL_TheStableDelegate")
        if not (exported.abi or b"").startswith(b"1."):
            raise ValueError(f"its ABI version is {exported.abi!r}, and only 1 is known")
        data, root = settings_buffer(options, (exported.version or b"").decode(errors="replace"))
        self._settings = ctypes.create_string_buffer(data)
        self._address: int = exported.plugin.contents.create(ctypes.addressof(self._settings) + root)
        if not self._address:
            raise ValueError("it made no delegate")

    def _get_native_delegate_pointer(self) -> int:
        return self._address


class Stable(tflite.TFLite):
    def _delegate(self, library: str) -> Any:
        return _StableDelegate(library, self._plan.get("options") or {})


def opener(plan: Message) -> type[Stable]:
    tflite.opener(plan)
    version = getattr(sys.modules[plan["runtime"]], "__version__", "")
    if plan["runtime"] == "tflite_runtime" and tuple(map(int, re.findall(r"\d+", version))) < _OLDEST_TFLITE:
        raise Failure(
            f"the stable delegate needs TFLite 2.14 or newer, and this is {version}", code="runtime"
        )
    return Stable


def settings_buffer(options: dict[str, str], version: str) -> tuple[bytes, int]:
    """A TFLiteSettings that holds only the vendor's table, and where its root table starts."""
    fields, slots = {}, _OPTION_SLOTS.get(".".join(version.split(".")[:2]))
    for key, value in options.items():
        if key not in _OPTION_SLOTS["1.0"] or value.lower() not in _VALUES:
            raise ValueError(
                f"it takes allow_fp16 (true, false) and operation_check_mode (0 to 2), not {key}"
            )
        if not _VALUES[value.lower()]:
            continue
        if slots is None:
            raise ValueError(
                f"the settings of its version, {version}, are not known. To load it with its own defaults, "
                "set allow_fp16 to false and operation_check_mode to 0 in delegate_options"
            )
        fields[slots[key]] = _VALUES[value.lower()]
    vendor, vendor_start = _table(fields)
    root, root_start = _table({_VENDOR_SLOT: 4 + vendor_start})
    return struct.pack("<I", 4 + root_start) + root + vendor, 4 + root_start


def _table(fields: dict[int, int]) -> tuple[bytes, int]:
    """A vtable and then its table, with four bytes for each field; and where the table starts."""
    slots = [0] * (_VENDOR_SLOT // 2 + 2)
    slots[:2] = 2 * len(slots), 4 + 4 * len(fields)
    for place, slot in enumerate(fields):
        slots[slot // 2] = 4 + 4 * place
    return struct.pack(f"<{len(slots)}Hi{len(fields)}I", *slots, slots[0], *fields.values()), slots[0]

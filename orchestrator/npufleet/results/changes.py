"""What differs between two runs of a model on one board, in words."""

from __future__ import annotations

import os
from collections import Counter

from npufleet.results.records import ModelResult, typical_ms
from npufleet.results.things import things


def changes(before: ModelResult, now: ModelResult) -> list[str]:
    """The status, backend, steady time, and the objects that each input gained or lost."""
    lines = [f"{before.status} -> {now.status}"] if before.status != now.status else []
    if before.backend and now.backend and before.backend.name != now.backend.name:
        lines.append(f"backend {before.backend.name} -> {now.backend.name}")
    if before.npu and now.npu and before.npu.verdict != now.npu.verdict:
        lines.append(f"NPU {before.npu.verdict} -> {now.npu.verdict}")
    old_ms, new_ms = typical_ms(before.timing), typical_ms(now.timing)
    if old_ms and new_ms:
        lines.append(f"steady {old_ms:.2f} -> {new_ms:.2f} ms ({new_ms / old_ms - 1:+.0%})")
    old, new = _objects(before), _objects(now)
    differences = [line for path in new if (line := _difference(path, old.get(path), new[path]))]
    listed = {item.input for item in now.inputs}
    differences += [f"{os.path.basename(path)}: gone" for path in old if path not in listed and listed]
    is_decoded = any(item.tensors is None and item.embedding is None for item in now.inputs)
    return lines + (differences or (["the same objects"] if new and is_decoded else []))


def _objects(result: ModelResult) -> dict[str, Counter[str]]:
    """By input, with a video's frames together. A classifier's object is its best class."""
    found: dict[str, Counter[str]] = {}
    for item in result.inputs:
        if item.status == "ok":
            found.setdefault(item.input, Counter()).update(things(item))
    return found


def _difference(path: str, old: Counter[str] | None, new: Counter[str]) -> str | None:
    if old is None:
        return f"{os.path.basename(path)}: new" + (f", with {_counted(new)}" if new else "")
    parts = [
        f"{word} {_counted(some)}" for word, some in (("gained", new - old), ("lost", old - new)) if some
    ]
    return f"{os.path.basename(path)}: {'; '.join(parts)}" if parts else None


def _counted(found: Counter[str]) -> str:
    return ", ".join(f"{count} {name}" for name, count in found.most_common())

"""What an input's answer holds, by name and count."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from npufleet.results.records import ClassScore, Detection, InputResult, Segment


def class_name(found: Detection | ClassScore | Segment) -> str:
    return found.label or f"class {found.class_id}"


def things(*items: InputResult) -> Counter[str]:
    """Count the answers' objects or regions by name. Of a classifier's, only the best class counts."""
    return Counter(
        class_name(found)
        for item in items
        for found in item.detections or item.segments or (item.classes or ())[:1]
    )


def counts(names: Iterable[str] | Counter[str]) -> list[str]:
    """Give each name once with its count, as `3 bolt`, the commonest first."""
    ranked = sorted(Counter(names).items(), key=lambda entry: (-entry[1], entry[0]))
    return [f"{count} {name}" for name, count in ranked]

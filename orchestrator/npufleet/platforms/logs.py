"""What a runtime's log means, by the table of known lines in `data/logs.yml`."""

from __future__ import annotations

import functools
import re
from collections import Counter
from dataclasses import dataclass

from npufleet.platforms.catalogue import backends, read_table
from npufleet.results.encoding import from_data
from npufleet.results.findings import Finding, Severity

_COLOUR = re.compile(r"\x1b\[[0-9;]{0,20}m")
_PLACED = re.compile(r"placed on \[(\w{1,60})\]\. Number of nodes: ([0-9]{1,9})")
_WORST_FIRST = ("error", "warning", "info")
_QUOTED = 3


@dataclass(frozen=True)
class _LineKind:
    severity: Severity
    patterns: tuple[str, ...]
    meaning: str
    hint: str | None = None


@dataclass(frozen=True)
class _DelegatePatterns:
    counted: str | None = None
    loaded: str | None = None
    applied_as: str | None = None


@dataclass(frozen=True)
class _KnownLines:
    kinds: dict[str, _LineKind]
    delegates: dict[str, _DelegatePatterns]


@functools.cache
def _known_lines() -> _KnownLines:
    return from_data(_KnownLines, read_table("logs"))


def explain(text: str) -> list[Finding]:
    """One finding per known kind of line, worst first. A line counts for the first kind that it fits."""
    if not text:
        return []
    lines = Counter(_plain(text).splitlines())
    findings = []
    for code, kind in _known_lines().kinds.items():
        quotes: Counter[str] = Counter()
        for pattern in kind.patterns:
            for found in list(filter(None, map(re.compile(pattern).search, lines))):
                quotes[found[0].strip()] += lines.pop(found.string)
        if quotes:
            findings.append(Finding(code, kind.severity, f"{_quoted(quotes)}: {kind.meaning}", kind.hint))
    return sorted(findings, key=lambda finding: _WORST_FIRST.index(finding.severity))


def delegated_partitions(text: str) -> list[tuple[str, int]]:
    """Each backend that the log says was applied, with the nodes that it took; never XNNPACK.

    benchmark_model counts only a delegate's kernels, so a figure from its lines is a lower bound.
    This is the log's own claim, and says nothing of the device that ran the nodes.
    """
    if not text:
        return []
    text, delegates = _plain(text), _known_lines().delegates
    loaded = {
        name: patterns
        for name, patterns in delegates.items()
        if patterns.loaded and re.search(patterns.loaded, text)
    }
    found: list[tuple[str, int]] = []
    for name, patterns in delegates.items():
        counts = [int(count) for count in re.findall(patterns.counted, text)] if patterns.counted else []
        # benchmark_model names only the kind of delegate, so its line needs one that stands alone.
        alike = [other for other in loaded if loaded[other].applied_as == patterns.applied_as]
        if not counts and patterns.applied_as and alike == [name]:
            counts = _kernels(text, patterns.applied_as)
        found += [(name, count) for count in counts]
    for provider, count in _PLACED.findall(text):
        owners = [spec.id for spec in backends().values() if provider in spec.providers]
        found += [(name, int(count)) for name in owners[:1] if provider != "XnnpackExecutionProvider"]
    return found


def _plain(text: str) -> str:
    """Without a terminal's colours, or the no-break spaces of a log that was copied from a web page."""
    return _COLOUR.sub("", text).replace("\xa0", " ")


def _kernels(text: str, kind: str) -> list[int]:
    applied = (
        rf"Explicitly applied {kind} delegate, and the model graph will be "
        r"(?:completely executed|partially executed by the delegate w/ ([0-9]{1,9}))"
    )
    unused = f"Though {kind} delegate is explicitly applied"
    return [int(count or 1) for count in re.findall(applied, text)] + [0] * text.count(unused)


def _quoted(quotes: Counter[str]) -> str:
    shown = ", ".join(f'"{quote}"' for quote, _ in quotes.most_common(_QUOTED))
    more = " and others" if len(quotes) > _QUOTED else ""
    return shown + more + (f" ({quotes.total()} lines)" if quotes.total() > 1 else "")

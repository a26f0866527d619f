"""What a runtime's log means, by the table of known lines in `data/logs.yml`."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from npufleet.caching import once
from npufleet.platforms.catalogue import backends, read_table
from npufleet.results.encoding import from_data
from npufleet.results.findings import Finding, Severity

_COLOUR = re.compile(r"\x1b\[[0-9;]{0,20}m")
_PLACED = re.compile(r"placed on \[(\w{1,60})\]\. Number of nodes: ([0-9]{1,9})")
_WORST_FIRST = ("error", "warning", "info")
_QUOTED = 3
_QUOTED_CHARACTERS = 200
UNEXPLAINED = "log-unexplained"


@dataclass(frozen=True)
class _Fatal:
    """What a line that is often harmless means when an error of the kinds in `before` follows it."""

    before: tuple[str, ...]
    meaning: str
    hint: str
    unless: str | None = None


@dataclass(frozen=True)
class _LineKind:
    severity: Severity
    patterns: tuple[str, ...]
    meaning: str
    hint: str | None = None
    consequence: bool = False
    fatal: _Fatal | None = None
    unless: str | None = None


@dataclass(frozen=True)
class _Sighting:
    """The lines of one kind in a log. `first` and `last` are their places in it."""

    code: str
    kind: _LineKind
    quotes: Counter[str]
    first: int
    last: int


@dataclass(frozen=True)
class _Alarms:
    errors: tuple[str, ...]
    failures: tuple[str, ...]
    warnings: tuple[str, ...]
    calm: tuple[str, ...]


@dataclass(frozen=True)
class _DelegatePatterns:
    counted: str | None = None
    loaded: str | None = None
    applied_as: str | None = None


@dataclass(frozen=True)
class _KnownLines:
    kinds: dict[str, _LineKind]
    delegates: dict[str, _DelegatePatterns]
    alarms: _Alarms


@once
def _known_lines() -> _KnownLines:
    return from_data(_KnownLines, read_table("logs"))


def explain(text: str, *, strict: bool = False) -> list[Finding]:
    """Return one finding per kind of line: the worst first, and a cause before its consequences.

    Error lines of no known kind are quoted in a warning. With `strict`, for a log that is all there is to
    judge by, they are an error, and unknown warnings of a failure are quoted too.
    """
    if not text:
        return []
    text = _plain(text)
    unread: dict[str, list[int]] = defaultdict(list)
    for place, line in enumerate(text.splitlines()):
        unread[line].append(place)
    seen = [*_known(text, unread), *_unexplained(unread, strict)]
    seen = [_if_fatal(sighting, seen, text) for sighting in seen]
    errors = [sighting for sighting in seen if sighting.kind.severity == "error"]
    causes = [error for error in errors if not error.kind.consequence and error.code != UNEXPLAINED]

    def rank(sighting: _Sighting) -> tuple[int, bool, int]:
        return _WORST_FIRST.index(sighting.kind.severity), sighting not in causes, sighting.first

    return [_finding(sighting, causes) for sighting in sorted(seen, key=rank)]


def first_cause(findings: Sequence[Finding]) -> Finding | None:
    """The leading error among those of `explain`, unless it only reports that something failed."""
    kinds = _known_lines().kinds
    causes = (found for found in findings if found.code in kinds and not kinds[found.code].consequence)
    return next((cause for cause in causes if cause.severity == "error"), None)


def _known(text: str, unread: dict[str, list[int]]) -> Iterator[_Sighting]:
    """Take the known lines out of `unread`. A line counts for the first kind that it fits."""
    for code, kind in _known_lines().kinds.items():
        quoted = [
            (found[0], unread.pop(found.string))
            for pattern in kind.patterns
            # One search of the whole text is much quicker than one of each line.
            if re.search(pattern, text, re.MULTILINE)
            for found in list(filter(None, map(re.compile(pattern).search, unread)))
        ]
        if quoted and not (kind.unless and re.search(kind.unless, text)):
            yield _sighting(code, kind, quoted)


def _unexplained(unread: Mapping[str, list[int]], strict: bool) -> Iterator[_Sighting]:
    alarms = _known_lines().alarms
    error, failure, warning, calm = (
        re.compile("|".join(patterns))
        for patterns in (alarms.errors, alarms.failures, alarms.warnings, alarms.calm)
    )
    errors: list[tuple[str, list[int]]] = []
    warnings: list[tuple[str, list[int]]] = []
    for line, places in unread.items():
        failed = failure.search(line) and not calm.search(line)
        if error.search(line) or (failed and not warning.search(line)):
            errors.append((line, places))
        elif failed and strict:
            warnings.append((line, places))
    if errors:
        hint = (
            "Search the vendor's forum for it. With a board, `deploy verify` shows whether the model works."
        )
        kind = _LineKind("error" if strict else "warning", (), "an unexplained error", hint)
        yield _sighting(UNEXPLAINED, kind, errors)
    if warnings:
        yield _sighting(
            f"{UNEXPLAINED}-warning", _LineKind("warning", (), "an unexplained warning"), warnings
        )


def _sighting(code: str, kind: _LineKind, quoted: list[tuple[str, list[int]]]) -> _Sighting:
    quotes: Counter[str] = Counter()
    for quote, places in sorted(quoted, key=lambda pair: pair[1][0]):
        quotes[_shortened(quote.strip())] += len(places)
    first, last = min(places[0] for _, places in quoted), max(places[-1] for _, places in quoted)
    return _Sighting(code, kind, quotes, first, last)


def _if_fatal(sighting: _Sighting, seen: list[_Sighting], text: str) -> _Sighting:
    """Make a harmless line the cause of a failure that follows it, where no other error accounts for that."""
    fatal = sighting.kind.fatal
    if fatal is None or (fatal.unless and re.search(fatal.unless, text)):
        return sighting
    later = [other for other in seen if other.kind.severity == "error" and other.last > sighting.first]
    rivals = [other for other in later if not other.kind.consequence and other.code not in fatal.before]
    if any(other.code in fatal.before for other in later) and all(
        other.code == UNEXPLAINED for other in rivals
    ):
        return replace(sighting, kind=_LineKind("error", (), fatal.meaning, fatal.hint))
    return sighting


def _finding(sighting: _Sighting, causes: list[_Sighting]) -> Finding:
    kind = sighting.kind
    follows = kind.consequence and any(cause.first < sighting.first for cause in causes)
    meaning = kind.meaning.replace("{count}", str(sighting.quotes.total()))
    hint = "It follows an earlier error. Mend that one first." if follows else kind.hint
    return Finding(sighting.code, kind.severity, f"{_quoted(sighting.quotes)}: {meaning}", hint)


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
    shown = ", ".join(f'"{quote}"' for quote in list(quotes)[:_QUOTED])
    more = " and others" if len(quotes) > _QUOTED else ""
    return shown + more + (f" ({quotes.total()} lines)" if quotes.total() > 1 else "")


def _shortened(line: str) -> str:
    """Keep both ends of a long line: a logger's prefix can push the message far to the right."""
    half = _QUOTED_CHARACTERS // 2
    return line if len(line) <= _QUOTED_CHARACTERS else f"{line[:half]}...{line[-half:]}"

"""YAML that remembers where and how each value was written.

Values are built from the parser's events, so the limits hold before anything large exists and no
tag can name a Python object. Messages never quote a value, since it may be a password.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from npufleet.errors import FileError
from npufleet.text.textfile import MAX_BYTES, read_text

MAX_DEPTH = 100
MAX_VALUES = 1_000_000

_STANDARD = "tag:yaml.org,2002:"
_QUOTE_HINT = "Put quotes around a value that starts with one of { [ * & ! % @ ` or that holds ': '."
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]")
_FALSE_SPACE = re.compile(r"^ *(?:- +)?(?:-|[\w.-]+: *)?[\u00a0\u2007\u202f\u3000\u200b]", re.MULTILINE)


class Unsafe(str):
    """Text that is data, and is never evaluated as a template."""

    __slots__ = ()


@dataclass(frozen=True)
class Vaulted:
    """Stands for a `!vault` value, which is an error only once something uses it."""

    path: str
    line: int


class _Int(int):
    written: str


class _Float(float):
    written: str


class _WithLines:
    def __init__(self) -> None:
        self.line: int | None = None
        self.lines: dict[Any, int] = {}
        self.spellings: dict[Any, str] = {}


class _Mapping(_WithLines, dict[Any, Any]):
    pass


class _List(_WithLines, list[Any]):
    pass


def line_of(container: object, key: object = None) -> int | None:
    """Return the line of a mapping's key or a list's index; with no key, the container's own."""
    if not isinstance(container, _WithLines):
        return None
    return container.line if key is None else container.lines.get(key)


def as_written(value: object) -> str:
    """Return a scalar as text, with a number spelled as in its file: `6.10`, `007`."""
    if isinstance(value, bool):
        return "true" if value else "false"
    return value.written if isinstance(value, _Int | _Float) else str(value)


def written_at(container: Any, key: object) -> str:
    """Like `as_written(container[key])`, but also knows how a boolean or null was spelled: `no`, `Off`."""
    if isinstance(container, _WithLines) and key in container.spellings:
        return container.spellings[key]
    return as_written(container[key])


def with_spelling(value: Any, written: str) -> Any:
    """Return `value`, such that `as_written` gives `written` if it is a number."""
    if type(value) not in (int, float) or str(value) == written:
        return value
    number = _Int(value) if isinstance(value, int) else _Float(value)
    number.written = written
    return number


def read_yaml(
    path: str | os.PathLike[str],
    error: type[FileError] = FileError,
    *,
    warn: Callable[[str], None] | None = None,
) -> Any:
    """Read a file of one YAML document; see `parse_yaml`."""
    return parse_yaml(read_text(path, error), path, error, warn=warn)


def parse_yaml(
    text: str,
    path: str | os.PathLike[str],
    error: type[FileError] = FileError,
    *,
    warn: Callable[[str], None] | None = None,
) -> Any:
    """Parse one YAML 1.1 document; an empty one gives None. Dates, and keys such as `on`, stay text.

    A repeated key is an error, unless there is a `warn` to tell; then the last one wins.
    """
    for pattern, cause in ((_UNPRINTABLE, "a control character"), (_FALSE_SPACE, "a look-alike space")):
        if found := pattern.search(text):
            raise error(
                path,
                f"holds {cause} (U+{ord(found[0][-1]):04X})",
                "Type the line again; text pasted from a page or a terminal brings these along.",
                line=text.count("\n", 0, found.start()) + 1,
            )
    events = yaml.parse(text, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    try:
        return _Builder(events, os.fspath(path), error, warn).document()
    except yaml.MarkedYAMLError as cause:
        raise _syntax_error(cause, text, path, error) from None


def _syntax_error(
    cause: yaml.MarkedYAMLError, text: str, path: str | os.PathLike[str], error: type[FileError]
) -> FileError:
    lines = text.split("\n")
    context = cause.context or ""
    # An unclosed quote or bracket is noticed far below the line that is wrong.
    unclosed = any(word in context for word in ("quoted scalar", "flow", "simple key"))
    mark = cause.context_mark if unclosed else cause.problem_mark
    index = min(mark.line if mark else 0, len(lines) - 1)
    problem = f"{cause.problem} {context}".rstrip()
    if lines[index].startswith("```"):
        problem, hint = "this line is a Markdown code fence", "Remove the ``` lines."
    elif "\t" in lines[index] and ("tab" in problem or "any token" in problem):
        problem, hint = "a tab stands where only spaces may", "Indent with spaces."
    elif "nesting depth" in problem:
        problem, hint = f"nested more than {MAX_DEPTH} levels deep", "Flatten it."
    elif "escape" in (cause.problem or "") or "hex" in (cause.problem or ""):
        hint = "Put text with backslashes, such as a Windows path, in single quotes."
    elif unclosed:
        hint = f"Look for an unclosed quote or bracket, or a missing ': '. {_QUOTE_HINT}"
    else:
        hint = f"Check the indentation. {_QUOTE_HINT}"
    return error(path, f"invalid YAML: {problem}", hint, line=index + 1)


@dataclass(frozen=True)
class _Anchored:
    """A value, with what it would cost to write it out at each alias."""

    value: Any
    event: Any
    values: int
    characters: int
    height: int


class _Builder:
    def __init__(
        self, events: Iterator[Any], path: str, error: type[FileError], warn: Callable[[str], None] | None
    ) -> None:
        self._events = events
        self._path = path
        self._error = error
        self._warn = warn
        self._anchors: dict[str, _Anchored] = {}
        self._resolver: Any = yaml.resolver.Resolver()
        self._constructor = yaml.constructor.SafeConstructor()
        self._values = self._characters = self._deepest = 0

    def document(self) -> Any:
        result = None
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self._value(next(self._events), 0, unsafe=False)
                if value is not None and result is not None:
                    raise self._fail(event, "a second YAML document starts here", "Remove the '---' line.")
                result = result if value is None else value
        return result

    def _fail(self, event: Any, cause: str, hint: str) -> FileError:
        return self._error(self._path, cause, hint, line=_line(event))

    def _count(self, event: Any, values: int, characters: int, depth: int) -> None:
        self._values += values
        self._characters += characters
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise self._fail(event, f"is nested more than {MAX_DEPTH} levels deep", "Flatten it.")
        if self._values > MAX_VALUES or self._characters > MAX_BYTES:
            limit = f"{MAX_VALUES:,} values or {MAX_BYTES // 2**20} MiB"
            raise self._fail(event, f"expands to more than {limit}", "Use fewer aliases, or split the file.")

    def _value(self, event: Any, depth: int, unsafe: bool) -> Any:
        if isinstance(event, yaml.AliasEvent):
            anchored = self._anchors.get(event.anchor or "")
            if anchored is None:
                raise self._fail(event, "this *alias names no complete &anchor above it", _QUOTE_HINT)
            self._count(event, anchored.values, anchored.characters, depth + anchored.height)
            return anchored.value
        values, characters, deepest = self._values, self._characters, self._deepest
        self._deepest = depth
        self._count(event, 1, len(getattr(event, "value", "")), depth)
        value = self._build(event, depth, unsafe or event.tag == "!unsafe")
        if event.anchor:
            self._anchors[event.anchor] = _Anchored(
                value, event, self._values - values, self._characters - characters, self._deepest - depth
            )
        self._deepest = max(deepest, self._deepest)
        return value

    def _build(self, event: Any, depth: int, unsafe: bool) -> Any:
        if isinstance(event, yaml.ScalarEvent):
            return self._scalar(event, unsafe)
        if event.tag not in (None, "!", "!unsafe", f"{_STANDARD}map", f"{_STANDARD}seq"):
            raise self._fail(event, "this !tag is not supported", _QUOTE_HINT)
        if isinstance(event, yaml.MappingStartEvent):
            return self._mapping(event, depth + 1, unsafe)
        items = _List()
        items.line = _line(event)
        while not isinstance(item := next(self._events), yaml.SequenceEndEvent):
            items.append(self._value(item, depth + 1, unsafe))
            self._note(items, len(items) - 1, items[-1], item, _line(item))
        return items

    def _scalar(self, event: Any, unsafe: bool) -> Any:
        text, tag = event.value, event.tag
        if tag in ("!vault", "!vault-encrypted"):
            return Vaulted(self._path, _line(event))
        if tag in (None, "!"):
            tag = self._resolver.resolve(yaml.ScalarNode, text, event.implicit)
        kind = tag.removeprefix(_STANDARD)
        if kind in ("str", "timestamp", "value", "merge", "!unsafe"):
            return Unsafe(text) if unsafe else text
        if kind not in ("int", "float", "bool", "null"):
            raise self._fail(event, "this !tag is not supported", _QUOTE_HINT)
        if len(text) > 400:
            return text
        construct = getattr(self._constructor, f"construct_yaml_{kind}")
        try:
            return with_spelling(construct(yaml.ScalarNode(tag, text)), text)
        except (ValueError, LookupError, OverflowError):
            if event.tag is None:
                return text
            raise self._fail(event, f"this value is not a valid {kind}", "Remove its !!tag.") from None

    def _mapping(self, start: Any, depth: int, unsafe: bool) -> _Mapping:
        mapping = _Mapping()
        mapping.line = _line(start)
        own: set[Any] = set()
        while not isinstance(key_event := next(self._events), yaml.MappingEndEvent):
            key = self._key(key_event, depth)
            event = next(self._events)
            value = self._value(event, depth, unsafe)
            if key == "<<" and not getattr(key_event, "style", None):
                self._merge(mapping, value, key_event)
                continue
            if key in own:
                cause = f"'{as_written(key)}' is given twice, first on line {mapping.lines[key]}"
                repeat = self._fail(key_event, cause, "Keep one of them.")
                if self._warn is None:
                    raise repeat
                self._warn(f"{repeat.message}; the last one counts")
            own.add(key)
            mapping[key] = value
            self._note(mapping, key, value, event, _line(key_event))
        return mapping

    def _key(self, event: Any, depth: int) -> Any:
        key = self._value(event, depth, unsafe=False)
        if isinstance(key, dict | list | Vaulted):
            hint = 'Put quotes around a value that starts with a template: "{{ name }}".'
            raise self._fail(event, "a mapping or a list stands where a key should be", hint)
        return getattr(event, "value", key) if key is None or isinstance(key, bool) else key

    def _merge(self, mapping: _Mapping, sources: Any, event: Any) -> None:
        for source in sources if isinstance(sources, list) else [sources]:
            if not isinstance(source, _Mapping):
                raise self._fail(event, "'<<' merges only mappings", "Give it the *alias of a mapping.")
            for key in source:
                if key not in mapping:
                    mapping[key], mapping.lines[key] = source[key], source.lines[key]
                    if key in source.spellings:
                        mapping.spellings[key] = source.spellings[key]

    def _note(self, container: _WithLines, key: Any, value: Any, event: Any, line: int) -> None:
        container.lines[key] = line
        container.spellings.pop(key, None)
        if value is None or isinstance(value, bool):
            if isinstance(event, yaml.AliasEvent):
                event = self._anchors[event.anchor or ""].event
            container.spellings[key] = event.value


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1

"""A value of a playbook, with its file and line for error messages."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from npufleet.errors import PlaybookError, UsageError
from npufleet.text.templates import LaterError, evaluate, is_template, render, usage
from npufleet.text.yamlfile import Unsafe, Vaulted, as_written, line_of, read_yaml

Value = TypeVar("Value")


@dataclass(frozen=True)
class Located:
    value: Any = field(repr=False)
    path: str
    line: int | None = None
    # The key that it stands under, for messages.
    key: str = ""

    @classmethod
    def read(cls, path: str) -> Located:
        document = read_yaml(path, PlaybookError)
        return cls(document, path, line_of(document) or 1)

    def __str__(self) -> str:
        return self.path if self.line is None else f"{self.path}:{self.line}"

    def error(self, cause: str, hint: str | None = None) -> PlaybookError:
        return PlaybookError(self.path, cause, hint, line=self.line)

    def with_value(self, value: Any, key: str | None = None) -> Located:
        return Located(value, self.path, self.line, self.key if key is None else key)

    def entries(self) -> dict[str, Located]:
        """The parts of a mapping. A null counts as an empty one."""
        if not isinstance(self.value, dict | None):
            raise self.error(f"{self._subject} must be a mapping", "Write 'name: value' lines below it.")
        return {
            as_written(key): Located(value, self.path, line_of(self.value, key) or self.line, as_written(key))
            for key, value in (self.value or {}).items()
        }

    def items(self) -> list[Located]:
        """The parts of a list. One value counts as a list of one, and a null as an empty one."""
        if not isinstance(self.value, list):
            return [] if self.value is None else [self]
        return [
            Located(value, self.path, line_of(self.value, index) or self.line, self.key)
            for index, value in enumerate(self.value)
        ]

    def templates(self) -> Iterator[Located]:
        """Every template in it, at any depth."""
        if isinstance(self.value, dict | list):
            for part in self.entries().values() if isinstance(self.value, dict) else self.items():
                yield from part.templates()
        elif is_template(self.value):
            yield self

    def checked(self, convert: Callable[[Any], object] | None = None) -> Located:
        """Check its templates or, if it has none, its value."""
        templates = list(self.templates())
        for template in templates:
            with template.locating_errors():
                usage(template.value)
        if convert and not templates:
            self.get(convert, {})
        return self

    def get(self, convert: Callable[[Any], Value], variables: Mapping[str, Any]) -> Value:
        with self.locating_errors():
            return convert(render(self.value, variables))

    @contextlib.contextmanager
    def locating_errors(self) -> Iterator[None]:
        """Report errors at this file and line. A converter's ValueError says what the value must be."""
        try:
            yield
        except (PlaybookError, LaterError):
            raise
        except UsageError as fault:
            raise self.error(fault.message, fault.hint) from None
        except ValueError as fault:
            raise self.error(f"{self._subject} {fault.args[0]}", *fault.args[1:2]) from None

    @property
    def _subject(self) -> str:
        return f"'{self.key}'" if self.key else "this"


@dataclass(frozen=True)
class Condition:
    """A bare expression, as under `when`."""

    source: Located
    expression: str

    @classmethod
    def all_of(cls, source: Located) -> tuple[Condition, ...]:
        return tuple(map(cls.of, source.items()))

    @classmethod
    def of(cls, source: Located) -> Condition:
        if isinstance(source.value, dict | list | Vaulted | Unsafe | None):
            raise source.error(
                f"'{source.key}' must be an expression", "If it holds ': ', put quotes around it."
            )
        text = as_written(source.value).strip()
        whole = re.fullmatch(r"(?s)\{\{((?:(?!\{\{).)*)\}\}", text)
        if not whole and "{{" in text:
            hint = "Name variables bare, and join text with ~: name == 'v' ~ version."
            raise source.error(f"'{source.key}' is an expression already, and cannot hold {{{{ }}}}", hint)
        condition = cls(source, whole[1].strip() if whole else text)
        with source.locating_errors():
            usage(condition.template.value, in_file=True)
        return condition

    @property
    def template(self) -> Located:
        return self.source.with_value(f"{{{{ {self.expression} }}}}")

    def holds(self, variables: Mapping[str, Any]) -> bool:
        with self.source.locating_errors():
            value = evaluate(self.expression, variables)
        if not isinstance(value, bool):
            hint = "Compare it with something, or add '| bool' or '| length > 0'."
            raise self.source.error(f"'{self.expression}' is neither true nor false", hint)
        return value

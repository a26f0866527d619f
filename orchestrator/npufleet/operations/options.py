"""Options, each declared once. The command line and playbooks derive theirs from these declarations."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, TypeVar

from npufleet.errors import UsageError
from npufleet.operations import parsers

if TYPE_CHECKING:
    from typing_extensions import Self

T = TypeVar("T")
Interface = Literal["cli", "playbook", "python"]


@dataclass(eq=False)
class Option(Generic[T]):
    """A class attribute of an OptionSet, whose instances hold its parsed value under the same name."""

    parser: Callable[[Any], Any]
    help: str
    default: T
    metavar: str | None = None
    # The attribute's name, which is Python's keyword. `also` is a second keyword.
    name: str = ""
    also: str | None = None
    # A playbook's key. By default it is the name without its unit: `timeout` for `timeout_s`.
    key: str = ""
    aliases: tuple[str, ...] = ()
    # The command line's flags, where they are not just the key with dashes.
    flags: tuple[str, ...] = ()
    kind: Literal["value", "switch", "counter"] = "value"
    positional: bool = False
    required: bool = False
    repeats: bool = False
    # What its flag means with no value after it, where it may stand alone.
    bare: Any = None
    choices: tuple[str, ...] = ()
    # A playbook looks for files beside itself, and drops a list's empty items.
    holds: Literal["file", "model", "inputs", "list"] | None = None
    # Python takes a mapping, and each of its keys is an option of its own elsewhere.
    members: tuple[Option[Any], ...] = ()
    interfaces: Collection[Interface] = field(default=("cli", "playbook", "python"))

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name
        self.key = self.key or re.sub(r"_(s|ms|c)$", "", name)

    def __get__(self, instance: object, owner: type) -> T:
        return self.default

    @property
    def flag(self) -> str:
        return self.flags[-1] if self.flags else "--" + self.key.replace("_", "-")

    def parse(self, value: Any, spelling: str) -> Any:
        """Check a value. `spelling` is how the user wrote the option, for the UsageError."""
        try:
            return self.parser(value)
        except ValueError as fault:
            raise UsageError(f"{spelling} is {_shown(value)}", str(fault)) from None


def _shown(value: Any) -> str:
    """Quote text, but not the text of a number."""
    if isinstance(value, tuple) and all(isinstance(item, str) for item in value):
        value = ",".join(value)
    return value if isinstance(value, str) and re.fullmatch(r"-?[0-9.]+", value) else repr(value)


def option(parser: Callable[[Any], T], help: str = "", **details: Any) -> Option[T | None]:
    """Declare an option that is None unless it is given."""
    return Option(parser, help, None, **details)


def argument(parser: Callable[[Any], T], **details: Any) -> Option[T]:
    """Declare a positional argument that must be given."""
    unset: Any = None
    return Option(parser, "", unset, positional=True, required=True, **details)


def several(parser: Callable[[Any], tuple[T, ...]], help: str = "", **details: Any) -> Option[tuple[T, ...]]:
    """Declare an option that may be repeated."""
    return Option(parser, help, (), repeats=True, **details)


def switch(help: str, default: bool = False, **details: Any) -> Option[bool]:
    """Declare an option that takes no value."""
    return Option(parsers.boolean, help, default, kind="switch", **details)


class OptionSet:
    """Parses its keywords by the Options that its class declares. None stands for the default."""

    # Inherited options that mean nothing to this command, and that only Python accepts.
    unlisted: ClassVar[Collection[str]] = ()

    def __init__(self, **keywords: Any) -> None:
        for declared in self.declared():
            for keyword in filter(None, (declared.also, declared.name)):
                value = keywords.pop(keyword, None)
                parsed = None if value is None else declared.parse(value, keyword)
                if parsed is not None and parsed != declared.default:
                    setattr(self, declared.name, parsed)
            if declared.required and declared.name not in vars(self):
                raise UsageError(f"no {declared.key.removesuffix('s')} was given", "It is required.")
        if keywords:
            raise TypeError(f"unexpected keyword argument '{min(keywords)}'")
        # The keys of the options that differ from their defaults.
        self.given = [declared.key for declared in self.declared() if declared.name in vars(self)]
        self.relate(self.given, str)

    @classmethod
    def declared(cls) -> list[Option[Any]]:
        """List its options, those of the class itself first."""
        found: dict[str, Option[Any]] = {}
        for base in cls.__mro__:
            for name, value in vars(base).items():
                if isinstance(value, Option):
                    found.setdefault(name, value)
        return list(found.values())

    @classmethod
    def offered(cls, interface: Interface) -> Iterator[Option[Any]]:
        """Yield the options of the command line or of a playbook."""
        for declared in cls.declared():
            if interface in declared.interfaces and declared.name not in cls.unlisted:
                yield from declared.members or [declared]

    @classmethod
    def from_offered(cls, values: Mapping[str, Any]) -> Self:
        """Build it from the values of `offered` options, by their names."""
        keywords = dict(values)
        for declared in cls.declared():
            names = [member.name for member in declared.members]
            given = {name: value for name in names if (value := keywords.pop(name, None)) is not None}
            if given:
                keywords[declared.name] = given
        return cls(**keywords)

    @classmethod
    def relate(cls, given: Collection[str], spell: Callable[[str], str]) -> None:
        """Raise UsageError if the options with these keys do not go together, whatever their values."""

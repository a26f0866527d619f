"""Plays and tasks, as read from their files."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from npufleet.playbook.written import Condition, Written

if TYPE_CHECKING:
    from npufleet.playbook.action import Action


@dataclass(frozen=True, kw_only=True)
class Options:
    """A board must match every pattern in `limits`. `extra_vars` are spelled as for -e."""

    extra_vars: tuple[str, ...] = ()
    limits: tuple[str, ...] = ()
    tags: frozenset[str] = frozenset()
    skip_tags: frozenset[str] = frozenset()
    check: bool = False
    syntax_check: bool = False
    verbosity: int = 0
    out: str | None = None

    def selects(self, tags: frozenset[str]) -> bool:
        own = tags or frozenset({"untagged"})
        wanted = self.tags or frozenset({"all"})
        broad = "never" not in own and ("all" in wanted or ("tagged" in wanted and bool(tags)))
        if not ("always" in own or own & wanted or broad):
            return False
        if "all" in self.skip_tags:
            return "always" in own and "always" not in self.skip_tags
        return not (own & self.skip_tags or ("tagged" in self.skip_tags and tags))


@dataclass(frozen=True, kw_only=True)
class Heritage:
    """What plays, blocks and imports hand down. Of `keywords` the innermost wins; the rest add up."""

    keywords: Mapping[str, Written] = field(default_factory=dict)
    when: tuple[Condition, ...] = ()
    tags: frozenset[str] = frozenset()
    variables: Mapping[str, Written] = field(default_factory=dict)
    environment: tuple[Written, ...] = ()


@dataclass(frozen=True, kw_only=True, eq=False)
class Task(Heritage):
    """`folders` are where its files are looked for: beside its own file, then beside the playbook."""

    source: Written
    action: Action
    arguments: Mapping[str, Written]
    folders: tuple[Path, ...]
    # `until`, `failed_when`, `changed_when`, and those among the action's arguments.
    conditions: Mapping[str, tuple[Condition, ...]] = field(default_factory=dict)

    # Two tasks may read alike.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def plain(self, keyword: str, default: str = "") -> str:
        """A keyword that takes no template."""
        return str(self.keywords[keyword].value) if keyword in self.keywords else default

    @property
    def loop(self) -> Written | None:
        return self.keywords.get("loop") or self.keywords.get("with_items")


@dataclass(frozen=True)
class Block:
    tasks: tuple[Task | Block, ...]
    rescue: tuple[Task | Block, ...] = ()
    always: tuple[Task | Block, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Play:
    """Handlers run after each of the `sections`: pre_tasks, tasks and post_tasks."""

    source: Written
    folder: Path
    keywords: Mapping[str, Written]
    variables: Mapping[str, Written]
    gathering: Task
    sections: tuple[tuple[Task | Block, ...], ...]
    handlers: tuple[Task, ...]

    def tasks(self) -> Iterator[tuple[Task, bool]]:
        """Every task but the handlers, and whether a failure of it is provided for."""
        for section in self.sections:
            yield from walk(section)


def walk(items: Iterable[Task | Block], rescued: bool = False) -> Iterator[tuple[Task, bool]]:
    for item in items:
        if isinstance(item, Task):
            yield item, rescued
        else:
            yield from walk(item.tasks, rescued or bool(item.rescue))
            yield from walk((*item.rescue, *item.always), rescued)

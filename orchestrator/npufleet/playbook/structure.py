"""Plays and tasks, as read from their files."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from npufleet.playbook.action import Action
from npufleet.playbook.located import Condition, Located


@dataclass(frozen=True, kw_only=True)
class Inherited:
    """What plays, blocks and imports hand down. Of `keywords` the innermost wins; the rest add up."""

    keywords: Mapping[str, Located] = field(default_factory=dict)
    when: tuple[Condition, ...] = ()
    tags: frozenset[str] = frozenset()
    variables: Mapping[str, Located] = field(default_factory=dict)
    environment: tuple[Located, ...] = ()


@dataclass(frozen=True, kw_only=True, eq=False)
class Task(Inherited):
    """A task as read. Its files are looked for in `folders`: beside its own file, then the playbook."""

    source: Located
    action: Action
    arguments: Mapping[str, Located]
    folders: tuple[Path, ...]
    # `until`, `failed_when`, `changed_when`, and those among the action's arguments.
    conditions: Mapping[str, tuple[Condition, ...]] = field(default_factory=dict)

    # Two tasks may read alike.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def plain(self, keyword: str, default: str = "") -> str:
        """The value of a keyword that takes no template."""
        return str(self.keywords[keyword].value) if keyword in self.keywords else default

    @property
    def loop(self) -> Located | None:
        return self.keywords.get("loop") or self.keywords.get("with_items")


@dataclass(frozen=True)
class Block:
    tasks: tuple[Task | Block, ...]
    rescue: tuple[Task | Block, ...] = ()
    always: tuple[Task | Block, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Play:
    """A play as read. Handlers run after each of its `sections`: pre_tasks, tasks and post_tasks."""

    source: Located
    folder: Path
    keywords: Mapping[str, Located]
    variables: Mapping[str, Located]
    gathering: Task
    sections: tuple[tuple[Task | Block, ...], ...]
    handlers: tuple[Task, ...]

    def tasks(self) -> Iterator[tuple[Task, bool]]:
        """Every task but the handlers, and whether a `rescue` would catch its failure."""
        for section in self.sections:
            yield from walk(section)


def walk(items: Iterable[Task | Block], rescued: bool = False) -> Iterator[tuple[Task, bool]]:
    for item in items:
        if isinstance(item, Task):
            yield item, rescued
        else:
            yield from walk(item.tasks, rescued or bool(item.rescue))
            yield from walk((*item.rescue, *item.always), rescued)

"""The options of `deploy play` and `Fleet.play`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from npufleet.operations import parsers
from npufleet.operations.options import Option, OptionSet, argument, several, switch
from npufleet.results.encoding import to_data


def _variables(value: Any) -> tuple[str | dict[str, Any], ...]:
    given = [value] if isinstance(value, Mapping) else parsers.items(value)
    return tuple(to_data(item) if isinstance(item, Mapping) else parsers.text(item) for item in given)


def _tags(help: str, **details: Any) -> Option[frozenset[str]]:
    return Option(
        lambda value: frozenset(parsers.words(value)) - {""},
        help,
        frozenset(),
        "TAGS",
        repeats=True,
        **details,
    )


class PlayOptions(OptionSet):
    """Run PLAYBOOK, which is written as for Ansible. All of it is checked before any board is touched.

    Each play names its boards under `hosts`; --limit and --board narrow them.
    """

    playbook = argument(parsers.path)
    extra_vars = several(
        _variables, "name=value, a JSON mapping or @FILE.", metavar="VARS", flags=("-e", "--extra-vars")
    )
    limit = several(
        parsers.texts, "Only these of each play's boards.", metavar="PATTERN", flags=("-l", "--limit")
    )
    tags = _tags("Only tasks with these tags.", flags=("-t", "--tags"))
    skip_tags = _tags("No tasks with these tags.")
    check = switch("Show what would change, and change nothing.", flags=("-C", "--check"))
    syntax_check = switch("Check the playbook, and touch no board.")
    verbosity = Option(
        parsers.whole_number,
        "Show each task's whole result.",
        0,
        flags=("-v", "--verbose"),
        kind="counter",
        interfaces=["cli"],
    )
    # The patterns of --board, or of the Fleet.
    boards = several(parsers.texts, interfaces=())

    @property
    def limits(self) -> list[str]:
        """The patterns that a board must all match."""
        return [",".join(patterns) for patterns in (self.limit, self.boards) if patterns]

    def selects(self, tags: frozenset[str]) -> bool:
        """Whether a task with these tags is to run."""
        own = tags or frozenset({"untagged"})
        wanted = self.tags or frozenset({"all"})
        broad = "never" not in own and ("all" in wanted or ("tagged" in wanted and bool(tags)))
        if not ("always" in own or own & wanted or broad):
            return False
        if "all" in self.skip_tags:
            return "always" in own and "always" not in self.skip_tags
        return not (own & self.skip_tags or ("tagged" in self.skip_tags and tags))

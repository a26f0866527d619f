"""The options that say which boards to reach, and how."""

from __future__ import annotations

from npufleet.operations import parsers
from npufleet.operations.options import Option, OptionSet, several, switch

FORKS = 32


class LoginOptions(OptionSet):
    """Every command that reaches boards has these, and so has Fleet."""

    inventory = several(
        parsers.texts, "An inventory file or folder.", metavar="PATH", flags=("-i", "--inventory")
    )
    boards = several(
        parsers.texts, "Names, groups, patterns or user@host.", metavar="PATTERN", flags=("-b", "--board")
    )
    become = switch("Run the agent under sudo.")
    ask_pass = switch("Ask for the SSH password.", flags=("-k", "--ask-pass"))
    ask_become_pass = switch("Ask for sudo's password.", flags=("-K", "--ask-become-pass"))
    forks = Option(parsers.count, f"Boards at once ({FORKS}).", FORKS, metavar="N", flags=("-f", "--forks"))

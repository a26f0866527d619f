"""Ansible's host patterns, except that a term which matches nothing is an error."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from npufleet.errors import UsageError
from npufleet.inventory.hostnames import is_ip

_ADDRESS = r"[^\s:@\[\]]+@(?:\[[^\]]*\]|[^\s:\[\]]+)(?::[0-9]+)?(?![^\s:])"
_TERM = re.compile(rf"{_ADDRESS}|(?:\[[^\]]*\]|[^\s:])+")
_SUBSCRIPT = re.compile(r"(.+)\[(?:(-?[0-9]{1,9})|([0-9]{1,9})[:-]([0-9]{0,9}))\]")


def split_terms(pattern: str, names: Collection[str]) -> list[str]:
    """Split at commas, then at colons and spaces. A known name stays whole whatever it holds."""
    if pattern.lstrip("!&") in names:
        return [pattern]
    terms: list[str] = []
    for piece in map(str.strip, pattern.split(",")):
        bare = piece.lstrip("!&")
        user, _, host = bare.rpartition("@")
        is_regex = "," in pattern and bare.startswith("~")
        whole = bare in names or is_regex or (is_ip(host) and not re.search(r"[:\s]", user))
        terms += [piece] if whole else _TERM.findall(piece)
    return terms


def select_names(
    terms: Iterable[str],
    hosts: Collection[str],
    groups: Mapping[str, Sequence[str]],
    hint_for: Callable[[str], str],
) -> list[str]:
    """Apply the unions, then each `&`, then each `!`, whatever their written order."""

    def matched(term: str) -> Sequence[str]:
        names = _match(term, hosts, groups)
        if names is None:
            raise UsageError(f"no board or group matches '{term}'", hint_for(term))
        return names

    unions, narrowings = [], []
    for term in terms:
        if term in hosts or term[0] not in "&!":
            unions.append(term)
        else:
            narrowings.append(term)
    selected = list(dict.fromkeys(name for term in unions or ["all"] for name in matched(term)))
    for term in narrowings:
        named = set(matched(term[1:]))
        selected = [name for name in selected if (name in named) == (term[0] == "&")]
    return selected


def _match(term: str, hosts: Collection[str], groups: Mapping[str, Sequence[str]]) -> Sequence[str] | None:
    """Return None for a term that names nothing; a group that is merely empty gives no names."""
    if term in hosts:
        return [term]
    if term in groups:
        return groups[term]
    if not term.startswith("~") and (subscript := _SUBSCRIPT.fullmatch(term)):
        names = _match(subscript[1], hosts, groups)
        return None if names is None else _part(names, subscript)
    try:
        regex = re.compile(term[1:] if term.startswith("~") else fnmatch.translate(term))
    except (re.error, OverflowError, RecursionError) as cause:
        raise UsageError(
            f"'{term}' is not a regular expression: {cause}", "Mend it, or use a glob."
        ) from None
    found_groups = [group for group in groups if regex.match(group)]
    found_hosts = [host for host in hosts if regex.match(host)]
    if not found_groups and not found_hosts:
        return None
    return list(dict.fromkeys([*(host for group in found_groups for host in groups[group]), *found_hosts]))


def _part(names: Sequence[str], subscript: re.Match[str]) -> Sequence[str]:
    term, base, index, start, end = subscript.group(0, 1, 2, 3, 4)
    if index is None:
        part = names[int(start) : int(end) + 1 if end else None]
    else:
        part = [names[int(index)]] if -len(names) <= int(index) < len(names) else []
    if not part:
        raise UsageError(
            f"no board matches '{term}'", f"Subscripts count from 0, and '{base}' has {len(names)}."
        )
    return part

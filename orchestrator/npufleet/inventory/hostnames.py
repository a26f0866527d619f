"""Host names: ranges, ports and `user@host:port`."""

from __future__ import annotations

import ipaddress
import itertools
import math
import re
import string
from collections.abc import Sequence
from dataclasses import dataclass

from npufleet.inventory.definitions import HOST, PORT, USER, Definition, Layer, Place

MAX_BOARDS = 10_000
MAX_NAME = 255

_RANGE_HINT = "Write a range as [1:4], [01:10:2] or [a:f]."
# No leading dash and nothing that a shell acts on: these reach `ssh` and a ProxyCommand.
_HOST = re.compile(r"\w[\w.:%+/-]*")
_USER = re.compile(r"\w[\w.@+\\/:%-]*")


@dataclass(frozen=True)
class Address:
    host: str
    user: str | None = None
    port: int | None = None

    def layer(self, place: Place) -> Layer:
        parts = ((HOST, self.host), (USER, self.user), (PORT, self.port))
        return {
            names[0]: Definition(part, place, replaces=names) for names, part in parts if part is not None
        }


def parse_address(text: str) -> Address | None:
    """Read `[user@]host[:port]`. A `user:password@` is refused, as it would be printed as a name."""
    user, at, rest = text.rpartition("@")
    host, port = split_port(rest)
    if at and (not is_user(user) or ":" in user):
        return None
    if not (is_ip(host) or (_HOST.fullmatch(host) and ":" not in host)):
        return None
    return Address(host, user or None, port) if port is None or 0 < port < 65536 else None


def is_user(text: str) -> bool:
    return bool(_USER.fullmatch(text))


def is_ip(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return bool(re.fullmatch(r"[\w.:%-]+", text))


def split_port(text: str) -> tuple[str, int | None]:
    """Split `name:22` or `[2001:db8::1]:22`. Colons in a range or a bare IPv6 address are no port's."""
    found = re.fullmatch(r"\[([^\]]+)\](?::([0-9]{1,9}))?", text)
    if not (found and (is_ip(found[1]) or (found[2] and ":" not in found[1]))):
        found = re.fullmatch(r"((?:[^:\[\]]|\[[^\]]*\])+):([0-9]{1,9})", text)
    if not found:
        return text, None
    return found[1], int(found[2]) if found[2] else None


def expand_ranges(pattern: str, place: Place) -> list[str]:
    """Return the names that `rack[1:2]-[a:c]` stands for."""
    pieces = re.split(r"\[([^\[\]]*)\]", pattern)
    if any("[" in text for text in pieces[::2]):
        raise place.error(f"'{pattern}' has a '[' that is not closed", _RANGE_HINT)
    choices = [_range(piece, place) if index % 2 else [piece] for index, piece in enumerate(pieces)]
    if math.prod(map(len, choices)) > MAX_BOARDS:
        raise place.error(f"'{pattern}' names more than {MAX_BOARDS:,} boards", "Narrow the range.")
    return ["".join(parts) for parts in itertools.product(*choices)]


def _range(text: str, place: Place) -> Sequence[str]:
    found = re.fullmatch(r"(?:([0-9]*):([0-9]+)|([A-Za-z]):([A-Za-z]))(?::0*([1-9][0-9]*))?", text)
    if not found:
        raise place.error(f"'[{text}]' is not a range", _RANGE_HINT)
    step = int(found[5] or 1)
    if found[3]:
        start, end = string.ascii_letters.index(found[3]), string.ascii_letters.index(found[4])
        if start > end:
            raise place.error(f"the range '[{text}]' runs backwards", "Letters run from a to z, then A to Z.")
        return string.ascii_letters[start : end + 1 : step]
    first, last = found[1] or "0", found[2]
    width = len(first) if first.startswith("0") and len(first) > 1 else 0
    if width and len(last) != width:
        raise place.error(f"the ends of the padded range '[{text}]' differ in width", _RANGE_HINT)
    # One more than the limit is enough for the caller to refuse.
    numbers = itertools.islice(range(int(first), int(last) + 1, step), MAX_BOARDS + 1)
    return [str(number).zfill(width) for number in numbers]

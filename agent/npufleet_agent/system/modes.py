"""File modes as chmod spells them."""

from __future__ import annotations

import re

_WHO = {"u": 0o4700, "g": 0o2070, "o": 0o1007, "a": 0o7777}
_BITS = {"r": 0o444, "w": 0o222, "x": 0o111, "s": 0o6000, "t": 0o1000}
_SHIFTS = {"u": 6, "g": 3, "o": 0}


def apply_mode(spelling: str, mode: int, is_folder: bool = False, umask: int = 0) -> int:
    """The mode that `0644` or `u+x,go=r` makes of `mode`. Raises ValueError."""
    octal = re.fullmatch(r"(?:0o?)?([0-7]{1,4})", spelling)
    if octal:
        return int(octal[1], 8)
    for clause in spelling.split(","):
        found = re.fullmatch(r"([ugoa]*)((?:[-+=](?:[ugo]|[rwxXst]*))+)", clause)
        if not found:
            raise ValueError(f"'{spelling}' is not a file mode")
        reach = 0
        for who in found[1] or "a":
            reach |= _WHO[who]
        for operator, letters in re.findall(r"([-+=])(\w*)", found[2]):
            bits = _bits(letters, mode, is_folder) & reach & ~(0 if found[1] else umask)
            kept = mode & ~reach if operator == "=" else mode
            mode = mode & ~bits if operator == "-" else kept | bits
    return mode


def _bits(letters: str, mode: int, is_folder: bool) -> int:
    if letters in _SHIFTS:
        return (mode >> _SHIFTS[letters] & 7) * 0o111
    bits = 0
    for letter in letters.replace("X", "x" if is_folder or mode & 0o111 else ""):
        bits |= _BITS[letter]
    return bits

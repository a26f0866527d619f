"""`lineinfile`: the file is read from the board, changed here, and put back whole."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import Any

from npufleet.errors import BoardError, UsageError
from npufleet.operations.system.copy import CopyRules, copy, text_source
from npufleet.operations.system.files import Attributes, read_file
from npufleet.playbook.action import Action, Arguments, TaskCall, TaskOutcome
from npufleet.playbook.tasks.file import validator
from npufleet.playbook.values import flag, mode, one_of, string, text

_EXCLUSIVE = (("insertbefore", "insertafter"), ("regexp", "search_string"))


def edited(lines: list[bytes], given: Arguments) -> tuple[list[bytes], str]:
    """Give the file's new lines, each with its line end, and what was done to them."""
    line, matches = given.get("line", "").encode(), _matcher(given)
    if given.get("state") == "absent":
        kept = [old for old in lines if not (matches(old) if matches else old.rstrip(b"\r\n") == line)]
        return kept, f"{len(lines) - len(kept)} line(s) removed"
    pick = 0 if given.get("firstmatch") else -1
    found = [index for index, old in enumerate(lines) if matches and matches(old)]
    if found and given.get("backrefs"):
        match = re.search(given["regexp"].encode(), lines[found[pick]])
        line = match.expand(line) if match else line
    elif given.get("backrefs"):
        return lines, ""
    same = [index for index, old in enumerate(lines) if old.rstrip(b"\r\n") == line]
    if found or same:
        index = found[pick] if found else same[-1]
        return [*lines[:index], line.removesuffix(b"\n") + b"\n", *lines[index + 1 :]], "line replaced"
    place = _insertion_point(lines, given, pick)
    before = [*lines[: place - 1], lines[place - 1].removesuffix(b"\n") + b"\n"] if place else []
    return [*before, line + b"\n", *lines[place:]], "line added"


def _matcher(given: Arguments) -> Callable[[bytes], object] | None:
    if "regexp" in given:
        return re.compile(given["regexp"].encode()).search
    return re.compile(re.escape(given["search_string"].encode())).search if "search_string" in given else None


def _insertion_point(lines: list[bytes], given: Arguments, pick: int) -> int:
    anchor = given.get("insertbefore") or given.get("insertafter") or "EOF"
    if anchor in ("BOF", "EOF"):
        return 0 if anchor == "BOF" else len(lines)
    anchors = [index for index, old in enumerate(lines) if re.search(anchor.encode(), old)]
    return anchors[pick] + ("insertbefore" not in given) if anchors else len(lines)


def _lineinfile(call: TaskCall) -> TaskOutcome:
    given, path = call.arguments, call.board_path(call.arguments["path"])
    with call.target() as target:
        before = read_file(target, path)
        if before is None and given.get("state") == "absent":
            return {"msg": "file not present"}
        if before is None and not given.get("create"):
            raise BoardError(f"{path} does not exist", "Add `create: true` to make it.")
        lines, done = edited(re.findall(rb"[^\n]*\n|[^\n]+", before or b""), given)
        after = b"".join(lines)
        if before is None and not after:
            return {"msg": ""}
        rules = CopyRules(
            attributes=Attributes(given.get("mode"), given.get("owner"), given.get("group")),
            backup=given.get("backup", False),
            follow=True,
            validate=tuple(given.get("validate", ())),
            make_parents=True,
            variables=True,
        )
        moved = copy(target, text_source(os.path.basename(path), after), path, rules, call.check)
    return {
        "changed": moved.changed,
        "msg": done if after != before else "",
        "backup": moved.files[0].backup or "",
    }


def _pattern(value: Any) -> str:
    try:
        re.compile(string(value).encode())
    except re.error as fault:
        raise ValueError(
            f"is not a regular expression: {fault}", "In YAML, put it in single quotes."
        ) from None
    return string(value)


def _consistent(given: Arguments) -> None:
    for one, other in _EXCLUSIVE:
        if one in given and other in given:
            raise UsageError(f"lineinfile takes `{one}` or `{other}`", "Keep one.")
    if given.get("backrefs") is True and "regexp" not in given:
        raise UsageError("`backrefs` needs `regexp`")
    if given.get("state", "present") == "present" and "line" not in given:
        raise UsageError("lineinfile needs `line`", "Or state: absent, to remove lines.")
    if not given.keys() & {"line", "regexp", "search_string"}:
        raise UsageError("lineinfile needs `line`, `regexp` or `search_string`")


ACTIONS = (
    Action(
        name="lineinfile",
        parameters={
            **dict.fromkeys(("path", "owner", "group"), text),
            **dict.fromkeys(("line", "search_string"), string),
            **dict.fromkeys(("regexp", "insertafter", "insertbefore"), _pattern),
            **dict.fromkeys(("backrefs", "firstmatch", "create", "backup"), flag),
            "state": one_of("present", "absent"),
            "mode": mode,
            "validate": validator,
        },
        required=("path",),
        aliases={"dest": "path", "destfile": "path", "name": "path", "regex": "regexp", "value": "line"},
        check_arguments=_consistent,
        on_board=_lineinfile,
    ),
)

"""`copy`, `template`, `fetch` and `file`."""

from __future__ import annotations

import json
import os
import posixpath
import stat
from dataclasses import asdict
from pathlib import Path
from typing import Any

from npufleet.errors import AgentError, PlaybookError, UsageError
from npufleet.operations.system.copy import CopyRules, Source, board_source, copy, local_source, text_source
from npufleet.operations.system.fetch import fetch, inside
from npufleet.operations.system.files import Attributes, ensure_path
from npufleet.playbook.action import Action, Arguments, Outcome, Step
from npufleet.playbook.command_tasks import words
from npufleet.playbook.values import flag, mode, mode_or_preserve, one_of, string, text
from npufleet.playbook.written import Written
from npufleet.results.control import TransferResult
from npufleet.results.encoding import to_data
from npufleet.text.templates import SyntaxFault, Variables, render_file, usage
from npufleet.text.textfile import read_text

TEMPLATE_VARIABLES = {"ansible_managed": "Ansible managed"}


def _validator(value: Any) -> list[str]:
    if "%s" not in text(value):
        raise ValueError("must hold %s, which stands for the new file")
    return words(value)


def _content(value: Any) -> bytes:
    written = json.dumps(to_data(value)) if isinstance(value, dict | list) else string(value)
    return written.encode(errors="replace")


def _attributes(given: Arguments) -> Attributes:
    return Attributes(given.get("mode"), given.get("owner"), given.get("group"))


def _one_source(given: Arguments) -> None:
    if ("src" in given) == ("content" in given):
        raise UsageError("copy needs either `src` or `content`")
    if "content" in given and (given.get("mode") == "preserve" or given.get("remote_src") is True):
        raise UsageError("with `content` there is no source for mode: preserve or remote_src")


def _local_source(step: Step) -> Source | None:
    if "src" not in step.arguments or (
        "remote_src" in step.task.arguments and step.arguments.get("remote_src", True)
    ):
        return None
    path = step.find(step.arguments["src"])
    return step.stage.once(step.task, path, lambda: local_source(path))


def _copy(step: Step) -> Outcome:
    if "content" in step.arguments:
        return _send(step, text_source("", step.arguments["content"]))
    source = _local_source(step)
    if source is None:
        with step.target() as target:
            source = board_source(target, step.on_board(step.arguments["src"]))
    return _send(step, source)


def template_file(step: Step) -> Written:
    path = step.find(step.arguments["src"], "templates")
    source = step.stage.once(step.task, path, lambda: read_text(path, PlaybookError))
    try:
        usage(source, in_file=True)
    except SyntaxFault as fault:
        hint = fault.hint if "!unsafe" not in (fault.hint or "") else "Put plain text within {% raw %}."
        raise PlaybookError(path, fault.message, hint, line=fault.line) from None
    if source.startswith("#jinja2:"):
        raise PlaybookError(path, "a #jinja2: line is not supported", "Trim space with {%- and -%}.", line=1)
    return Written(source, path)


def _template(step: Step) -> Outcome:
    file = template_file(step)
    with file.blamed():
        data = render_file(file.value, Variables(TEMPLATE_VARIABLES, step.variables)).encode(errors="replace")
    return _send(
        step, text_source(os.path.basename(file.path), data, stat.S_IMODE(os.stat(file.path).st_mode))
    )


def _send(step: Step, source: Source) -> Outcome:
    given = step.arguments
    rules = CopyRules(
        attributes=_attributes(given),
        folder_mode=given.get("directory_mode"),
        force=given.get("force", True),
        backup=given.get("backup", False),
        follow=given.get("follow", False),
        validate=tuple(given.get("validate", ())),
        like_source=given.get("remote_src", False) and source.name is None,
        variables=True,
    )
    with step.target() as target:
        return _moved(copy(target, source, step.on_board(given["dest"]), rules, step.check))


def _moved(result: TransferResult) -> Outcome:
    outcome: Outcome = {"changed": result.changed, "dest": result.path}
    for file in result.files[:1]:
        if file.path == result.path:
            outcome |= {"sha256": file.sha256, "size": file.size_bytes}
            outcome |= {"backup_file": file.backup} if file.backup else {}
    return outcome | ({"findings": to_data(result.findings)} if result.findings else {})


def _fetch(step: Step) -> Outcome:
    src, dest = step.on_board(step.arguments["src"]), step.arguments["dest"]
    top = step.stage.play.folder / os.path.expanduser(dest)

    def place(root: str) -> Path:
        if not step.arguments.get("flat"):
            path = root if src.startswith(("/", "~", "$")) else src
            return inside(top / step.stage.folder_name(step.host), posixpath.normpath(f"/{path}").lstrip("/"))
        return inside(top, posixpath.basename(root)) if dest.endswith(("/", os.sep)) else top

    with step.target() as target:
        try:
            return {**_moved(fetch(target, src, place, variables=True, check=step.check)), "file": src}
        except AgentError as fault:
            if fault.code != "missing" or step.arguments.get("fail_on_missing", True):
                raise
            return {"file": src, "msg": fault.message}


def _consistent_state(given: Arguments) -> None:
    state = given.get("state")
    if state is ...:
        return
    if (state in ("link", "hard")) != ("src" in given):
        raise UsageError("`src` and state: link, or hard, need one another")
    if given.get("recurse") is True and state not in (None, "directory"):
        raise UsageError("`recurse` needs state: directory")
    times = [given.get(name, "now") for name in ("modification_time", "access_time")]
    if ... not in times and (
        times[0] != times[1] or (state != "touch" and given.get("access_time") == "now")
    ):
        raise UsageError("only state: touch sets times, and both or neither", "Set both to preserve.")


def _file(step: Step) -> Outcome:
    given = step.arguments
    with step.target() as target:
        found = ensure_path(
            target,
            step.on_board(given["path"]),
            given.get("state"),
            _attributes(given),
            source=given.get("src"),
            force=given.get("force", False),
            recurse=given.get("recurse", False),
            follow=given.get("follow", True),
            keep_times=given.get("modification_time") == "preserve",
            check=step.check,
        )
    return {**asdict(found), "dest": found.path}


_OWNERS = {"owner": text, "group": text, "force": flag, "follow": flag}
_SENDING = {
    **_OWNERS,
    "src": text,
    "dest": text,
    "mode": mode_or_preserve,
    "backup": flag,
    "validate": _validator,
}

ACTIONS = (
    Action(
        name="copy",
        parameters={**_SENDING, "content": _content, "directory_mode": mode, "remote_src": flag},
        required=("dest",),
        relate=_one_source,
        inspect=_local_source,
        perform=_copy,
    ),
    Action(
        name="template",
        parameters=_SENDING,
        required=("src", "dest"),
        inspect=lambda step: template_file(step) if "src" in step.arguments else None,
        perform=_template,
    ),
    Action(
        name="fetch",
        parameters={"src": text, "dest": text, "flat": flag, "fail_on_missing": flag},
        required=("src", "dest"),
        perform=_fetch,
    ),
    Action(
        name="file",
        parameters={
            **_OWNERS,
            "path": text,
            "state": one_of("absent", "directory", "file", "touch", "link", "hard"),
            "src": text,
            "mode": mode,
            "recurse": flag,
            **dict.fromkeys(("modification_time", "access_time"), one_of("now", "preserve")),
        },
        required=("path",),
        aliases={"dest": "path", "name": "path"},
        relate=_consistent_state,
        perform=_file,
    ),
)

"""`copy`, `template`, `fetch`, `file` and `stat`."""

from __future__ import annotations

import json
import os
import posixpath
import stat
from dataclasses import asdict
from pathlib import Path
from typing import Any

from npufleet.errors import AgentError, PlaybookError, UsageError
from npufleet.operations.system.copy import (
    CopyRules,
    CopySource,
    board_source,
    copy,
    local_source,
    text_source,
)
from npufleet.operations.system.fetch import fetch, inside
from npufleet.operations.system.files import Attributes, ensure_path, path_status
from npufleet.playbook.action import Action, Arguments, TaskCall, TaskOutcome
from npufleet.playbook.located import Located
from npufleet.playbook.tasks.command import split_words
from npufleet.playbook.values import flag, mode, mode_or_preserve, one_of, string, text
from npufleet.results.control import TransferResult
from npufleet.results.encoding import to_data
from npufleet.text.templates import SyntaxFault, Variables, render_file, usage
from npufleet.text.textfile import read_text

TEMPLATE_VARIABLES = {"ansible_managed": "Ansible managed"}


def validator(value: Any) -> list[str]:
    if "%s" not in text(value):
        raise ValueError("must hold %s, which stands for the new file")
    return split_words(value)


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


def _local_source(call: TaskCall) -> CopySource | None:
    if "src" not in call.arguments or "remote_src" in call.unknown or call.arguments.get("remote_src"):
        return None
    path = call.find(call.arguments["src"])
    return call.cache.once(path, lambda: local_source(path))


def _copy(call: TaskCall) -> TaskOutcome:
    if "content" in call.arguments:
        return _send(call, text_source("", call.arguments["content"]))
    source = _local_source(call)
    if source is None:
        with call.target() as target:
            source = board_source(target, call.board_path(call.arguments["src"]))
    return _send(call, source)


def template_file(call: TaskCall) -> Located:
    path = call.find(call.arguments["src"], "templates")
    source = call.cache.once(path, lambda: read_text(path, PlaybookError))
    try:
        usage(source, in_file=True)
    except SyntaxFault as fault:
        hint = fault.hint if "!unsafe" not in (fault.hint or "") else "Put plain text within {% raw %}."
        raise PlaybookError(path, fault.message, hint, line=fault.line) from None
    if source.startswith("#jinja2:"):
        raise PlaybookError(path, "a #jinja2: line is not supported", "Trim space with {%- and -%}.", line=1)
    return Located(source, path)


def _template(call: TaskCall) -> TaskOutcome:
    file = template_file(call)
    with file.locating_errors():
        data = render_file(file.value, Variables(TEMPLATE_VARIABLES, call.variables)).encode(errors="replace")
    return _send(
        call, text_source(os.path.basename(file.path), data, stat.S_IMODE(os.stat(file.path).st_mode))
    )


def _send(call: TaskCall, source: CopySource) -> TaskOutcome:
    given = call.arguments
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
    with call.target() as target:
        return _moved(copy(target, source, call.board_path(given["dest"]), rules, call.check))


def _moved(result: TransferResult) -> TaskOutcome:
    outcome: TaskOutcome = {"changed": result.changed, "dest": result.path}
    for file in result.files[:1]:
        if file.path == result.path:
            outcome |= {"sha256": file.sha256, "size": file.size_bytes}
            outcome |= {"backup_file": file.backup} if file.backup else {}
    return outcome | ({"findings": to_data(result.findings)} if result.findings else {})


def _fetch(call: TaskCall) -> TaskOutcome:
    src, dest = call.board_path(call.arguments["src"]), call.arguments["dest"]
    top = call.play_folder / os.path.expanduser(dest)

    def place(root: str) -> Path:
        if not call.arguments.get("flat"):
            path = root if src.startswith(("/", "~", "$")) else src
            return inside(top / call.host.folder_name, posixpath.normpath(f"/{path}").lstrip("/"))
        return inside(top, posixpath.basename(root)) if dest.endswith(("/", os.sep)) else top

    with call.target() as target:
        try:
            return {**_moved(fetch(target, src, place, variables=True, check=call.check)), "file": src}
        except AgentError as fault:
            if fault.code != "missing" or call.arguments.get("fail_on_missing", True):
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


def _file(call: TaskCall) -> TaskOutcome:
    given = call.arguments
    with call.target() as target:
        found = ensure_path(
            target,
            call.board_path(given["path"]),
            given.get("state"),
            _attributes(given),
            source=given.get("src"),
            force=given.get("force", False),
            recurse=given.get("recurse", False),
            follow=given.get("follow", True),
            keep_times=given.get("modification_time") == "preserve",
            check=call.check,
        )
    return {**asdict(found), "dest": found.path}


def _stat(call: TaskCall) -> TaskOutcome:
    given = call.arguments
    checksum = given.get("checksum_algorithm", "sha1") if given.get("get_checksum", True) else None
    with call.target() as target:
        return {
            "stat": path_status(target, call.board_path(given["path"]), given.get("follow", False), checksum)
        }


def _no_extras(given: Arguments) -> None:
    if given.get("get_mime") is True or given.get("get_attributes") is True:
        raise UsageError("stat gives no MIME type and no attributes", "Run `file` or `lsattr` as a command.")


_OWNERS = {"owner": text, "group": text, "force": flag, "follow": flag}
_SENDING = {
    **_OWNERS,
    "src": text,
    "dest": text,
    "mode": mode_or_preserve,
    "backup": flag,
    "validate": validator,
}

ACTIONS = (
    Action(
        name="copy",
        parameters={**_SENDING, "content": _content, "directory_mode": mode, "remote_src": flag},
        required=("dest",),
        check_arguments=_one_source,
        check_files=_local_source,
        on_board=_copy,
    ),
    Action(
        name="template",
        parameters=_SENDING,
        required=("src", "dest"),
        check_files=lambda call: template_file(call) if "src" in call.arguments else None,
        on_board=_template,
    ),
    Action(
        name="fetch",
        parameters={"src": text, "dest": text, "flat": flag, "fail_on_missing": flag},
        required=("src", "dest"),
        on_board=_fetch,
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
        check_arguments=_consistent_state,
        on_board=_file,
    ),
    Action(
        name="stat",
        parameters={
            "path": text,
            **dict.fromkeys(("follow", "get_checksum", "get_mime", "get_attributes"), flag),
            "checksum_algorithm": one_of("md5", "sha1", "sha224", "sha256", "sha384", "sha512"),
        },
        required=("path",),
        aliases={"dest": "path", "name": "path", "checksum": "checksum_algorithm"},
        check_arguments=_no_extras,
        on_board=_stat,
    ),
)

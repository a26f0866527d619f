"""A support bundle: one archive of a diagnosis, fit to attach to a public thread."""

from __future__ import annotations

import json
import os
import platform
import re
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from npufleet.board.target import Target
from npufleet.inventory.redaction import secret_texts
from npufleet.local_paths import replacing
from npufleet.operations.doctor.examination import Examination
from npufleet.results.encoding import to_data
from npufleet.results.secrets import MASK, Secrets
from npufleet.version import __version__

FORMAT = 1
INDEX = "bundle.json"

# A shorter text occurs everywhere by chance. An environment's short values are switches, such as "true".
_SHORTEST_SECRET, _SHORTEST_VALUE = 3, 6
_TELLING = (
    r"(?i)((?:pass(?:word|wd)?|secret|token|api_?key|psk)\w{0,20}[\"']? ?[=:] ?)"
    r"(?:\"[^\"\n]{0,200}\"|[^\s,;]+)",
    r"(Bearer )\S+",
    r"(://)[^\s/@]{1,200}(?=@)",
    r"()\b(?:[0-9A-Fa-f]{2}:){5}[0-9A-Fa-f]{2}\b",
    r"()(?<![\w.])(?:\d{1,3}\.){3}\d{1,3}(?!\w|\.\w)",
)
# These come from the image or from us. Hiding "ubuntu" in them because it is the password would
# give the password away, and spoil the fixture.
_PUBLIC_FACTS = ("soc", "soc_name", "npu", "bsp", "model", "os", "kernel", "machine", "cpus", "python")


class _Scrubber(Secrets):
    """For the public, it also hides what identifies a site, and what only looks like a secret."""

    def __init__(self, targets: Iterable[Target], examined: Iterable[Examination]) -> None:
        secrets = {found.facts.hostname for found in examined if found.facts and found.facts.hostname}
        secrets |= {found.facts.deploy_dir for found in examined if found.facts and found.facts.deploy_dir}
        secrets.add(os.path.join(os.path.expanduser("~"), ""))
        for target in targets:
            secrets |= _secrets_of(target)
        super().__init__(*(text for text in secrets if len(text) >= _SHORTEST_SECRET))

    def hide_text(self, text: str) -> str:
        text = super().hide_text(text)
        for pattern in _TELLING:
            text = re.sub(pattern, r"\1" + MASK, text)
        return text


def write_bundle(path: Path, targets: Sequence[Target], examined: Sequence[Examination]) -> None:
    """Boards are numbered in the order of `examined`: their names are often addresses."""
    scrubber = _Scrubber(targets, examined)
    simulated = {target.name: target.simulated for target in targets}
    boards = []
    logs: dict[str, str] = {}
    for number, found in enumerate(examined, 1):
        name = f"board-{number}"
        boards.append({"board": name, "simulated": simulated[found.board], **_described(found, scrubber)})
        logs |= {f"{name}/{file}": scrubber.hide_text(text) for file, text in found.logs.items()}
    host = {"system": platform.system(), "python": platform.python_version()}
    index = {"format": FORMAT, "version": __version__, "host": host, "boards": boards}
    files = {"summary.txt": _summary(boards), INDEX: json.dumps(index, indent=1), **logs}
    with replacing(path) as part, zipfile.ZipFile(part, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text.encode(errors="replace"))


def _secrets_of(target: Target) -> set[str]:
    settings, endpoint = target.settings, target.settings.endpoint
    rendered = {
        "env": settings.env,
        "delegate": settings.delegate_options,
        "provider": settings.provider_options,
    }
    found = {endpoint.password, settings.become_password, None if endpoint.local else endpoint.host}
    found |= {*target.board.secrets()} | secret_texts(target.board.vars) | secret_texts(rendered)
    # A token need not be named like one.
    values = [*settings.env.values(), *(word.partition("=")[2] for word in settings.launcher)]
    found |= {value for value in values if len(value) >= _SHORTEST_VALUE}
    return {line for text in found if text for line in (text, *text.splitlines())}


def _described(found: Examination, scrubber: _Scrubber) -> dict[str, Any]:
    result, facts = to_data(found.result()), found.facts
    for check in result["checks"]:
        if check["name"] in ("connection", "login") and check["status"] == "failed":
            # Those words name addresses, users, key files and jump hosts.
            check |= {"message": type(found.loss).__name__, "hint": None}
    for evidence in result["npu"]["evidence"] if result["npu"] else ():
        del evidence["values"]
    described = {key: scrubber.hide_in(result[key]) for key in ("status", "checks", "npu")}
    if facts is None:
        return {**described, "facts": None}
    shown = {key: result["facts"][key] for key in (*_PUBLIC_FACTS, "memory_bytes", "packages", "backends")}
    paths = {path: to_data(seen) for path, seen in facts.paths.items()}
    return {**described, "facts": scrubber.hide_in(shown), "texts": facts.texts, "paths": paths}


def _summary(boards: Sequence[dict[str, Any]]) -> str:
    lines = [f"deploy doctor, npufleet {__version__}"]
    for board in boards:
        lines += ["", f"{board['board']}{' (simulated)' if board['simulated'] else ''}: {board['status']}"]
        for check in board["checks"]:
            lines.append(f"  {check['name']:<14}{check['status']:<9}{check['message']}")
            lines += [" " * 25 + check["hint"]] if check["hint"] else []
    return "\n".join(lines) + "\n"

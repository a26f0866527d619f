"""What the user's application starts from: each release's `env.sh`, and the library with its script.

None is listed in a manifest. They follow from it, so a release has one id whichever deploy pushed it.
The library has its own name for the agent, since an older deploy relinks `agent.pyz` and collects `agents`.
"""

from __future__ import annotations

import contextlib
import json
import os

from npufleet_agent.layout import layout_of
from npufleet_agent.protocol import Message
from npufleet_agent.session import Session
from npufleet_agent.store import disk

# Lists the driver's variables that are set, so that the next release's can replace them all.
DRIVER_VARIABLES = "NPUFLEET_DRIVER_VARIABLES"
_LIBRARY = "library.pyz"


def install_library(session: Session) -> None:
    path = session.path(_LIBRARY)
    if disk.digest_of(path) != disk.digest_of(session.agent_path):
        disk.link_or_copy(session.agent_path, path)
    _write(session.path("library.sh"), [_python_path(session)])


def script_path(session: Session, release: str) -> str:
    return session.path("releases", release, "env.sh")


def write_script(session: Session, release: str, manifest: Message) -> None:
    """Its paths are the release's own, so that a later push cannot part the model from its cache."""
    plan, folder = manifest["plan"], session.path("releases", release)
    image = dict(layout_of(manifest).get("image") or {})
    cache = session.path("cache", "graphs", plan["cache_key"]) if plan["cache_key"] else None
    variables = {
        "NPUFLEET_MODEL": os.path.join(folder, manifest["model"]),
        "NPUFLEET_LABELS": os.path.join(folder, "labels.txt"),
        "NPUFLEET_MANIFEST": os.path.join(folder, "manifest.json"),
        "NPUFLEET_BACKEND": plan["backend"],
        "NPUFLEET_DELEGATE": plan["library"] if plan["engine"] == "tflite" else None,
        "NPUFLEET_PROVIDER": plan["provider"],
        "NPUFLEET_DELEGATE_OPTIONS": json.dumps(plan["options"], sort_keys=True),
        "NPUFLEET_THREADS": plan["threads"],
        "NPUFLEET_WIDTH": image.get("width"),
        "NPUFLEET_HEIGHT": image.get("height"),
        "NPUFLEET_GRAPH_CACHE": cache,
        **driver_variables(plan, cache),
    }
    lines = [f"export {name}={_quoted(str(value or ''))}" for name, value in variables.items()]
    making = [f"mkdir -p {_quoted(cache)} 2>/dev/null || :"] if cache else []
    _write(script_path(session, release), [*lines, _python_path(session), *making])


def driver_variables(plan: Message, cache: str | None) -> dict[str, str]:
    """Those that the NPU's driver reads, with the graph cache in the folder `cache` or turned off."""
    caching = plan["cache_env"] if cache else {}
    variables = {**plan["env"], **{name: value.replace("{cache}", cache) for name, value in caching.items()}}
    return {**dict(sorted(variables.items())), DRIVER_VARIABLES: " ".join(sorted(variables))}


def _python_path(session: Session) -> str:
    return f'export PYTHONPATH={_quoted(session.path(_LIBRARY))}"${{PYTHONPATH:+:$PYTHONPATH}}"'


def _quoted(text: str) -> str:
    """As shlex.quote, which a small image's Python may lack."""
    return "'" + text.replace("'", "'\\''") + "'"


def _write(path: str, lines: list[str]) -> None:
    text = "\n".join(["# Written by deploy, for a shell to read with `.`", *lines, ""])
    with contextlib.suppress(OSError), open(path, "rb") as file:
        if file.read() == text.encode():
            return
    disk.write_atomically(path, text)

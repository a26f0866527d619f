"""A name's current release, loaded in this process: for `agent.pyz run` and for the library."""

from __future__ import annotations

import contextlib
import os
import warnings

from npufleet_agent.calls import Failure
from npufleet_agent.layout import layout_of
from npufleet_agent.protocol import Message
from npufleet_agent.session import Session
from npufleet_agent.store import environment, releases, uploads
from npufleet_agent.worker import runner


class LoadedRelease:
    """It is warmed up on the file `first_input`, or else on noise."""

    def __init__(
        self, session: Session, name: str, conf: float | None = None, first_input: str | None = None
    ) -> None:
        described = releases.describe(session, name)
        self.id: str = described["release"]
        self.manifest: Message = described["manifest"]
        self.plan: Message = self.manifest["plan"]
        self._folder = session.path("releases", self.id)
        self._decoding = {"labels": described["labels"], "conf": conf}
        if hooks := self.manifest.get("hooks"):
            path = os.path.join(self._folder, "hooks.py")
            self._decoding["hooks"] = {"name": hooks["name"], "functions": hooks["functions"], "path": path}
        self._first = {"name": first_input, "path": first_input} if first_input else None
        cache = _writable_cache(session, self.plan)
        try:
            self._load(cache)
        except Failure as fault:
            if not cache or fault.code != "runtime":
                raise
            self._load(None)
            message = f"'{name}' failed with the graph cache ({fault.message}), and runs without it"
            warnings.warn(message, RuntimeWarning, stacklevel=2)

    def _load(self, cache: str | None) -> None:
        # Another release's cache would hand the driver that release's graph.
        for name in os.environ.get(environment.DRIVER_VARIABLES, "").split():
            os.environ.pop(name, None)
        os.environ.update(environment.driver_variables(self.plan, cache))
        self.runner = runner.Runner(lambda phase: None)
        path, layout = os.path.join(self._folder, self.manifest["model"]), layout_of(self.manifest)
        loaded = runner.load(self.runner, self.plan, path, layout, self._decoding, first=self._first)
        self.first_ms: float = loaded["first_ms"]
        # How many pieces of the graph the accelerator holds. None is unknown.
        self.partitions: int | None = loaded["placement"].get("partitions")


def _writable_cache(session: Session, plan: Message) -> str | None:
    """An application may run as a user who can only read the store."""
    with contextlib.suppress(OSError):
        if plan["cache_key"]:
            folder = uploads.cache_folder(session, plan["cache_key"])
            return folder["path"] if folder["warm"] or os.access(folder["path"], os.W_OK) else None
    return None

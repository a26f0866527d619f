"""Imports from the zipapp, with their bytecode kept in the store.

Python's own zip importer compiles every module at each start, which takes a second or more on a board.
"""

from __future__ import annotations

import contextlib
import marshal
import os
import sys
import zipimport
from binascii import crc32
from importlib.machinery import ModuleSpec
from types import CodeType, ModuleType

_PACKAGE = "npufleet_agent."


class _Importer:
    def __init__(self, archive: str, cache: str | None, shown_as: str | None = None) -> None:
        self._archive = zipimport.zipimporter(archive)
        self._shown_as = shown_as or self._archive.archive
        self._cache = cache

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        for ending in (".py", "/__init__.py") if name.startswith(_PACKAGE) else ():
            member = name.replace(".", "/") + ending
            with contextlib.suppress(OSError):
                source = self._archive.get_data(member)
                origin, is_package = f"{self._shown_as}/{member}", ending != ".py"
                return ModuleSpec(name, self, origin=origin, loader_state=source, is_package=is_package)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        exec((self._cached_code if self._cache else _compiled)(module.__spec__), module.__dict__)

    def _cached_code(self, spec: ModuleSpec) -> CodeType:
        path = f"{self._cache}/{spec.name}.{sys.implementation.cache_tag}"
        with contextlib.suppress(OSError), open(path, "rb") as file:
            stated, data = file.read(4), file.read()
            if data and stated == _checksum(data):
                kept: CodeType = marshal.loads(data)
                return kept
        code = _compiled(spec)
        data = marshal.dumps(code)
        # A torn write fails its checksum, so it needs no rename.
        with contextlib.suppress(OSError):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "wb") as part:
                part.write(_checksum(data) + data)
        return code


def _compiled(spec: ModuleSpec) -> CodeType:
    code: CodeType = compile(spec.loader_state, str(spec.origin), "exec", dont_inherit=True)
    return code


def _checksum(data: bytes) -> bytes:
    return crc32(data).to_bytes(4, "big")


def install(agent_path: str) -> None:
    """Only for a stored agent of our own user's: root must not run bytecode that another can write."""
    agents, name = os.path.split(os.path.realpath(agent_path))
    if os.path.basename(agents) == "agents" and os.stat(agents).st_uid == os.geteuid():
        cache = os.path.join(os.path.dirname(agents), "cache", "bytecode", name)
        sys.meta_path.insert(0, _Importer(agent_path, cache))


def pin(archive: str) -> None:
    """Keep importing from the archive as it is now, though a push replaces it under a running application."""
    descriptor = os.open(archive, os.O_RDONLY)
    sys.meta_path.insert(0, _Importer(f"/proc/self/fd/{descriptor}", None, archive))

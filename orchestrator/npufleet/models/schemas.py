"""Generated schema modules, loaded without the packages around them, which take long to import."""

from __future__ import annotations

import functools
import importlib.util
from pathlib import Path
from types import ModuleType


@functools.cache
def schema_module(package: str, name: str) -> ModuleType:
    found = importlib.util.find_spec(package)
    path = Path((found and found.origin) or "").with_name(f"{name}.py")
    spec = importlib.util.spec_from_file_location(f"{package}.{name}", path)
    if not (path.is_file() and spec and spec.loader):
        return importlib.import_module(f"{package}.{name}")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module

"""What every HTML page is made with."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import os
from importlib import resources
from typing import Any

import jinja2
from jinja2.bccache import Bucket
from markupsafe import Markup

from npufleet.local_paths import cache_folder
from npufleet.report.tables import showable
from npufleet.version import __version__


class _CompiledTemplates(jinja2.FileSystemBytecodeCache):
    """Keeps compiled templates between commands, where the cache folder can be used."""

    def load_bytecode(self, bucket: Bucket) -> None:
        with contextlib.suppress(OSError, EOFError):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with contextlib.suppress(OSError):
            os.makedirs(self.directory, exist_ok=True)
            super().dump_bytecode(bucket)


def asset(name: str) -> str:
    return (resources.files("npufleet.report") / "assets" / name).read_text(encoding="utf-8")


def new_environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FunctionLoader(asset),
        bytecode_cache=_CompiledTemplates(str(cache_folder("templates", __version__, jinja2.__version__))),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )


def render_page(template: jinja2.Template, style: str, script: str, **values: Any) -> str:
    """Give the page with its style and script inline. Its policy lets only that script run."""
    page = template.render(
        version=__version__,
        style=Markup(style),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        **values,
    )
    return showable(page.replace("\r\n", "\n").lstrip())

"""The `bisect` command that follows up a backend's fault."""

from __future__ import annotations

import os
import shlex

from npufleet.inference.request import ModelRequest
from npufleet.results import codes
from npufleet.results.findings import Finding
from npufleet.text.names import as_argument


def bisect_advice(
    board: str, request: ModelRequest, backend: str | None, given: str | None = None
) -> list[Finding]:
    """`given` is an input on which the fault showed. There is no advice for a file that cannot be cut."""
    model, item = request.model, request.first_input
    if model and model.source is None:
        return []
    arguments = model.arguments if model else None
    given = given or (item.path if item and not item.is_video else None)
    files = [str(arguments.path) if arguments else request.name]
    files += [given] if given and os.path.isfile(given) else []
    words = ["-b", board, *map(as_argument, files)]
    words += ["--backend", backend] if backend and backend != "auto" else []
    words += ["--source", as_argument(arguments.source)] if arguments and arguments.source else []
    words += [f"--compiler-args={shlex.join(request.compiler_args)}"] if request.compiler_args else []
    hint = f"Run `deploy bisect {shlex.join(words)}`"
    if request.hooks or (arguments and arguments.overrides):
        hint += ", with the same flags for reading the model"
    return [Finding(codes.TRY_BISECT, "info", "bisect can look for the op at fault", f"{hint}.")]

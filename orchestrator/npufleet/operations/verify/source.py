"""Holds a converted model to its source, and says whether the conversion or the backend is at fault."""

from __future__ import annotations

import functools
import shlex
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from npufleet.errors import UsageError
from npufleet.inference import conversion_check
from npufleet.inference.candidates import as_source
from npufleet.inference.inputs import Input
from npufleet.inference.result_builder import ResultBuilder
from npufleet.models import load_source
from npufleet.results.findings import Finding
from npufleet.results.records import Evidence

if TYPE_CHECKING:
    from npufleet.results.releases import Origin
    from npufleet.results.verification import Agreement, Conversion


class SourceChecks:
    """The check runs on this computer, so boards that get the same file and inputs share one."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._done: dict[tuple[str, ...], Conversion] = {}

    def check(self, builder: ResultBuilder, inputs: Sequence[Input]) -> Conversion | None:
        """Give None unless the model was converted from a known source."""
        candidate, request, folder = builder.observed.candidate, builder.request, builder.folder
        if candidate and candidate.origin and (name := candidate.origin.converted_from):
            return conversion_check.unchecked_conversion(name, "A release does not hold its source")
        converted = as_source(candidate.model) if candidate else None
        if converted is None or (path := converted.converted_from) is None:
            return None
        builder.target.report("comparing with the source")
        try:
            source = load_source(converted.file.path, path)
        except UsageError as fault:
            reason = f"The source cannot be read: {fault.message}"
            return conversion_check.unchecked_conversion(path.name, reason)
        save = functools.partial(folder.write, builder.target.name) if folder else None
        key = (converted.file.sha256, *(item.path for item in inputs))
        with self._lock:
            if key not in self._done:
                self._done[key] = conversion_check.compare_with_source(
                    source, converted, inputs, conf=request.conf, iou=request.iou, save_picture=save
                )
            return self._done[key]


def conversion_findings(conversion: Conversion | None, origin: Origin | None) -> list[Finding]:
    """`origin` is that of a release which was verified by its name."""
    if conversion and conversion.verdict == "inconclusive":
        message = f"the conversion is not verified: {conversion.evidence[0].message}"
        return [Finding("conversion-unchecked", "warning", message, _verify_the_file(origin))]
    return conversion_check.doubts_about(conversion) if conversion else []


def _verify_the_file(origin: Origin | None) -> str | None:
    if origin is None or origin.file is None:
        return None
    line = shlex.join(["deploy", "verify", origin.file])
    return f"On {origin.host}, run `{line}` with your photos, and the push's flags, such as --source."


def with_conversion(agreement: Agreement, conversion: Conversion | None) -> Agreement:
    """A wrong conversion makes the answer wrong, however faithfully the backend runs it."""
    if conversion is None or conversion.verdict == "match":
        return agreement
    if conversion.verdict == "inconclusive":
        unchecked = Evidence("conversion-unchecked", f"It was not compared with {conversion.source}.")
        return replace(agreement, evidence=(*agreement.evidence, unchecked))
    blame = {
        "match": "The conversion is at fault, not the backend",
        # A broken model can turn mere rounding into a large difference.
        "mismatch": "The conversion is at fault, and perhaps the backend too",
        "inconclusive": "The conversion is at fault",
    }[agreement.verdict]
    cause = conversion.evidence[0].message
    words = f"{blame}: on a CPU too, the answers are not those of {conversion.source}. {cause}"
    evidence = (Evidence("conversion-differs", words), *agreement.evidence)
    return replace(agreement, verdict="mismatch", evidence=evidence)

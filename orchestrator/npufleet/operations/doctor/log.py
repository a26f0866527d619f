"""A log that the user already has, explained with no board."""

from __future__ import annotations

import codecs
import os
from typing import BinaryIO

from npufleet.errors import FileError
from npufleet.operations.parsers import PathLike
from npufleet.platforms.logs import delegated_partitions, explain
from npufleet.results.diagnosis import Check, DoctorResult
from npufleet.results.findings import Finding
from npufleet.results.records import Problem
from npufleet.text.textfile import decode_text

# Of a longer log, the start and the end are read: loading and failing happen there.
END_BYTES = 8 << 20


def explain_log(log: PathLike | BinaryIO) -> DoctorResult:
    """Explain a log. The result has failed if a line is an error, known or not."""
    data, cut = _read(log) if isinstance(log, str | os.PathLike) else _ends(log)
    text = _text(data)
    findings = explain(text, strict=True)
    if cut:
        message = f"only the first and the last {END_BYTES >> 20} MiB of the log were read"
        findings.append(Finding("log-cut", "warning", message, "Cut out the part that matters."))
    errors = [finding for finding in findings if finding.severity == "error"]
    return DoctorResult(
        board=None,
        status="failed" if errors else "ok",
        error=Problem(errors[0].message, errors[0].hint) if errors else None,
        findings=tuple(findings),
        checks=(_delegation(text),),
    )


def _delegation(text: str) -> Check:
    claims = dict(delegated_partitions(text))
    hint = "`deploy verify --command 'CMD'` reads the NPU's own counter around your program."
    if not claims:
        return Check("delegation", "skipped", "the log does not say what an accelerator took", hint)
    taken = [name for name, count in claims.items() if count]
    if not taken:
        return Check(
            "delegation", "warning", f"by the log, {' and '.join(claims)} took nothing: the CPU ran the model"
        )
    return Check("delegation", "ok", f"by the log, {' and '.join(taken)} took part of the model", hint)


def _read(path: PathLike) -> tuple[bytes, bool]:
    if os.path.isdir(path):
        raise FileError(path, "is a folder, not a file", "Name a log in it.")
    try:
        with open(path, "rb") as file:
            data, cut = _ends(file)
    except (OSError, ValueError) as fault:
        raise FileError(
            path, f"cannot be read: {getattr(fault, 'strerror', fault)}", "Check the path."
        ) from None
    if data.startswith((b"\x1f\x8b", b"PK\x03\x04", b"\xfd7zXZ", b"\x89PNG", b"\xff\xd8\xff", b"%PDF")):
        raise FileError(
            path, "is an archive, a document or a picture, not a text", "Give the log as plain text."
        )
    if not data.strip():
        raise FileError(path, "is empty", "Runtimes write to stderr: capture it with `2>&1`.")
    return data, cut


def _ends(file: BinaryIO) -> tuple[bytes, bool]:
    head, tail, cut = file.read(END_BYTES), b"", False
    while block := file.read(END_BYTES):
        cut = cut or bool(tail)
        tail = (tail + block)[-END_BYTES:]
    return head + tail, cut


def _text(data: bytes) -> str:
    """A serial console's capture holds stray bytes, which cost a log nothing: the known lines are ASCII."""
    if not data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        # A stray zero at the start would pass for UTF-16.
        data = data.replace(b"\0", b"")
    try:
        return decode_text(data, "")
    except FileError:
        return codecs.decode(data.replace(b"\0", b""), errors="replace")

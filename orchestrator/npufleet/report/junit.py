"""JUnit XML: a suite for each run, and a case for each result."""

from __future__ import annotations

from collections.abc import Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from npufleet.report import sections
from npufleet.report.tables import board_field, by_cell, cell_label, figure, latency_of, reason, showable
from npufleet.results import codes
from npufleet.results.stored import StoredResult, StoredRun

_COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def render(runs: Sequence[StoredRun]) -> str:
    root = Element("testsuites", name="deploy")
    for stored in runs:
        _suite(root, stored)
    for element in (root, *root):
        element.set("tests", str(len(element.findall(".//testcase"))))
        for attribute, tag in _COUNTED.items():
            element.set(attribute, str(len(element.findall(f".//testcase/{tag}"))))
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"


def _child(parent: Element, tag: str, text: str | None = None, **attributes: str) -> Element:
    child = ElementTree.SubElement(parent, tag, {name: showable(value) for name, value in attributes.items()})
    child.text = showable(text) if text else None
    return child


def _suite(root: Element, stored: StoredRun) -> None:
    run = stored.run
    suite = _child(
        root, "testsuite", name=f"deploy {run.command}: {stored.name}", timestamp=run.started.rstrip("Z")
    )
    excused = any(finding.code == codes.BOARDS_ABSENT for finding in run.findings)
    tags = {"failed": "failure", "unreachable": "skipped" if excused else "error", "skipped": "skipped"}
    cells = {id(result): cell for cell, group in by_cell(run.results).items() for result in group}
    for result in run.results:
        cell = cells.get(id(result))
        case = _child(
            suite,
            "testcase",
            classname=board_field(result).plain or "deploy",
            name=cell_label(cell) if cell else run.command or "run",
            time=f"{(result.timing.elapsed_s if result.timing else None) or 0:.3f}",
        )
        if result.status != "ok":
            hint = result.error.hint if result.error else None
            _child(case, tags[result.status], hint, message=reason(result) or result.status)
        if lines := _lines(result):
            _child(case, "system-out", "\n".join(lines))
    if run.error or not run.complete:
        case = _child(suite, "testcase", classname="deploy", name="the run as a whole")
        _child(case, "error", message=run.error.message if run.error else sections.UNFINISHED)


def _lines(result: StoredResult) -> list[str]:
    latency = latency_of(result)
    return [
        *([f"latency: {figure(latency)} ms"] if latency else []),
        *([f"NPU verdict: {result.npu.verdict}"] if result.npu else []),
        *(f"{name}: {sections.as_text(value)}" for name, value in sections.scalars(result).items()),
        *(f"{finding.severity}: {finding.message}" for finding in result.findings),
    ]

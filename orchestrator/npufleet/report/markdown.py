"""Markdown, for a pull request or a design document."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from npufleet.report import sections
from npufleet.report.leads import lead_of
from npufleet.report.leads.records import Panel
from npufleet.report.tables import Field, Table, showable
from npufleet.results.stored import StoredRun

# Markup, and what would start a link or a mention. An underscore inside a word is harmless.
_ACTIVE = re.compile(r"[\\`*\[\]<>|~&$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


def render(runs: Sequence[StoredRun]) -> str:
    return "\n\n".join(block for stored in runs for block in _blocks(stored)) + "\n"


def escaped(text: object) -> str:
    return _ACTIVE.sub(lambda found: "\\" + found[0], " ".join(showable(text).split()))


def _blocks(stored: StoredRun) -> Iterator[str]:
    run = stored.run
    yield f"## deploy {escaped(run.command or '')}: {escaped(stored.name)}"
    yield f"Started {escaped(run.started)}, with deploy {escaped(run.version)}."
    yield from (f"> **{banner}**" for banner in sections.banners(run))
    lead = lead_of(run)
    yield from (f"**{escaped(sentence)}**" for sentence in [lead.sentence] if sentence)
    yield from (block for panel in lead.panels for block in _panel(panel))
    parts = [*lead.summaries, *lead.details, None if lead.sentence else sections.headline(run)]
    parts += [sections.figures(run), *sections.details(run, lead.covers)]
    parts += [*map(sections.profile_table, run.results), sections.fleet(run), sections.models(run)]
    for part in parts:
        if part and part.headings:
            yield f"### {escaped(part.title)}"
            yield _table(part)
            yield from filter(None, [escaped(part.caption)])
    if notes := sections.notes(run):
        yield "### Findings"
        yield "\n".join(map(_note, notes))


def _panel(panel: Panel) -> Iterator[str]:
    """A panel that holds only an error is left to the findings."""
    if panel.answers and panel.boards:
        boards = ", ".join(board.plain for board in panel.boards)
        yield f"### {escaped(boards)}: {'passed' if panel.status == 'ok' else panel.status}"
    lines = []
    for answer in panel.answers:
        lines.append(f"- {escaped(answer.question)} **{escaped(answer.reply)}**")
        lines += [f"  - {escaped(reason)}" for reason in answer.reasons]
    yield from filter(None, ["\n".join(lines)])


def _table(table: Table) -> str:
    rule = ["--:" if numeric else ":--" for numeric in table.numeric]
    lines = [list(map(_field, table.headings)), rule, *(list(map(_field, row)) for row in table.rows)]
    widths = [min(40, max(map(len, column))) for column in zip(*lines, strict=True)]
    return "\n".join(
        "| " + " | ".join(text.ljust(width) for text, width in zip(line, widths, strict=True)) + " |"
        for line in lines
    )


def _field(field: Field) -> str:
    text = escaped(field.plain)
    return (f"**{text}**" if field.tone == "best" else text) + (
        f" ({escaped(field.aside)})" if field.aside else ""
    )


def _note(note: sections.Note) -> str:
    finding = note.finding
    who = f" ({escaped(', '.join(note.boards))})" if note.boards else ""
    hint = f" *{escaped(finding.hint)}*" if finding.hint and finding.hint.strip() else ""
    return f"- **{finding.severity}**{who}: {escaped(finding.message)}{hint}"

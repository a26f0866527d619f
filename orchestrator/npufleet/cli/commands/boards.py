"""`boards`, `ping`, `facts` and `forget-key`."""

from __future__ import annotations

from collections.abc import Sequence

from rich.text import Text

from npufleet.cli.display import display
from npufleet.cli.operation_command import OperationCommand
from npufleet.cli.tables import (
    alike,
    board_cell,
    board_list,
    milliseconds,
    right,
    show_prose,
    show_table,
    show_wrapped,
    size,
    status_cell,
)
from npufleet.cli.terminal import text
from npufleet.operations.boards import ForgetKey, ListBoards, Ping, ReadFacts
from npufleet.results.boards import BoardEntry, ChangeResult, Facts, FactsResult, Offer, PingResult
from npufleet.results.document import Run

_ADVICE = "-v adds advice for each backend that is out."
_PACKAGE_NAMES = {"PIL": "Pillow"}


def _show_boards(run: Run[BoardEntry]) -> None:
    """What all the boards share is said once, in the last row."""
    settings = [[f"{name}={value}" for name, value in entry.vars.items()] for entry in run.results]
    folds = len(settings) > 1 and not display().verbose
    shared = [pair for pair in settings[0] if all(pair in own for own in settings)] if folds else []
    rows = [
        (
            board_cell(entry),
            ", ".join(entry.groups) or None,
            "  ".join(pair for pair in own if pair not in shared) or None,
        )
        for entry, own in zip(run.results, settings, strict=True)
    ]
    rows += [(text("all of them", "dim"), "", "  ".join(shared))] * bool(shared)
    show_table(["Board", "Groups", "Variables"], rows)


def _show_ping(run: Run[PingResult]) -> None:
    rows = [
        (board_cell(result), status_cell(result), result.python, milliseconds(result.round_trip_ms))
        for result in run.results
    ]
    show_table(["Board", "Status", "Python", *right("Round trip, ms")], rows)


def _show_forgotten(run: Run[ChangeResult]) -> None:
    rows = [
        (board_cell(result), status_cell(result, "forgotten" if result.changed else "none was known"))
        for result in run.results
    ]
    show_table(["Board", "Host key"], rows)


def _show_facts(run: Run[FactsResult]) -> None:
    rows = []
    for result in run.results:
        found = result.facts or Facts()
        soc = found.soc_name or found.machine or status_cell(result)
        rows.append(
            (
                board_cell(result),
                soc,
                found.npu,
                found.bsp,
                found.python,
                size(found.free_bytes),
            )
        )
    show_table(["Board", "SoC", "NPU", "BSP", "Python", *right("Free")], rows)


def _show_fact_details(run: Run[FactsResult]) -> None:
    packages: dict[str, list[Text]] = {}
    for result in run.results:
        if result.facts:
            packages.setdefault(_packages(result.facts), []).append(board_cell(result))
    show_table(
        ["Board", "Packages"], [(text("\n").join(boards), found) for found, boards in packages.items()]
    )
    identities = [
        (board_cell(result), result.facts.serial, "\n".join(result.facts.macs) or None)
        for result in run.results
        if result.facts and (result.facts.serial or result.facts.macs)
    ]
    if identities:
        show_table(["Board", "Serial number", "MAC addresses"], identities)
    for group in alike(run.results, lambda result: result.facts and result.facts.backends):
        if facts := group[0].facts:
            _show_offers(group, facts.backends)
    offers = (offer for result in run.results if result.facts for offer in result.facts.backends)
    if any(offer.hint for offer in offers) and not display().verbose:
        show_prose(f"{_ADVICE}\n", "dim")


def _show_offers(group: Sequence[FactsResult], offers: Sequence[Offer]) -> None:
    if offers:
        show_wrapped(board_list(group, every=True))
        rows = [(offer.name, offer.format, offer.accelerator, _availability(offer)) for offer in offers]
        show_table(["Backend", "Format", "Runs on", "Available"], rows)


def _availability(offer: Offer) -> Text:
    if offer.reason is None:
        return text("yes", "green")
    shown = text(f"{'yes,' if offer.available else 'no:'} {offer.reason}", "yellow")
    return shown + text(f"\n{offer.hint}" if offer.hint and display().verbose else "", "not bold default dim")


def _packages(found: Facts) -> str:
    lines = [
        f"{_PACKAGE_NAMES.get(name, name)} {'(broken)' if package.error else package.version or ''}"
        for name, package in found.packages.items()
    ]
    return ", ".join(map(str.strip, lines)) or "none"


boards = OperationCommand(ListBoards, _show_boards)
ping = OperationCommand(Ping, _show_ping)
facts = OperationCommand(ReadFacts, _show_facts, _show_fact_details)
forget_key = OperationCommand(ForgetKey, _show_forgotten)

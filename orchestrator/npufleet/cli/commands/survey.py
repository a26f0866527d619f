"""`boards`, `ping`, `facts` and `forget-key`."""

from __future__ import annotations

import click
from rich.text import Text

from npufleet.cli.invocation import Invocation
from npufleet.cli.options import fleet_options
from npufleet.cli.tables import board_cell, milliseconds, show_table, size, status_cell
from npufleet.cli.terminal import text
from npufleet.results.boards import BoardEntry, ChangeResult, Facts, FactsResult, Offer, PingResult
from npufleet.results.document import Run

_PACKAGE_NAMES = {"PIL": "Pillow"}


@click.command()
@fleet_options()
def boards(call: Invocation) -> int:
    """List the inventory's boards, with their groups and variables. No board is contacted."""

    def show(run: Run[BoardEntry]) -> None:
        rows = [
            (
                board_cell(it),
                ", ".join(it.groups) or None,
                "  ".join(f"{k}={v}" for k, v in it.vars.items()) or None,
            )
            for it in run.results
        ]
        show_table(["Board", "Groups", "Variables"], rows)

    return call.perform(lambda fleet: fleet.boards(out=call.out), show)


@click.command()
@fleet_options()
def ping(call: Invocation) -> int:
    """Log in to each board and start the agent."""

    def show(run: Run[PingResult]) -> None:
        rows = [
            (board_cell(it), status_cell(it), it.python, milliseconds(it.round_trip_ms)) for it in run.results
        ]
        show_table(["Board", "Status", "Python", ">Round trip, ms"], rows)

    return call.perform(lambda fleet: fleet.ping(out=call.out), show)


@click.command()
@fleet_options()
def facts(call: Invocation) -> int:
    """Show each board's SoC, BSP and runtimes, the backends it offers, and why the others are out."""
    return call.perform(lambda fleet: fleet.facts(out=call.out), _show_facts)


@click.command("forget-key")
@fleet_options(must_be_told=True)
def forget_key(call: Invocation) -> int:
    """Accept the host key that a board shows next. Use it after a reflash."""

    def show(run: Run[ChangeResult]) -> None:
        rows = [
            (board_cell(it), status_cell(it, "forgotten" if it.changed else "none was known"))
            for it in run.results
        ]
        show_table(["Board", "Host key"], rows)

    return call.perform(lambda fleet: fleet.forget_key(out=call.out), show)


def _show_facts(run: Run[FactsResult]) -> None:
    rows = []
    for result in run.results:
        it = result.facts or Facts()
        soc = it.soc_name or it.machine or status_cell(result)
        rows.append((board_cell(result), soc, it.npu, it.bsp, it.python, _packages(it), size(it.free_bytes)))
    show_table(["Board", "SoC", "NPU", "BSP", "Python", "Packages", ">Free"], rows)
    offers = [
        (
            "" if index else board_cell(result),
            offer.name,
            offer.format,
            offer.accelerator,
            _availability(offer),
        )
        for result in run.results
        for index, offer in enumerate(result.facts.backends if result.facts else ())
    ]
    if offers:
        show_table(["Board", "Backend", "Format", "Runs on", "Available"], offers)


def _availability(offer: Offer) -> Text:
    if offer.reason is None:
        return text("yes", "green")
    return text(f"{'yes,' if offer.available else 'no:'} {offer.reason}", "yellow") + _hint(offer.hint)


def _hint(hint: str | None) -> Text:
    return text(f"\n{hint}" if hint else "", "not bold default dim")


def _packages(found: Facts) -> str | None:
    lines = [
        f"{_PACKAGE_NAMES.get(name, name)} {'(broken)' if package.error else package.version or ''}"
        for name, package in found.packages.items()
    ]
    return "\n".join(lines) or None

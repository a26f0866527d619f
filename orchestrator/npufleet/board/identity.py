"""Whether the board at an address is the one that the inventory means."""

from __future__ import annotations

from collections.abc import Sequence

from npufleet.errors import UnreachableError
from npufleet.inventory.settings import SerialPin


def serial_mismatch(pin: SerialPin | None, serials: Sequence[str]) -> str | None:
    """Say how the board's serial numbers differ from the inventory's, if they do."""
    if pin is None or _digits(pin.number) in map(_digits, serials):
        return None
    found = f"has {serials[0]}" if serials else "shows none"
    return f"the inventory gives the serial number {pin.number}, but the board at this address {found}"


def check_serial(pin: SerialPin | None, serials: Sequence[str]) -> None:
    """Raise UnreachableError if another board than the pinned one has answered."""
    if pin and pin.binding and (mismatch := serial_mismatch(pin, serials)):
        hint = "Its address may have gone to another board. Correct the address, or else the serial number."
        raise UnreachableError(mismatch, hint)


def _digits(serial: str) -> str:
    return serial.lower().removeprefix("0x").lstrip("0")

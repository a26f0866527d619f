"""Which boards there are and how to reach them, from Ansible inventories or the short form."""

from npufleet.inventory.board import Board
from npufleet.inventory.inventory import Inventory
from npufleet.inventory.settings import Settings
from npufleet.inventory.starter import starter_text

__all__ = ["Board", "Inventory", "Settings", "starter_text"]

"""The public Fleet."""

from __future__ import annotations

from npufleet.fleet.deployment import Deployment
from npufleet.fleet.survey import Survey


class Fleet(Survey, Deployment):
    """Some boards of an inventory, and everything that deploy can do with them.

        with Fleet("inventory.yml", "imx") as fleet:
            run = fleet.run("model.tflite", ["bus.jpg"])

    Each method works on all the boards at once, and returns a Run with each board's result. A board's
    failure is in its result; only a UsageError is raised, and then no board has been changed.
    """

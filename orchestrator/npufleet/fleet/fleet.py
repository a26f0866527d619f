"""The public Fleet."""

from __future__ import annotations

from npufleet.fleet.control import Control
from npufleet.fleet.deployment import Deployment
from npufleet.fleet.diagnosis import Diagnosis
from npufleet.fleet.evaluation import Evaluation
from npufleet.fleet.inspection import Inspection
from npufleet.fleet.releases import Releases
from npufleet.fleet.survey import Survey
from npufleet.fleet.verification import Verification
from npufleet.operations.bench.sweep import Sweep


class Fleet(Survey, Diagnosis, Inspection, Deployment, Releases, Verification, Sweep, Evaluation, Control):
    """Some boards of an inventory, and everything that deploy can do with them.

        with Fleet("inventory.yml", "imx") as fleet:
            run = fleet.run("model.tflite", ["bus.jpg"])

    Each method works on all the boards at once, and returns a Run with each board's result. A board's
    failure is in its result; only a UsageError is raised, and then no board has been changed.
    """

"""YOLOv7's end-to-end export, which lists the chosen boxes of a whole batch in one table."""

from __future__ import annotations

import numpy as np

from npufleet_agent.vision.decoders.base import HeadOutputs, ImplausibleError
from npufleet_agent.vision.decoders.objects import Objects, detections, in_pixels
from npufleet_agent.vision.records import Json


def decode(outputs: HeadOutputs) -> Json:
    """Each row is the image's index, x1, y1, x2, y2, the class and the score."""
    parts = outputs.levels[0]
    images, class_ids, scores = (parts[name].rows()[:, 0] for name in ("images", "classes", "scores"))
    boxes = parts["boxes"].rows()
    whole = all((ids == np.abs(np.rint(ids))).all() for ids in (images, class_ids))
    if outputs.head.get("unconfirmed") and not (whole and ((scores >= 0) & (scores <= 1)).all()):
        raise ImplausibleError("its columns are not an image's index, a box, a class and a score")
    rows = np.flatnonzero((images == 0) & (scores > outputs.conf))
    rows = rows[np.argsort(-scores[rows], kind="stable")]
    found = Objects(
        in_pixels(boxes[rows], outputs.size), scores[rows], np.rint(class_ids[rows]).astype(np.int64)
    )
    return detections(found, outputs)

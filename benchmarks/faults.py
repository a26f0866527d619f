"""Systematic errors to plant in a model's outputs, by what the outputs mean."""

import numpy as np


def output_faults(layout):
    """Yield each fault that suits the model: its name, and a function from right outputs to wrong ones."""
    head, task = layout["head"] or {}, layout["task"]
    kind = head.get("kind")
    levels = [level["parts"] for level in head.get("levels", ())]
    parts = levels[0] if levels else {}

    def spoiler(places, change):
        def spoil(outputs):
            spoilt = [output.copy() for output in outputs]
            for where in places:
                spec, raw = layout["outputs"][where["output"]], spoilt[where["output"]]
                if where.get("axis") is not None:
                    raw = np.moveaxis(raw, where["axis"], -1)[..., where["start"] : where["stop"]]
                scale, zero = spec["scale"] or 1, spec["zero_point"] or 0
                wrong = change((raw.astype(np.float64) - zero) * scale) / scale + zero
                if raw.dtype.kind != "f":
                    wrong = wrong.round().clip(np.iinfo(raw.dtype).min, np.iinfo(raw.dtype).max)
                raw[...] = wrong
            return spoilt

        return spoil

    def part(name, change):
        """`change` gets the part's real values, with its channels last."""
        return spoiler([level[name] for level in levels], change)

    def whole(change):
        return spoiler([{"output": 0}], change)

    if task == "classify":
        yield "scores times 0.75", whole(lambda scores: scores * 0.75)
        yield "two best swapped", whole(_swap_best)
        yield "classes off by one", whole(lambda scores: np.roll(scores, 1, -1))
    elif task == "semantic" or kind == "image":
        yield "every third row blank", whole(lambda rows: _blank(rows, np.s_[:, ::3]))
        yield "lower 40% blank", whole(lambda rows: _blank(rows, np.s_[:, int(rows.shape[1] * 0.6) :]))
        yield "shifted 8%", whole(lambda rows: np.roll(rows, round(rows.shape[2] * 0.08), 2))
        yield "mirrored", whole(lambda rows: rows[:, :, ::-1])
    elif kind == "embedding" or task == "raw":
        yield "values times 0.75", whole(lambda values: values * 0.75)
        yield "last quarter blank", whole(lambda values: _blank(values, np.s_[..., -values.size // 4 :]))
    elif kind == "keypoints":
        yield "8 keypoints zero", whole(lambda points: _blank(points, np.s_[:, :, 9:]))
        sides = [0, *(row + (1 if row % 2 else -1) for row in range(1, 17))]
        yield "left and right swapped", whole(lambda points: points[:, :, sides])
        yield "keypoints moved 8% right", whole(lambda points: points + np.array([0, 0.08, 0]))
    elif kind == "landmarks":
        yield "keypoints' x and y swapped", part("points", _swap_x_and_y)
        yield "keypoints times 0.9", part("points", lambda points: points * 0.9)
    else:
        lower = _lower_logits if head.get("logits") else lambda scores: scores * 0.8
        yield "scores times 0.8", part("scores", lower)
        yield "boxes moved", part("boxes", _move_first)
        yield "boxes times 0.85", part("boxes", lambda boxes: boxes * 0.85)
        if "classes" in parts:
            yield "classes off by one", part("classes", lambda classes: classes + 1)
        elif (head.get("classes") or 1) > 1:
            yield "classes off by one", part("scores", lambda scores: np.roll(scores, 1, -1))
        if "coefficients" in parts:
            yield "masks inverted", part("coefficients", np.negative)
        if "keypoints" in parts:
            yield "keypoints' x and y swapped", part("keypoints", _swap_x_and_y)
        if "angles" in parts:
            yield "angles negated", part("angles", np.negative)


def _blank(values, where):
    values[where] = 0
    return values


def _swap_best(scores):
    best = np.argsort(scores[0])[-2:]
    scores[0, best] = scores[0, best[::-1]]
    return scores


def _swap_x_and_y(points):
    return points.reshape(-1, 3)[:, [1, 0, 2]].reshape(points.shape)


def _lower_logits(logits):
    scores = 0.8 / (1 + np.exp(-logits.clip(-30, 30)))
    return np.log(scores / (1 - scores))


def _move_first(boxes):
    """Move the first coordinate by 8% of its range, whatever its unit."""
    boxes[..., 0] += 0.08 * np.ptp(boxes[..., 0])
    return boxes

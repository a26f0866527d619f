"""The project's own detector and photo, and the check that an answer about them is right."""

import json
import random

from npufleet import samples
from support.references import iou

MODEL, ONNX, PHOTO = samples.DETECTOR_TFLITE, samples.DETECTOR_ONNX, samples.PHOTO


def assert_found_parts(entry):
    truth = json.loads(samples.PHOTO_TRUTH.read_text())["parts"]
    assert len(entry["detections"]) == len(truth)
    for part in truth:
        best = max(entry["detections"], key=lambda found: iou(found["box"], part["box"]))
        assert best["label"] == part["label"]
        assert iou(best["box"], part["box"]) > 0.7


def version(folder, number):
    """A copy of the detector that works alike and has a hash of its own."""
    path = folder / f"v{number}.tflite"
    data = MODEL.read_bytes()
    assert data.endswith(b"\0\0"), "the appended zip ends in an empty comment"
    path.write_bytes(data[:-2] + b"\4\0" + b"%04d" % number)
    return path


def padded(folder, megabytes, seed=0):
    """The ONNX detector, made large by random bytes in a field that readers skip."""
    size = megabytes << 20
    length = bytes((size >> shift) & 0x7F | (0x80 if shift < 28 else 0) for shift in range(0, 35, 7))
    path = folder / f"large{seed}.onnx"
    # The key of field 1000, of bytes.
    noise = random.Random(seed)
    with path.open("wb") as file:
        file.write(ONNX.read_bytes() + b"\xc2\x3e" + length)
        file.writelines(noise.randbytes(1 << 20) for _ in range(megabytes))
    return path

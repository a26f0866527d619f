"""Short ways to run the sample detector, and to tell whether its answer is right."""

import json

import numpy as np

from npufleet import samples
from support.modelmaker import Node, T, tflite
from support.references import iou

MODEL, PHOTO = samples.DETECTOR_TFLITE, samples.PHOTO


def run(site, *words, model=MODEL, code=0):
    return site.json("run", model, PHOTO, "--runs", 1, *words, code=code)


def finds_the_parts(result):
    """Whether the detections are the photo's ground truth, one for one."""
    truth = json.loads(samples.PHOTO_TRUTH.read_text())["parts"]
    found = result["inputs"][0]["detections"]
    return len(found) == len(truth) and all(
        any(
            detection["label"] == part["label"] and iou(detection["box"], part["box"]) > 0.7
            for detection in found
        )
        for part in truth
    )


def where(result):
    return result["backend"]["name"], result["npu"]["verdict"]


def int8(name, shape=(1, 4, 4, 5)):
    return T(name, shape, "int8", 1 / 256, -128)


def chain(path, *names, tensor=int8):
    """A model of ops in a row, each with one input."""
    tensors = [tensor(f"t{index}") for index in range(len(names) + 1)]
    ops = [Node(name, [f"t{index}"], [f"t{index + 1}"]) for index, name in enumerate(names)]
    return tflite(path, tensors[:1], tensors[-1:], ops, tensors[1:-1])


def run_tensor(site, model, array, *words, code=0):
    """Run a model on one array. Return the result, and its dequantized first output if it has one."""
    np.save(site.folder / "input.npy", array)
    outcome = site.json("run", model, "input.npy", "--raw", "--runs", 1, *words, code=code)
    if code:
        return outcome.only, None
    with np.load(outcome.file(outcome.only["inputs"][0]["raw"])) as outputs:
        return outcome.only, outputs[outputs.files[0]]


def script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path

"""NNStreamer's transforms in numpy; and, as a program, the back of the stand-in tensor_filter.

The program loads the model and the delegate that the pipeline names, and runs each frame through them.
"""

import os
import re
import sys
import time

import numpy as np

# NNStreamer's own grammar for the option of mode=arithmetic, less what we never write.
_ARITHMETIC = re.compile(r"typecast:\w+,(per-channel:true@0,)?((add|mul|div):-?\d*\.?\d+(@\d)?(,|$))+")


def transformed(tensor, steps):
    """`tensor` is [1, height, width, channels], and `steps` holds each tensor_transform's mode and option."""
    for mode, option in steps:
        if mode == "typecast":
            tensor = tensor.astype(option)
        elif mode == "clamp":
            tensor = np.clip(tensor, *map(float, option.split(":")))
        elif mode == "transpose":
            innermost_first = [int(axis) for axis in option.split(":")]
            tensor = tensor.T.transpose(innermost_first).T
        else:
            assert mode == "arithmetic" and _ARITHMETIC.fullmatch(option), option
            tensor = tensor.astype(re.match(r"typecast:(\w+)", option)[1])
            for name, number, channel in re.findall(r"(add|mul|div):([-\d.]+)(?:@(\d))?", option):
                part = tensor[..., int(channel)] if channel else tensor
                operation = {"add": np.add, "mul": np.multiply, "div": np.divide}[name]
                operation(part, tensor.dtype.type(float(number)), out=part)
    return tensor


def _model(settings):
    """A function of one frame's bytes."""
    from ai_edge_litert.interpreter import Interpreter, load_delegate

    values = dict(settings)
    custom = dict(item.split(":", 1) for item in values.get("custom", "").split(",") if item)
    delegates = []
    if custom.get("Delegate") == "External":
        options = dict(pair.split("#") for pair in custom.get("ExtDelegateKeyVal", "").split(";") if pair)
        library = os.path.join("/usr/lib", custom["ExtDelegateLib"])
        delegates = [load_delegate(os.environ["NPUFLEET_ROOT"] + library, options)]
    # NXP's filter copies frames in for the Ethos-U only if it is given the delegate's bare name.
    unfed = custom.get("ExtDelegateLib", "").endswith("/libethosu_delegate.so")
    interpreter = Interpreter(model_path=values["model"], experimental_delegates=delegates, num_threads=1)
    interpreter.allocate_tensors()
    (wanted,) = interpreter.get_input_details()
    steps = list(
        zip(*([value for name, value in settings if name == key] for key in ("mode", "option")), strict=True)
    )

    def run(frame):
        pixels = np.frombuffer(frame, np.uint8).reshape(wanted["shape"])
        if unfed:
            print("stand-in: the frame was not copied", file=sys.stderr)
        else:
            interpreter.set_tensor(wanted["index"], transformed(pixels, steps))
        interpreter.invoke()

    return run


def main():
    answers = os.dup(1)
    os.dup2(2, 1)
    settings = [tuple(line.split("=", 1)) for line in os.environ["STANDIN_SET"].splitlines()]
    # No runtime here can run a DLA.
    run = (lambda frame: time.sleep(0.005)) if ("framework", "neuronsdk") in settings else _model(settings)
    while size := sys.stdin.buffer.readline():
        run(sys.stdin.buffer.read(int(size)))
        os.write(answers, b"+")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit()

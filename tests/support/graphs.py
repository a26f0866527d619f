"""Small graphs with one fault each, for the checks to find."""

import numpy as np

from support.modelmaker import Node, T, tflite

STEP = 1 / 256


def int8(name, shape, scale=STEP, **more):
    return T(name, shape, "int8", scale, -128, **more)


def layer(path, data="int8", weights="int8", shape=(1, 32, 32, 3), version=1, kernel=3, after=(), inner=()):
    """One convolution from `x` to `y`, then the ops in `after`. The last one's output is the model's."""

    def tensor(name, shape, dtype, **more):
        return T(name, shape, dtype, STEP if "int" in dtype else None, **more)

    size = (8, kernel, kernel, 3)
    tensors = [tensor("w", size, weights, data=np.zeros(size)), tensor("y", (*shape[:3], 8), data), *inner]
    ops = [Node("CONV_2D", ["x", "w"], ["y"], version), *after]
    outputs = [candidate for candidate in tensors if candidate.name == ops[-1].outputs[0]]
    return tflite(
        path,
        [tensor("x", shape, data)],
        outputs,
        ops,
        [candidate for candidate in tensors if candidate not in outputs],
    )


def then(path, name, shape=(1, 32, 32, 8), dtype="int8", version=1):
    """An int8 convolution, then one op."""
    result = T("z", shape, dtype, STEP if dtype == "int8" else None)
    return layer(path, after=[Node(name, ["y"], ["z"], version)], inner=[result])


def pose(path, sigmoid="LOGISTIC", scale=STEP, dequantized=False):
    """A YOLO pose head as mtk_converter writes it: ops 1 and 2 are sigmoids that take the output's scale."""
    count = 1344
    inner = [
        int8("w", (8, 3, 3, 3), data=np.zeros((8, 3, 3, 3))),
        *(int8(name, (1, width, count), scale) for name, width in (("b", 4), ("s", 1), ("k", 51))),
    ]
    ops = [
        Node("CONV_2D", ["images", "w"], ["b"]),
        Node(sigmoid, ["b"], ["s"]),
        Node(sigmoid, ["b"], ["k"]),
        Node("CONCATENATION", ["b", "s", "k"], ["joined"]),
    ]
    output = int8("joined", (1, 56, count), scale)
    if dequantized:
        inner, output = [*inner, output], T("real", output.shape)
        ops.append(Node("DEQUANTIZE", ["joined"], ["real"]))
    return tflite(path, [int8("images", (1, 3, 256, 256), 1 / 255)], [output], ops, inner)

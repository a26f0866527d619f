"""Small models that run, each with one fault that `convert` mends without photos."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from support.modelmaker import Node, T, onnx, tflite


def options(kind, **fields):
    made = getattr(schema, f"{kind}OptionsT")()
    vars(made).update(fields)
    return made


def _weights(shape, dtype="int8"):
    values = np.random.default_rng(0).integers(-127, 128, shape)
    return values if dtype == "int8" else values + 128 if dtype == "uint8" else values / 127


def grouped(path, groups, filters=8, dtype="int8"):
    """A grouped convolution of 8 channels, then a plain one, both of version 6."""
    integer, zero = dtype != "float32", 128 if dtype == "uint8" else 0

    def layer(name, shape):
        scales = np.linspace(0.002, 0.004, shape[0]).tolist() if dtype == "int8" else [0.003]
        own, biased = (scales, [0.05 * scale for scale in scales]) if integer else (None, None)
        return [
            T(name, shape, dtype, own, zero, _weights(shape, dtype)),
            T(f"{name} bias", shape[:1], "int32" if integer else dtype, biased, data=_weights(shape[:1])),
        ]

    x, h, y = (
        T(name, (1, side, side, width), dtype, 0.05 if integer else None, zero + 3)
        for name, side, width in (("x", 6, 8), ("h", 3, filters), ("y", 3, 4))
    )
    ops = [
        Node("CONV_2D", ["x", "g", "g bias"], ["h"], 6, options("Conv2D", strideW=2, strideH=2)),
        Node("CONV_2D", ["h", "p", "p bias"], ["y"], 6, options("Conv2D", strideW=1, strideH=1)),
    ]
    inner = [h, *layer("g", (filters, 3, 3, 8 // groups)), *layer("p", (4, 1, 1, filters))]
    return tflite(path, [x], [y], ops, inner)


def batch_matmul(path, dtype="int8", turned=False):
    scale, shape = 0.01 if dtype == "int8" else None, (24, 16) if turned else (16, 24)
    op = Node("BATCH_MATMUL", ["x", "w"], ["y"], 2 if scale else 1, options("BatchMatMul", adjY=turned))
    ends = [T("x", (30, 16), dtype, scale, 5)], [T("y", (30, 24), dtype, scale and 0.0537, -3)]
    return tflite(path, *ends, [op], [T("w", shape, dtype, scale, data=_weights(shape, dtype))])


def sigmoid(path, scale, zero_point, name="MTKEXT_LOGISTIC"):
    ends = [T("x", (1, 256), "int8", 0.05)], [T("y", (1, 256), "int8", scale, zero_point)]
    return tflite(path, *ends, [Node(name, ["x"], ["y"])])


def float_edges(path):
    inner = [T("in", (1, 64), "int8", 0.05, 7), T("out", (1, 64), "int8", 1 / 256, -128)]
    ops = [
        Node("QUANTIZE", ["x"], ["in"]),
        Node("LOGISTIC", ["in"], ["out"], 2),
        Node("DEQUANTIZE", ["out"], ["y"], 2),
    ]
    return tflite(path, [T("x", (1, 64))], [T("y", (1, 64))], ops, inner)


def dynamic_tflite(path):
    """It takes a photo of any size, and asks for that size to restore it."""
    shape = (None, None, None, 3)
    inner = [T("size", (4,), "int32"), T("flat", (None,)), T("all", (1,), "int32", data=[-1])]
    ops = [
        Node("SHAPE", ["x"], ["size"], options=options("Shape", outType=schema.TensorType.INT32)),
        Node("RESHAPE", ["x", "all"], ["flat"]),
        Node("RESHAPE", ["flat", "size"], ["y"]),
    ]
    return tflite(path, [T("x", shape)], [T("y", shape)], ops, inner)


def int8_onnx(path, batch=1, **versions):
    inner = [T("scale", (), data=0.01), T("zero", (), "int8", data=-20), T("q", (batch, 64), "int8")]
    ops = [
        Node("QuantizeLinear", ["x", "scale", "zero"], ["q"]),
        Node("DequantizeLinear", ["q", "scale", "zero"], ["y"]),
    ]
    return onnx(path, [T("x", (batch, 64))], [T("y", (batch, 64))], ops, inner, **versions)


def ssd(path, regular_nms=False):
    """A float SSD of 16 overlapping anchors and two classes, with unusual options."""
    inner, ops, step = [], [], options("Conv2D", strideW=8, strideH=8)
    for name, width in (("offsets", 4), ("logits", 3)):
        inner += [
            T(f"{name} w", (width, 1, 1, 3), data=_weights((width, 1, 1, 3), "float32") * (5 - width)),
            T(f"{name} b", (width,), data=np.zeros(width)),
            T(f"{name} shape", (3,), "int32", data=[1, 16, width]),
            T(f"{name} grid", (1, 4, 4, width)),
            T(name, (1, 16, width)),
        ]
        ops.append(Node("CONV_2D", ["image", f"{name} w", f"{name} b"], [f"{name} grid"], options=step))
        ops.append(Node("RESHAPE", [f"{name} grid", f"{name} shape"], [name]))
    anchors = [[0.2 + y / 5, 0.2 + x / 5, 0.3, 0.5] for y in range(4) for x in range(4)]
    inner += [T("scores", (1, 16, 3)), T("anchors", (16, 4), data=anchors)]
    settings = {"max_detections": 7, "max_classes_per_detection": 1, "num_classes": 2}
    settings |= {"nms_score_threshold": 0.4, "nms_iou_threshold": 0.3, "use_regular_nms": regular_nms}
    settings |= {"y_scale": 8.0, "x_scale": 6.0, "h_scale": 4.0, "w_scale": 3.0}
    ends = [f"found:{index}" for index in range(4)]
    ops.append(Node("LOGISTIC", ["logits"], ["scores"]))
    ops.append(Node("TFLite_Detection_PostProcess", ["offsets", "scores", "anchors"], ends, options=settings))
    return tflite(path, [T("image", (1, 32, 32, 3))], [T(name, ()) for name in ends], ops, inner)


def pixel_yolo(path, sigmoid="LOGISTIC", scale=0.3):
    """A YOLO of two classes at 64x64, whose joined output has this scale. At 0.3 it suits boxes in pixels.

    On a white photo it finds class 1 in every cell of stride 32, 32 pixels to each side of its centre.
    The head only has the shape of a real one, so the file's own boxes mean nothing.
    """
    inner, ops = [], []

    def add(op, inputs, name, shape, quantization=(0.1, 0), **fields):
        inner.append(T(name, shape, "int8", *quantization))
        ops.append(Node(op, inputs, [name], **fields))
        return name

    def constant(name, values, dtype="int32", scale=None):
        inner.append(T(name, np.shape(values), dtype, scale, data=values))
        return name

    def joining(axis):
        return options("Concatenation", axis=axis)

    bins, flat = np.where(np.arange(64) % 16 == 1, 40, -40), {"boxes": [], "scores": []}
    for stride in (8, 16, 32):
        side, step = 64 // stride, options("Conv2D", strideW=stride, strideH=stride)
        for part, row in (("boxes", bins), ("scores", [-20, 10 if stride == 32 else -20])):
            name, width = f"{part}{stride}", len(row)
            weights = constant(f"{name} w", np.repeat(row, 3).reshape(width, 1, 1, 3), "int8", 0.1)
            bias = constant(f"{name} b", np.zeros(width), "int32", 0.1 / 255)
            add("CONV_2D", ["images", weights, bias], name, (1, side, side, width), version=3, options=step)
            shape = (1, side * side, width)
            flat[part].append(add("RESHAPE", [name, constant(f"{name} shape", shape)], f"{name} flat", shape))
    add("CONCATENATION", flat["boxes"], "bins", (1, 84, 64), options=joining(1))
    add("CONCATENATION", flat["scores"], "logits", (1, 84, 2), options=joining(1))
    add("SLICE", ["bins", constant("from", [0, 0, 0]), constant("size", [1, 84, 4])], "sides", (1, 84, 4))
    shared = (scale, -128)
    add("ADD", ["sides", "sides"], "boxes", (1, 84, 4), shared)
    if sigmoid == "LOGISTIC":
        add(
            "QUANTIZE",
            [add(sigmoid, ["logits"], "fine", (1, 84, 2), (1 / 256, -128))],
            "scores",
            (1, 84, 2),
            shared,
        )
    else:
        add(sigmoid, ["logits"], "scores", (1, 84, 2), shared)
    add("CONCATENATION", ["boxes", "scores"], "rows", (1, 84, 6), shared, options=joining(2))
    add("TRANSPOSE", ["rows", constant("order", [0, 2, 1])], "output", (1, 6, 84), shared)
    output = inner.pop()
    image = T("images", (1, 64, 64, 3), "int8", 1 / 255, -128)
    return tflite(path, [image], [output], ops, inner, files={"labels.txt": "nut\nbolt\n"})

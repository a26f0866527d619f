"""Train the sample detector on drawn scenes, and write the files of npufleet/samples.

    python -m venv /tmp/train && /tmp/train/bin/pip install -e . -r tools/train_detector.requirements.txt
    /tmp/train/bin/python tools/train_detector.py

Both models give [1, 4 + classes, anchors] as YOLOv8 does: centre x, centre y, width, height, then
one score per class. There is one level of anchors, at stride 8.
"""

import argparse
import contextlib
import dataclasses
import io
import json
import zipfile
from pathlib import Path

import flatbuffers
import numpy as np
import onnx
import torch
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from onnx import helper, numpy_helper
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torch import nn
from torch.nn import functional

from npufleet import samples
from npufleet.lab.scenes import LABELS, draw_scene
from npufleet_agent.telemetry import turn_off_telemetry

SIZE, STRIDE = 192, 8
GRID = SIZE // STRIDE
BATCH = 16
# Scenes from this seed on are never trained on.
HELD_OUT = 1_000_000
PHOTO_SEED = HELD_OUT + 3

# Name -> (input, channels in, channels out, kernel, stride). "merged" is p3 plus the enlarged lateral.
CONVS = {
    "stem": ("images", 3, 12, 3, 2),
    "down4": ("stem", 12, 24, 3, 2),
    "down8": ("down4", 24, 32, 3, 2),
    "p3": ("down8", 32, 32, 3, 1),
    "down16": ("p3", 32, 48, 3, 2),
    "context": ("down16", 48, 48, 3, 1),
    "p4": ("context", 48, 48, 3, 1),
    "lateral": ("p4", 48, 32, 1, 1),
    "neck": ("merged", 32, 32, 3, 1),
    "head": ("neck", 32, 32, 3, 1),
    "box": ("head", 32, 4, 1, 1),
    "score": ("head", 32, len(LABELS), 1, 1),
}
HEADS = ("box", "score")

# A box, in 0..1 of the input, is sigmoid(logits) * BOX_GAIN + BOX_BASE. Both are [1, 4, anchors].
CELLS = (np.indices((GRID, GRID))[::-1].reshape(2, -1) + 0.5) / GRID
BOX_GAIN = np.array([4 / GRID, 4 / GRID, 0.5, 0.5], np.float32).reshape(1, 4, 1)
BOX_BASE = np.concatenate([CELLS - 2 / GRID, np.zeros_like(CELLS)])[None].astype(np.float32)


def same_padding(name):
    """TFLite's SAME padding on an even side, as (before, after)."""
    kernel, stride = CONVS[name][3:]
    total = kernel - stride
    return total // 2, total - total // 2


class Detector(nn.Module):
    def __init__(self):
        super().__init__()
        self.convs = nn.ModuleDict(
            {name: nn.Conv2d(*spec[1:], bias=name in HEADS) for name, spec in CONVS.items()}
        )
        self.norms = nn.ModuleDict({n: nn.BatchNorm2d(s[2]) for n, s in CONVS.items() if n not in HEADS})
        nn.init.constant_(self.convs["score"].bias, -4.0)

    def forward(self, images):
        """Return every activation by name."""
        maps = {"images": images}
        for name, (source, *_) in CONVS.items():
            if source == "merged":
                maps[source] = maps["p3"] + functional.interpolate(maps["lateral"], scale_factor=2.0)
            result = self.convs[name](functional.pad(maps[source], same_padding(name) * 2))
            maps[name] = result if name in HEADS else self.norms[name](result).relu_()
        return maps

    def folded(self, name):
        """A convolution's weights (out, in, height, width) and bias, with its batch norm folded in."""
        conv = self.convs[name]
        if name not in HEADS:
            conv = nn.utils.fuse_conv_bn_eval(conv, self.norms[name])
        return conv.weight.detach().contiguous().numpy(), conv.bias.detach().numpy()


def letterbox(scene, resample=Image.Resampling.BILINEAR):
    """The scene as the model sees it, and rows of class, x1, y1, x2, y2 in 0..1 of that."""
    gain = SIZE / max(scene.image.size)
    width, height = (round(side * gain) for side in scene.image.size)
    left, top = (SIZE - width) // 2, (SIZE - height) // 2
    square = Image.new("RGB", (SIZE, SIZE), (114, 114, 114))
    square.paste(scene.image.resize((width, height), resample), (left, top))
    rows = [[p.class_id, *(np.array(p.box) * gain + (left, top, left, top)) / SIZE] for p in scene.parts]
    return np.asarray(square), np.array(rows, np.float32)


def training_scenes(count):
    sizes = [(384, 288), (384, 288), (384, 384), (384, 216)]
    # Boards resize with whatever they have, so the model meets an aliasing filter too.
    filters = [Image.Resampling.BILINEAR, Image.Resampling.BICUBIC, Image.Resampling.NEAREST]
    return [letterbox(draw_scene(seed, sizes[seed % 4]), filters[seed % 3]) for seed in range(count)]


def augmented(pixels, rows, rng):
    if rng.random() < 0.5:
        pixels, rows = pixels[:, ::-1], rows[:, [0, 3, 2, 1, 4]] * (1, -1, 1, -1, 1) + (0, 1, 0, 1, 0)
    if rng.random() < 0.5:
        pixels, rows = pixels[::-1], rows[:, [0, 1, 4, 3, 2]] * (1, 1, -1, 1, -1) + (0, 0, 1, 0, 1)
    if rng.random() < 0.25:
        pixels, rows = pixels.transpose(1, 0, 2), rows[:, [0, 2, 1, 4, 3]]
    return pixels, rows


def targets(rows):
    """Per anchor: the corners of the part whose centre is near, and a one-hot class."""
    corners, classes = np.zeros((4, GRID**2), np.float32), np.zeros((len(LABELS), GRID**2), np.float32)
    for class_id, *box in rows:
        centre = np.add(box[:2], box[2:])[:, None] / 2
        near = np.abs(CELLS - centre).max(0) < 1 / GRID
        corners[:, near] = np.array(box)[:, None]
        classes[int(class_id), near] = 1
    return corners, classes


def loss_of(maps, corners, classes):
    boxes = maps["box"].flatten(2).sigmoid() * torch.from_numpy(BOX_GAIN) + torch.from_numpy(BOX_BASE)
    positive = classes.sum(1) > 0
    found, true = boxes.transpose(1, 2)[positive], corners.transpose(1, 2)[positive]
    found = torch.cat([found[:, :2] - found[:, 2:] / 2, found[:, :2] + found[:, 2:] / 2], 1)
    common = (found[:, 2:].minimum(true[:, 2:]) - found[:, :2].maximum(true[:, :2])).clamp(min=0).prod(1)
    areas = (found[:, 2:] - found[:, :2]).prod(1) + (true[:, 2:] - true[:, :2]).prod(1)
    box_loss = 3 * (1 - common / (areas - common)).mean() + 20 * (found - true).abs().mean()
    scores = functional.binary_cross_entropy_with_logits(maps["score"].flatten(2), classes, reduction="sum")
    return box_loss + scores / positive.sum()


def as_input(pictures):
    return torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2).float() / 255


def train(model, scenes, steps, rng):
    """Train, yielding after every 500 steps and after the last."""
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 8e-3, total_steps=steps, pct_start=0.1)
    for step in range(1, steps + 1):
        batch = [augmented(*scenes[i], rng) for i in rng.integers(len(scenes), size=BATCH)]
        images = as_input([pixels for pixels, _ in batch])
        images = (images * (0.75 + 0.4 * torch.rand(BATCH, 1, 1, 1))).clamp_(max=1)
        wanted = zip(*(targets(rows) for _, rows in batch), strict=True)
        loss = loss_of(model.train()(images), *(torch.from_numpy(np.stack(t)) for t in wanted))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        if step % 500 == 0 or step == steps:
            yield step, loss.item()


def metadata():
    return {
        "description": "Machine parts on a belt, trained on drawn scenes",
        "license": "Apache-2.0",
        "task": "detect",
        "stride": STRIDE,
        "batch": 1,
        "imgsz": [SIZE, SIZE],
        "names": dict(enumerate(LABELS)),
    }


def onnx_bytes(model):
    nodes, constants = [], []

    def add(op, inputs, output, **attributes):
        for index, value in enumerate(inputs):
            if isinstance(value, np.ndarray):
                inputs[index] = f"{output}.{index}"
                constants.append(numpy_helper.from_array(value, inputs[index]))
        nodes.append(helper.make_node(op, inputs, [output], name=output, **attributes))
        return output

    for name, (source, _, channels, kernel, stride) in CONVS.items():
        if source == "merged":
            twice = np.array([1, 1, 2, 2], np.float32)
            how = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
            add("Add", ["p3", add("Resize", ["lateral", "", twice], "enlarged", **how)], source)
        before, after = same_padding(name)
        how = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [before, before, after, after]}
        conv = add("Conv", [source, *model.folded(name)], f"{name}/conv", **how)
        if name in HEADS:
            shape = np.array([1, channels, GRID**2], np.int64)
            add("Sigmoid", [add("Reshape", [conv, shape], f"{name}/rows")], name)
        else:
            add("Relu", [conv], name)
    add("Add", [add("Mul", ["box", BOX_GAIN * SIZE], "box/scaled"), BOX_BASE * SIZE], "boxes")
    add("Concat", ["boxes", "score"], "output0", axis=1)

    images = helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, [1, 3, SIZE, SIZE])
    output = helper.make_tensor_value_info("output0", onnx.TensorProto.FLOAT, [1, 4 + len(LABELS), GRID**2])
    graph = helper.make_graph(nodes, "parts", [images], [output], constants)
    proto = helper.make_model(graph, ir_version=7, opset_imports=[helper.make_opsetid("", 13)])
    helper.set_model_props(proto, {key: str(value) for key, value in metadata().items()})
    onnx.checker.check_model(proto, full_check=True)
    return proto.SerializeToString()


def filled(table, **fields):
    for name, value in fields.items():
        setattr(table, name, value)
    return table


def quantization(low, high):
    """The int8 scale and zero point that cover a range, and zero."""
    low, high = min(float(low), 0.0), max(float(high), 0.0)
    scale = (high - low) / 255
    return scale, round(-128 - low / scale)


class Int8Graph:
    """A TFLite flatbuffer under construction. Tensors are known by name."""

    def __init__(self):
        self.graph = filled(schema.SubGraphT(), name="main", tensors=[], operators=[])
        self.buffers, self.codes, self.index = [schema.BufferT()], [], {}

    def tensor(self, name, shape, scale=None, zero=0, data=None):
        tensor = filled(schema.TensorT(), name=name, shape=list(shape), type=schema.TensorType.INT8)
        if scale is not None:
            scales = np.atleast_1d(scale).tolist()
            parameters = schema.QuantizationParametersT()
            tensor.quantization = filled(parameters, scale=scales, zeroPoint=[zero] * len(scales))
        if data is not None:
            tensor.type, tensor.buffer = (
                getattr(schema.TensorType, data.dtype.name.upper()),
                len(self.buffers),
            )
            self.buffers.append(filled(schema.BufferT(), data=np.frombuffer(data.tobytes(), np.uint8)))
        self.index[name] = len(self.graph.tensors)
        self.graph.tensors.append(tensor)
        return name

    def integers(self, name, values):
        return self.tensor(name, [len(values)], data=np.array(values, np.int32))

    def constant(self, name, values):
        scale, zero = quantization(values.min(), values.max())
        data = np.clip(np.round(values / scale) + zero, -128, 127).astype(np.int8)
        return self.tensor(name, values.shape, scale, zero, data)

    def op(self, kind, version, inputs, output, options=None, **fields):
        code = (getattr(schema.BuiltinOperator, kind), version)
        if code not in self.codes:
            self.codes.append(code)
        operator = filled(schema.OperatorT(), opcodeIndex=self.codes.index(code))
        filled(operator, inputs=[self.index[name] for name in inputs], outputs=[self.index[output]])
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, options)
            operator.builtinOptions = filled(getattr(schema, options + "T")(), **fields)
        self.graph.operators.append(operator)
        return output

    def to_bytes(self, first, last):
        filled(self.graph, inputs=[self.index[first]], outputs=[self.index[last]])
        codes = [
            filled(schema.OperatorCodeT(), builtinCode=code, deprecatedBuiltinCode=code, version=version)
            for code, version in self.codes
        ]
        model = filled(schema.ModelT(), version=3, operatorCodes=codes, subgraphs=[self.graph])
        builder = flatbuffers.Builder()
        builder.Finish(filled(model, buffers=self.buffers).Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())


def add_convolutions(graph, model, maps):
    """Add everything up to the two heads' logits, and return each activation's quantization."""
    # Past 8, a sigmoid's int8 output no longer changes.
    ranges = {n: quantization(m.min().clamp(min=-8), m.max()) for n, m in maps.items()}
    ranges["images"] = quantization(0, 1)
    for name, activation in maps.items():
        graph.tensor(name, [1, *activation.shape[2:], activation.shape[1]], *ranges[name])
    for name, (source, _, _, _, stride) in CONVS.items():
        if source == "merged":
            enlarged = graph.tensor("enlarged", [1, GRID, GRID, CONVS["lateral"][2]], *ranges["lateral"])
            inputs = ["lateral", graph.integers("enlarged/size", [GRID, GRID])]
            graph.op("RESIZE_NEAREST_NEIGHBOR", 2, inputs, enlarged, "ResizeNearestNeighborOptions")
            graph.op("ADD", 2, ["p3", enlarged], source, "AddOptions")
        weights, bias = model.folded(name)
        scales = np.maximum(np.abs(weights).max((1, 2, 3)), 1e-4) / 127
        weights = np.round(weights.transpose(0, 2, 3, 1) / scales[:, None, None, None]).astype(np.int8)
        bias_scales = scales * ranges[source][0]
        inputs = [
            source,
            graph.tensor(f"{name}/weights", weights.shape, scales, data=weights),
            graph.tensor(
                f"{name}/bias", bias.shape, bias_scales, 0, np.round(bias / bias_scales).astype("i4")
            ),
        ]
        relu = schema.ActivationFunctionType.NONE if name in HEADS else schema.ActivationFunctionType.RELU
        how = {"strideW": stride, "strideH": stride, "fusedActivationFunction": relu}
        graph.op("CONV_2D", 3, inputs, name, "Conv2DOptions", padding=schema.Padding.SAME, **how)
    return ranges


def tflite_bytes(model, calibration):
    graph, unit, anchors = Int8Graph(), (1 / 256, -128), GRID**2
    with torch.no_grad():
        ranges = add_convolutions(graph, model, model(calibration))
    for name in HEADS:
        flat, rows = [1, anchors, CONVS[name][2]], [1, CONVS[name][2], anchors]
        inputs = [name, graph.integers(f"{name}/shape", flat)]
        graph.op("RESHAPE", 1, inputs, graph.tensor(f"{name}/flat", flat, *ranges[name]))
        inputs = [f"{name}/flat", graph.integers(f"{name}/order", [0, 2, 1])]
        graph.op("TRANSPOSE", 2, inputs, graph.tensor(f"{name}/rows", rows, *ranges[name]))
        graph.op("LOGISTIC", 2, [f"{name}/rows"], graph.tensor(f"{name}/unit", rows, *unit))
    scaled = graph.tensor("box/scaled", BOX_BASE.shape, *quantization(0, BOX_GAIN.max()))
    graph.op("MUL", 2, ["box/unit", graph.constant("box/gain", BOX_GAIN)], scaled, "MulOptions")
    boxes = graph.tensor("boxes", BOX_BASE.shape, *unit)
    # Whole cells are whole steps of this scale, so the anchors' positions are stored exactly.
    steps = np.round(BOX_BASE * GRID * 2).astype(np.int8)
    base = graph.tensor("box/base", steps.shape, 1 / (GRID * 2), data=steps)
    graph.op("ADD", 2, [scaled, base], boxes, "AddOptions")
    output = graph.tensor("output0", [1, 4 + len(LABELS), anchors], *unit)
    graph.op("CONCATENATION", 2, [boxes, "score/unit"], output, "ConcatenationOptions", axis=1)

    file = io.BytesIO(graph.to_bytes("images", output))
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr(zipfile.ZipInfo("metadata.json"), json.dumps(metadata()))
    return file.getvalue()


def predictors(folder):
    """File name -> a function from a letterboxed picture to [4 + classes, anchors], boxes in pixels."""
    interpreter = Interpreter(str(folder / samples.DETECTOR_TFLITE.name))
    interpreter.allocate_tensors()
    turn_off_telemetry()
    import onnxruntime

    session = onnxruntime.InferenceSession(folder / samples.DETECTOR_ONNX.name)

    def with_tflite(pixels):
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], (pixels[None] ^ 128).view("i1"))
        interpreter.invoke()
        rows = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])[0] / 256 + 0.5
        rows[:4] *= SIZE
        return rows

    def with_onnx(pixels):
        return session.run(None, {"images": as_input([pixels]).numpy()})[0][0]

    return {samples.DETECTOR_TFLITE.name: with_tflite, samples.DETECTOR_ONNX.name: with_onnx}


def detections(rows):
    """Yield (class, score, [x, y, width, height]) after suppression at confidence 0.25 and IoU 0.7."""
    rows = rows[:, rows[4:].max(0) >= 0.25].T
    while len(rows):
        best = rows[rows[:, 4:].max(1).argmax()]
        yield int(best[4:].argmax()), float(best[4:].max()), [*(best[:2] - best[2:4] / 2), *best[2:4]]
        reach = (rows[:, 2:4] + best[2:4]) / 2 - np.abs(rows[:, :2] - best[:2])
        common = np.clip(reach, 0, np.minimum(rows[:, 2:4], best[2:4])).prod(1)
        rows = rows[common < 0.7 * (rows[:, 2:4].prod(1) + best[2:4].prod() - common)]


def mean_precision(predict, scenes):
    """COCO's mAP50-95 and mAP50."""
    truth, boxes, found = COCO(), [], []
    for image, (pixels, rows) in enumerate(scenes):
        for class_id, x1, y1, x2, y2 in (rows * (1, SIZE, SIZE, SIZE, SIZE)).tolist():
            box = {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1), "iscrowd": 0}
            boxes.append({"id": len(boxes) + 1, "image_id": image, "category_id": int(class_id), **box})
        for class_id, score, box in detections(predict(pixels)):
            found.append({"image_id": image, "category_id": class_id, "score": score, "bbox": box})
    images, categories = ([{"id": i} for i in range(len(items))] for items in (scenes, LABELS))
    truth.dataset = {"info": {}, "images": images, "categories": categories, "annotations": boxes}
    if not found:
        return 0.0, 0.0
    with contextlib.redirect_stdout(io.StringIO()):
        truth.createIndex()
        evaluation = COCOeval(truth, truth.loadRes(found), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return evaluation.stats[:2]


def write_photo(folder):
    scene = draw_scene(PHOTO_SEED, (960, 720))
    scene.image.save(folder / samples.PHOTO.name, quality=88)
    truth = {"format": 1, "width": scene.image.width, "height": scene.image.height, "labels": LABELS}
    truth["parts"] = [dataclasses.asdict(part) for part in scene.parts]
    (folder / samples.PHOTO_TRUTH.name).write_text(json.dumps(truth, indent=1) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=samples.PHOTO.parent)
    parser.add_argument("--steps", type=int, default=4000)
    parser.add_argument("--scenes", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    torch.manual_seed(options.seed)

    write_photo(options.out)
    scenes = training_scenes(options.scenes)
    calibration = as_input([pixels for pixels, _ in scenes[:64]])
    model = Detector().to(memory_format=torch.channels_last)
    for step, loss in train(model, scenes, options.steps, np.random.default_rng(options.seed)):
        (options.out / samples.DETECTOR_ONNX.name).write_bytes(onnx_bytes(model.eval()))
        (options.out / samples.DETECTOR_TFLITE.name).write_bytes(tflite_bytes(model, calibration))
        print(f"step {step}: loss {loss:.3f}", flush=True)
    held_out = [letterbox(draw_scene(HELD_OUT + number)) for number in range(200)]
    for name, predict in predictors(options.out).items():
        print("{}: mAP50-95 {:.3f}, mAP50 {:.3f}".format(name, *mean_precision(predict, held_out)))


if __name__ == "__main__":
    main()

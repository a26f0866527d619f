"""Makes a full-integer TFLite file of a float model."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from npufleet.conversion import float_graph
from npufleet.conversion.balancing import balance_channels, find_chains
from npufleet.conversion.bias_correction import correct_biases
from npufleet.conversion.calibration import choose_ranges, measure_tensors
from npufleet.conversion.converters import ONNX2TF, QUANTIZER
from npufleet.conversion.from_onnx import match_outputs, onnx_outputs, run_onnx2tf
from npufleet.conversion.layer_loss import worst_layers
from npufleet.conversion.onnx_qdq import remove_qdq
from npufleet.conversion.samples import Samples, prepared, spread
from npufleet.conversion.tracing import TensorTrace
from npufleet.conversion.transposes import fold_transposes
from npufleet.events import Event, Listener
from npufleet.models import Model, ModelFile
from npufleet.models.checks.graph import listed
from npufleet.models.reader import read_model
from npufleet.models.tflite.edit import TfliteGraph
from npufleet.results.conversion import LayerLoss, Step
from npufleet.results.findings import Finding
from npufleet.text.words import plural
from npufleet_agent.vision import Processor
from npufleet_agent.vision.records import Array

# Float kernels differ by about a millionth.
_FLOAT_ERROR = 0.01
_TRACED_INPUTS, _BALANCING_INPUTS = 3, 32


@dataclass
class Quantization:
    """One model's way to int8. `model` has fixed shapes, and was made from `source` by cutting at most.

    Without `samples` it ends at float TFLite. The methods raise DeployError.
    """

    model: Model
    source: ModelFile
    samples: Samples | None
    folder: Path
    timeout_s: float
    listener: Listener
    steps: list[Step] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._processor = Processor(self.model.layout, ())
        self._floats, self._integers = self.folder / "float.tflite", self.folder / "int8.tflite"
        image = self.model.layout["image"]
        # Whoever calibrates with tensors will feed tensors, in the order of axes that they have now.
        self._takes_photos = image is not None and (self.samples is None or self.samples.are_photos)
        is_onnx = self.model.file.format == "onnx"
        self._moves_channels = bool(is_onnx and self._takes_photos and image and image["channels_first"])

    def to_float_tflite(self) -> Path:
        """Write the float graph in the form that is to be quantized."""
        graph = self._from_onnx() if self.model.file.format == "onnx" else self._from_tflite()
        if count := float_graph.shuffle_by_convolution(graph):
            self._did(
                "replace-shuffles", f"Turned {plural(count, 'shuffle')} of channels into 1x1 convolutions."
            )
        if count := float_graph.halve_by_pooling(graph):
            self._did(
                "replace-halving", f"Turned {plural(count, 'resize')} to half the size into average pools."
            )
        if count := fold_transposes(graph):
            self._did("fold-transposes", f"Removed {count} transposes that undo each other.")
        self._save_floats(graph)
        return self._floats

    def to_int8(self, per_tensor: bool) -> Path:
        """Calibrate and quantize what `to_float_tflite` wrote."""
        assert self.samples
        paths, graph = self.samples.calibrating, TfliteGraph.load(self._floats)
        if chains := find_chains(graph):
            feeds = self._feeds("measuring channels", spread(paths, _BALANCING_INPUTS))
            if count := balance_channels(graph, chains, TensorTrace(self._floats), feeds):
                self._did(
                    "balance-channels",
                    f"Evened out the channels ahead of {plural(count, 'depthwise layer')}.",
                )
                self._save_floats(graph)
        measured = measure_tensors(TensorTrace(self._floats), self._feeds("calibrating", paths))
        self._did("calibrate", f"Measured each tensor's range on {plural(len(paths), 'input')}.")
        ranges = choose_ranges(graph, self.model.layout, measured, self._takes_photos)
        float_graph.soften_pool_padding(graph, ranges)
        correct_biases(graph, measured, per_tensor)
        graph.prune()
        ready = self.folder / "calibrated.tflite"
        graph.save(ready)
        self.listener(Event("stage", None, "quantizing"))
        job = {"model": str(ready), "ranges": ranges, "per_tensor": per_tensor, "output": str(self._integers)}
        QUANTIZER.run(job, self.folder, self.timeout_s)
        weights = "tensor" if per_tensor else "channel"
        self._did("quantize", f"Quantized to int8 with {QUANTIZER.title}, weights per {weights}.")
        self.findings += _left_in_float(read_model(self._integers))
        return self._integers

    def worst_layers(self) -> tuple[LayerLoss, ...]:
        assert self.samples
        feeds = self._feeds("comparing layers", self.samples.checking[:_TRACED_INPUTS])
        return worst_layers(self._floats, self._integers, feeds)

    def _from_onnx(self) -> TfliteGraph:
        file, example = self._without_qdq(), self._example()
        expected = list(
            zip((tensor.name for tensor in file.outputs), onnx_outputs(file, example), strict=True)
        )
        self.listener(Event("stage", None, "converting to TFLite"))
        path = run_onnx2tf(file, self.source, self._moves_channels, self.folder, self.timeout_s)
        graph, trace = TfliteGraph.load(path), TensorTrace(path)
        # onnx2tf's only metadata lets a CPU compute in float16, which nobody has checked.
        graph.drop_description()
        trace.run(self._moved(example))
        float_graph.pin_shapes(graph, trace)
        for tensor, own in zip(graph.inputs, file.inputs, strict=True):
            graph.tensors[tensor].name = own.name.encode()
        error = match_outputs(
            graph, trace, expected, self._moves_channels and self.model.layout["task"] != "raw"
        )
        order = ", with the input channels-last" if self._moves_channels else ""
        self._did("to-tflite", f"Converted to float TFLite with {ONNX2TF.title}{order}.")
        if error > _FLOAT_ERROR:
            message = f"Before any quantization, onnx2tf's outputs are {error:.0%} off the source's."
            hint = "An op may have been converted wrongly. End the model earlier with --cut-at to find it."
            self.findings.append(Finding("float-conversion-differs", "warning", message, hint))
        return graph

    def _without_qdq(self) -> ModelFile:
        from npufleet.models.onnx.edit import OnnxGraph

        graph, path = OnnxGraph.load(self.model.file.path), self.folder / "float.onnx"
        if not remove_qdq(graph):
            return self.model.file
        graph.save(path)
        self._did("remove-qdq", "Took out its QuantizeLinear and DequantizeLinear ops, to quantize it anew.")
        return read_model(path)

    def _from_tflite(self) -> TfliteGraph:
        graph, trace = TfliteGraph.load(self.model.file.path), TensorTrace(self.model.file.path)
        trace.run(self._example())
        float_graph.pin_shapes(graph, trace)
        if count := float_graph.widen_weights(graph):
            self._did("widen-weights", f"Turned {count} float16 or int8 weights into float32.")
        return graph

    def _save_floats(self, graph: TfliteGraph) -> None:
        graph.prune()
        float_graph.name_uniquely(graph)
        graph.save(self._floats)

    def _example(self) -> list[Array]:
        if self.samples is None:
            return self._processor.generated(0)
        return prepared(self._processor, self.samples.calibrating[0]).tensors

    def _feeds(self, activity: str, paths: Sequence[str]) -> Iterator[list[Array]]:
        for done, path in enumerate(paths):
            self.listener(Event("stage", None, activity, done, len(paths)))
            yield self._moved(prepared(self._processor, path).tensors)

    def _moved(self, tensors: list[Array]) -> list[Array]:
        return [tensors[0].transpose(0, 2, 3, 1).copy()] if self._moves_channels else tensors

    def _did(self, code: str, message: str) -> None:
        self.steps.append(Step(code, message))


def _left_in_float(file: ModelFile) -> list[Finding]:
    ops = [
        op
        for op in file.ops
        if op.name not in ("QUANTIZE", "DEQUANTIZE")
        and any(
            file.tensors[tensor].dtype == "float32" for tensor in (*op.inputs, *op.outputs) if tensor >= 0
        )
    ]
    if not ops:
        return []
    message = f"The quantizer has no int8 form of {listed(ops)}, so float stays in the model."
    hint = "An integer NPU leaves float ops to the CPU. Replace them, or end the model earlier with --cut-at."
    return [Finding("float-ops-left", "warning", message, hint)]

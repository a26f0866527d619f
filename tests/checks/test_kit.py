"""Real exports: each known fault is found, and nothing else is."""

import pytest

from npufleet.models import load_model
from npufleet.operations.inspect.loading import check_loading
from support import needs
from support.inspection import inspect

HEALTHY = [
    "yolo11n_full_integer_quant",
    "yolov5n-int8",
    "yolo11n-seg_rebuilt_litert_int8",
    "yolov8n-seg_edgefirst_split",
    "yolo11n-pose_256_full_integer_quant",
    "mobilenet_v2_1.0_224_quant",
    "mobilenet_v1_0.25_128_int8",
    "movenet_lightning_int8",
    "deeplabv3_mnv2_dm05_pascal_quant",
    "kws_micro_speech_int8",
]
# The YOLOs have CONV_2D version 6, and MoveNet has FLOOR_DIV and GATHER_ND.
BEYOND_NEUROPILOT_6 = (
    "yolo11n_full_integer_quant",
    "yolo11n-pose_256_full_integer_quant",
    "movenet_lightning_int8",
)


def problems(name, *targets):
    results = inspect(needs.kit(f"models/{name}"), targets).results
    return {
        (finding.code, finding.severity)
        for result in results
        for finding in result.findings
        if finding.severity != "info"
    }


@pytest.mark.parametrize("name", HEALTHY)
def test_no_false_alarm(name):
    assert not problems(f"{name}.tflite", "imx8mp", "imx8mm", "imx95", "genio720")
    expected = {("compiler-lacks-ops", "warning")} if name in BEYOND_NEUROPILOT_6 else set()
    assert problems(f"{name}.tflite", "genio700", "genio1200") == expected


def test_with_no_target_only_the_shared_scales_are_faults():
    found = {path.name: problems(path.name) for path in needs.kit("models").iterdir()}
    assert {name: faults for name, faults in found.items() if faults} == {
        "yolo26n_full_integer_quant.tflite": {("crushed-scores", "error")},
        "yolo11n-seg_full_integer_quant.tflite": {("coarse-scores", "warning")},
    }


@pytest.mark.parametrize(
    ("name", "target", "expected"),
    [
        ("yolov8n_320_int8.tflite", "imx93", {("dynamic-range-model", "error")}),
        ("yolov8n_dynq.onnx", "imx8mp", {("dynamic-range-model", "warning")}),
        ("ssd_mobilenet_v1_coco_quant.tflite", "imx8mp", set()),
        ("yolov8n_edgefirst_uint8.imx95.tflite", "imx95", set()),
        ("yolov8n_edgefirst_uint8.imx95.tflite", "imx952", {("wrong-npu", "error")}),
        ("mobilenet_v1_0.25_128_int8_neutron_rt700.tflite", "imx95", {("wrong-npu", "error")}),
        ("yolo11n_full_integer_quant_vela.tflite", "imx93", set()),
        ("yolo11n_full_integer_quant_vela.tflite", "imx8mp", {("wrong-npu", "error")}),
    ],
)
def test_faults_on_a_target(name, target, expected):
    assert problems(name, target) == expected


@pytest.mark.parametrize(
    ("name", "target", "bsp", "code"),
    [
        ("yolo11n-seg_nms_int8.tflite", "imx8mm", "6.6.3", "runtime-too-old"),
        ("yolov8n_edgefirst_uint8.imx95.tflite", "imx95", "6.18.2", "compiler-mismatch"),
    ],
)
def test_faults_on_a_bsp(name, target, bsp, code):
    assert inspect(needs.kit(f"models/{name}"), target, bsp=bsp).results[0].findings[0].code == code


def test_vela_names_the_op_that_stays_on_the_cpu():
    pytest.importorskip("ethosu.vela")
    (result,) = inspect(needs.kit("models/mobilenet_v1_0.25_128_int8.tflite"), "imx93").results
    assert (result.forecast.cpu_ops, result.forecast.partitions) == ({"DEQUANTIZE": 1}, 1)


def test_the_pose_head_is_cut_at_its_nine_last_convolutions():
    (result,) = inspect(needs.kit("models/yolo11n-pose_rebuilt.onnx"), "genio700").results
    (advice,) = [finding.hint for finding in result.findings if finding.code == "cut-head"]
    names = [
        f" /model.23/cv{part}.{level}/cv{part}.{level}.2/Conv_output_0 " for part in "234" for level in "012"
    ]
    assert all(name in advice for name in names)
    assert advice.count("Conv_output_0") == 9


@pytest.mark.parametrize(
    ("name", "partitions", "on_cpu"),
    [
        ("yolov5n-int8", 1, 0),
        ("yolo11n_full_integer_quant", 1, 0),
        ("deeplabv3_mnv2_dm05_pascal_quant", 1, 1),
        ("ssd_mobilenet_v1_coco_quant", 1, 1),
        ("movenet_lightning_int8", 3, 2),
        ("yolo26n_full_integer_quant", 4, 28),
        ("yolov8n_320_int8", 48, 62),
        ("yolo11n-seg_nms_int8", 66, 127),
        ("yolo26n_int8", 79, 120),
    ],
)
def test_the_forecast_is_what_the_real_vx_delegate_took(name, partitions, on_cpu):
    """The figures are those of VeriSilicon's delegate on its simulator of the NPU."""
    forecast = inspect(needs.kit(f"models/{name}.tflite"), "imx8mp").results[0].forecast
    left = sum(forecast.cpu_ops.values()) + sum(forecast.unknown_ops.values())
    assert (forecast.partitions, left) == (partitions, on_cpu)


@pytest.mark.parametrize(
    ("name", "parameters", "multiply_adds"),
    [("mobilenet_v2_1.0_224_quant.tflite", 3.5e6, 3e8), ("resnet18_qdq.onnx", 11.69e6, 1.81e9)],
)
def test_sizes_are_the_published_ones(name, parameters, multiply_adds):
    model = inspect(needs.kit(f"models/{name}")).results[0].description
    assert (model.parameters, model.multiply_adds) == pytest.approx((parameters, multiply_adds), rel=0.01)


@pytest.mark.slow
def test_every_real_export_loads():
    paths = [path for path in needs.kit().glob("*/*") if path.suffix in (".tflite", ".onnx")]
    failed = [
        path.name
        for path in paths
        for finding in check_loading(load_model(path))
        if finding.code == "load-failed"
    ]
    assert paths and failed == []


def test_the_message_names_a_few_ops_left_to_the_cpu_and_the_forecast_all(site):
    model = needs.kit("models/yolo26n_int8.tflite")
    result = site.json("inspect", model, "-t", "imx8mp", "--no-load", code=1).only
    (message,) = (finding["message"] for finding in result["findings"] if finding["code"] == "cpu-ops")
    assert "TILE (ops 408, 429) and 7 more, for int64 tensors" in message
    assert "GATHER_ND" in result["forecast"]["cpu_ops"] and "GATHER_ND" not in message

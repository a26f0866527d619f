"""Which ONNX provider a board gets, and what it is said to hold. OpenVINO is the real second provider."""

import numpy as np
import pytest

from npufleet import samples
from npufleet.inventory import Settings
from npufleet.models import read_model
from npufleet.platforms import catalogue
from npufleet.platforms.availability import backend_availability
from npufleet.platforms.plan import Plan, plans
from npufleet.results.boards import Facts, Package, PathFacts
from npufleet.transport.endpoint import Endpoint
from support import needs
from support.modelmaker import Node, T, onnx
from support.routes import finds_the_parts, run, run_tensor, where
from support.site import findings

SETTINGS = Settings(Endpoint("a", "localhost", local=True))
PLUGIN = "/usr/lib/libonnxruntime_providers_neuropilot.so"
USABLE = PathFacts(0, 0o660, True, True)

# The real ONNX Runtime, whose OpenVINO provider answers to a vendor's name: built in, or as a plugin.
SHIM = """
import os, sys, types
sys.path.remove(os.path.dirname(__file__))
shim = sys.modules.pop("onnxruntime")
import onnxruntime as real
sys.modules["onnxruntime"] = shim
NAME, REAL, CPU = os.environ["VENDOR"], "OpenVINOExecutionProvider", "CPUExecutionProvider"
__version__, devices = real.__version__, []

def get_available_providers():
    return [CPU] if "NeuroPilot" in NAME else [NAME, CPU]

def register_execution_provider_library(name, path):
    os.stat(path)
    devices.append(types.SimpleNamespace(ep_name=NAME))

def get_ep_devices():
    return [types.SimpleNamespace(ep_name=CPU), *devices]

class SessionOptions(real.SessionOptions):
    chosen = None
    def add_provider_for_devices(self, found, options):
        assert options["NEURON_FLAG_USE_FP16"] == "1"
        self.chosen = [device.ep_name for device in found] + [CPU]

class InferenceSession(real.InferenceSession):
    def __init__(self, path, options, providers=None, provider_options=None):
        names = [REAL if name == NAME else name for name in providers or options.chosen]
        super().__init__(path, options, providers=names)

    def get_providers(self):
        return [name.replace(REAL, NAME) for name in super().get_providers()]

    def end_profiling(self):
        with open(super().end_profiling(), "r+") as file:
            text = file.read().replace(REAL, NAME)
            file.seek(0)
            file.truncate(file.write(text))
        return file.name
"""


def facts(soc, providers="", paths=None):
    names = tuple(f"{name}ExecutionProvider" for name in [*providers.split(), "CPU"])
    nodes = {spec.device: USABLE for spec in catalogue.backends().values() if spec.device}
    return Facts(
        soc=soc,
        npu=catalogue.socs()[soc or "generic"].npu,
        packages={"numpy": Package("2"), "onnxruntime": Package("1.22.0", names)},
        paths={**nodes, **(paths or {})},
    )


@pytest.mark.parametrize(
    ("soc", "providers", "backend", "chosen"),
    [
        ("imx8mp", "Nnapi VsiNpu ACL ArmNN", "onnx-vsinpu", "VsiNpu"),
        ("imx8mp", "Nnapi", "onnx-nnapi", "Nnapi"),
        ("imx8mp", "VSINPU", "onnx-vsinpu", "VSINPU"),
        ("imx8mn", "VSINPU", "onnx-vsinpu-gpu", "VSINPU"),
        ("imx95", "Neutron", "onnx-neutron", "Neutron"),
        ("genio520", "Neuron Xnnpack", "onnx-neuron", "Neuron"),
        (None, "Tensorrt CUDA", "onnx-cuda", "CUDA"),
    ],
)
def test_the_provider_that_the_build_has(soc, providers, backend, chosen):
    found = plans(read_model(samples.DETECTOR_ONNX), facts(soc, providers), SETTINGS, "auto")
    best = next(plan for plan in found if isinstance(plan, Plan))
    assert (best.backend, best.provider) == (backend, f"{chosen}ExecutionProvider")


@pytest.mark.parametrize("soc", ["imx8mp", "imx93", "imx95", "genio700", "genio720"])
def test_a_build_with_none_points_to_tflite(soc):
    *refusals, last = plans(read_model(samples.DETECTOR_ONNX), facts(soc), SETTINGS, "auto")
    assert last.backend == "cpu"
    assert refusals
    assert all("TFLite" in refusal.hint for refusal in refusals)


def test_a_device_node_that_the_login_cannot_open_gets_the_udev_rule():
    paths = {"/usr/lib/libethosu_delegate.so": USABLE, "/dev/ethosu0": PathFacts(0, 0o600, False, False)}
    offer = backend_availability(facts("imx93", paths=paths), SETTINGS)[0]
    assert (offer.name, offer.available) == ("ethosu", False)
    assert 'KERNEL=="ethosu0"' in offer.hint


@pytest.mark.parametrize(
    ("mode", "group", "advice"),
    [(0o660, "render", "usermod -aG render"), (0o600, "root", 'KERNEL=="apusys*"')],
)
def test_the_advice_on_a_node_follows_its_group(mode, group, advice):
    paths = {"/usr/sbin/neuronrt": USABLE, "/dev/apusys": PathFacts(0, mode, False, False, group)}
    assert advice in backend_availability(facts("genio720", paths=paths), SETTINGS)[0].hint


def test_a_real_provider_with_an_op_that_it_leaves_to_the_cpu(site):
    site.add("a", None, python=needs.board_python("openvino"), provider="OpenVINO")
    # OpenVINO lacks Det, and passes over a stretch of fewer than three ops.
    names = ["Relu", "Neg", "Neg", "Det", "Relu", "Sqrt", "Neg"]
    ops = [Node(name, [f"t{index}"], [f"t{index + 1}"]) for index, name in enumerate(names)]
    model = onnx(site.folder / "m.onnx", [T("t0", (1, 2, 2, 2))], [T("t7", (1, 2))], ops)
    result, output = run_tensor(site, model, np.array([[[[2, 0], [0, 8]], [[0, 1], [1, 0]]]], "float32"))
    assert output.tolist() == [[-4, 0]]
    assert where(result) == ("external", "unknown")
    assert (result["npu"]["partitions"], result["npu"]["cpu_ops"]) == (2, {"Det": 1})


@pytest.mark.parametrize(
    ("fixture", "vendor", "backend", "verdict"),
    [
        ("imx8mp", "VSINPU", "onnx-vsinpu", "delegated"),
        ("genio720", "NeuroPilot", "onnx-neuropilot", "unknown"),
    ],
)
def test_a_vendors_provider_built_in_or_as_a_plugin(site, fixture, vendor, backend, verdict):
    (site.folder / "shim").mkdir()
    (site.folder / "shim/onnxruntime.py").write_text(SHIM)
    env = {"PYTHONPATH": str(site.folder / "shim"), "VENDOR": f"{vendor}ExecutionProvider"}
    site.add("a", fixture, python=needs.board_python("openvino"), deploy_env=env).write(PLUGIN, "simulated")
    result = run(site, model=samples.DETECTOR_ONNX).only
    assert where(result) == (backend, verdict)
    assert finds_the_parts(result)


def test_a_named_provider_that_the_build_lacks_is_never_passed_over_in_silence(site):
    site.add("a", None, provider="CUDA")
    result = run(site, model=samples.DETECTOR_ONNX).only
    assert where(result) == ("cpu", "cpu")
    assert findings(result)["backend-unavailable"]["severity"] == "warning"

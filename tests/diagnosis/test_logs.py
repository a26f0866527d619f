import io
import re
import sys

import pytest

from npufleet.operations.doctor import log as doctor_log
from npufleet.platforms.catalogue import read_table
from npufleet.platforms.logs import delegated_partitions, explain
from support.routes import MODEL, PHOTO
from support.site import findings

APPLIED = "INFO: Explicitly applied {} delegate, and the model graph will be {}"
WHOLLY = "completely executed by the delegate."
VX = "INFO: Vx delegate: allowed_cache_mode set to 0.\n"
REPLACING = "VERBOSE: Replacing 63 out of 65 node(s) with delegate ({}) node, yielding 2 partitions"
NOISE = "W [HandleLayoutInfer:332]Op 162: default layout inference pass.\n"

# Code, severity, and a line as its program prints it.
LINES = f"""
neuron-adapter info NeuronApi error: unable to open library libneuron_adapter.so
cmdl-library info libcmdl.so: cannot open shared object file
stable-delegate error AttributeError: /usr/lib/x.so: undefined symbol: tflite_plugin_create_delegate
delegate-missing error OSError: /usr/lib/libvx_delegate.so: cannot open shared object file: No such file
library-missing warning libOpenVX.so.1: cannot open shared object file: No such file or directory
nothing-delegated warning INFO: NeutronDelegate delegate: 0 nodes delegated out of 274 nodes with 0
delegated info INFO: EthosuDelegate: 10 nodes delegated out of 33 nodes with 1 partitions.
xnnpack info {REPLACING.format("TfLiteXNNPackDelegate")}
delegate-applied info {REPLACING.format("Vx Delegate")}
delegate-loaded info INFO: Ethosu delegate: device_name set to /dev/ethosu0.
teflon-device error Couldn't open kernel device
library-needed error app: error while loading shared libraries: libtim-vx.so: cannot open shared object file
vx-version error [     2] HAL kernel version 6.4.3 build 305572
vx-device error [     1] Failed to open device: No such file or directory, Try again...
vx-layout info {NOISE.strip()}
vx-outputs info warning at CreateOutputsTensor, #90
vx-hybrid-convolution warning ERROR: hybrid data type is not supported in DepthwiseConv2d.
vx-hybrid warning ERROR: hybrid data type is not supported in fullyconnected.
vx-node-failed error E [vsi_nn_graph.c:setup_node:482]Setup node[7] RESHAPE2 fail
vx-tensor error E [Init:194]Create tensor fail!
ethosu-running info ethosu ethosu: can't change firmware or remote processor is running
nothing-delegated warning INFO: EthosuDelegate delegate: 0 nodes delegated out of 5 nodes with 0 partitions.
compiler-mismatch error Error: microcode version mismatch! 0x1a
neuron-driver error [apusys][error]memAlloc: alloc mem(64/4096/0/0x5) fail(Bad address)
neuron-temp error filesystem error: temp_directory_path: No such file or directory [/data/local/tmp]
ncc-import error Fail to create tflite context
mdla-float error MDLA: Cannot support Float32 input
mdla-target error Found an unsupported target: EDPA_1_2
op-refused info ERROR: Int64 input is not supported in Space2Depth
op-refused info ERROR: vx-delegate doesn't support tensor height/width > 65535
op-refused info ERROR: begin_tensor, end_tensor and strides_tensor must be constant.
nnapi-types warning [QLinearAdd] A Input type: [3] B Input type: [3] is not supported for now
provider-refused info [Resize] Input type: [7] is not supported for now
nnstreamer-framework error ** WARNING **: Cannot identify the given neural network framework, onnxruntime
no-display error Could not initialise Wayland output
caps-after-filter error WARNING: erroneous pipeline: could not link tensorfilter1 to tensorsink0
caps-before-filter error WARNING: erroneous pipeline: could not link tensorconverter0 to tensorfilter0
killed error Killed
gave-up error Benchmarking failed.
vx-custom-op info WARNING: Fallback unsupported op 32 to TfLite
vx-fallback info WARNING: Fallback unsupported op 132 to TfLite
vx-graph-failed error ERROR: Failed to verify graph
vx-run-failed error ERROR: Failed to run graph
vx-axis error Map axis failed.
too-hot warning System is too hot
ethosu-device error Failed to create ethos_u driver.
ethosu-model error Unsupported vela compiled model.
ethosu-failed error Ethos_u inference failed
ethosu-cycles info Ethos-u cycle counter: 3141
neutron-job error fail to create neutron inference job
neutron-init warning Neutron hardware init failed!!! All nodes will be assigned to CPU
compiler-mismatch error Microcode version mismatch! Neutron Driver is 3.1.0 but model converted with 3.0.1
npu-memory error [apusys][error]memAlloc: Cannot allocate memory
neuron-buffer error [apusys][error]memImport: dup fd fail
neuron-session info [apusys][info]apusysSession: Seesion(0x1): thd(benchmark_model) version(5) log(0)
mtkext-op error OP[289]: CUSTOM: MTKEXT_LOGISTIC
mdla-bridge error Bridging is disallowed but gap is detected between Input and MDLA_5_0
mdla-unsupported error ├ MDLA: unsupported operation
neuron-inputs error The size of input[0] should be 64
mdla-timeout error MDLA timeout
neuron-failed error NEURON_BAD_STATE
firmware-crash error Unhandled Exception in EL3.
needs-delegate error RuntimeError: Encountered unresolved custom op: ethos-u.
custom-op error RuntimeError: Encountered unresolved custom op: Mine.
op-too-new error Didn't find op for builtin opcode 'FULLY_CONNECTED' version '12'
dynamic-shape warning Dynamic shape is not supported for now
fallback-disallowed error Disallowed CPU fallback detected.
delegate-failed error Failed to apply delegate
invoke-failed error RuntimeError: Node number 65 (Vx Delegate) failed to invoke.
op-refused info ERROR: Int64 input is not supported
cpuinfo info Error in cpuinfo: prctl(PR_SVE_GET_VL) failed
provider-missing warning Specified provider 'VsiNpuExecutionProvider' is not in available provider names.
provider-fallback warning Falling back to ['CPUExecutionProvider'] and retrying.
all-on-cpu info All nodes placed on [CPUExecutionProvider]. Number of nodes: 9
provider-placed info Node(s) placed on [VSINPUExecutionProvider]. Number of nodes: 2
onnx-too-new error Unsupported model IR version: 10, max supported IR version: 9
cuda-copies info 19 Memcpy nodes are added to the graph tf2onnx for CUDAExecutionProvider.
accl-cpu info ** Message: 10:02:11.310: accl = cpu
accl-other info ** Message: 10:02:11.310: accl = npu
nnstreamer-no-library error No shared lib for external delegate.
nnstreamer-no-delegates error NNStreamer was built without external delegate.
element-missing error WARNING: erroneous pipeline: no element "tensor_filter"
caps-mismatch error streaming stopped, reason not-negotiated (-4)
nnshark-command warning -sh: nnshark: command not found
numpy-mismatch error AttributeError: _ARRAY_API not found
crash error Segmentation fault (core dumped)
"""
CASES = [line.split(" ", 2) for line in LINES.strip().splitlines()]


@pytest.mark.parametrize(("code", "severity", "line"), CASES, ids=[case[0] for case in CASES])
def test_a_known_line_gives_one_finding(code, severity, line):
    (finding,) = explain(line)
    assert (finding.code, finding.severity) == (f"log-{code}", severity)
    assert finding.hint or severity == "info"


def test_every_kind_has_a_case_and_no_unbounded_repeat():
    kinds = read_table("logs")["kinds"]
    assert set(kinds) == {f"log-{case[0]}" for case in CASES}
    for pattern in (pattern for kind in kinds.values() for pattern in kind["patterns"]):
        assert not re.search(r"[*+]|,\}", re.sub(r"\\.|\[[^]]*\]", "", pattern)), pattern


def test_lines_are_counted_and_the_worst_comes_first():
    failure, noise = explain(NOISE * 17 + "\x1b[31mERROR: \x1b[0mFailed\xa0to \x1b[1mrun graph\r\n")
    assert (failure.code, noise.code) == ("log-vx-run-failed", "log-vx-layout")
    assert "17 lines" in noise.message


@pytest.mark.parametrize("text", ["", "Time: 203 ms\n", "Ethos-u cycle counter: 0", "lib" * 100_000])
def test_other_text_gives_nothing(text):
    assert explain(text) == []
    assert delegated_partitions(text) == []


ADAPTER = "NeuronApi error: unable to open library libneuron_adapter.so\n"
REFUSED = "ERROR: Restored original execution plan after delegate application failure.\n"
NODE = "E [vsi_nn_graph.c:setup_node:482]Setup node[7] RESHAPE2 fail\n"
HAL = "HAL user version 6.4.3.1\nHAL kernel version 6.4.{}\n"


@pytest.mark.parametrize(
    ("log", "errors"),
    [
        (ADAPTER + REFUSED, ["neuron-adapter", "delegate-failed"]),
        (REFUSED + ADAPTER, ["delegate-failed"]),
        (ADAPTER + "INFO: NeuronApi version: 8.2.16\n" + REFUSED, ["delegate-failed"]),
        (ADAPTER + "MDLA timeout\n" + REFUSED, ["mdla-timeout", "delegate-failed"]),
        ("libGAL.so: cannot open shared object file\n" + REFUSED, ["library-missing", "delegate-failed"]),
        (NODE + "Failed to verify graph\nSegmentation fault", ["vx-node-failed", "vx-graph-failed", "crash"]),
        ("Segmentation fault\n" + NODE, ["vx-node-failed", "crash"]),
        ("ERROR: Disaster!\nFailed to run graph", ["unexplained", "vx-run-failed"]),
        (HAL.format("3.12") + "Create tensor fail!", ["vx-version", "vx-tensor"]),
        (HAL.format("3.1"), []),
    ],
)
def test_the_first_cause_leads(log, errors):
    found = [finding.code for finding in explain(log, strict=True) if finding.severity == "error"]
    assert found == [f"log-{code}" for code in errors]


def test_a_consequence_gives_no_advice_of_its_own():
    cause, consequence = explain(NODE + "ERROR: Failed to verify graph")
    assert "node[7] RESHAPE2" in cause.message and "CACHE" not in consequence.hint
    assert "CACHE" in explain("ERROR: Failed to verify graph")[0].hint


def test_refused_ops_are_named_and_counted():
    refusal = "WARNING: Operator PAD (v2) refused by NNAPI delegate: Input should be Float"
    assert "PAD (v2) refused by NNAPI delegate: Input should be Float" in explain(refusal)[0].message
    hybrid = explain("ERROR: hybrid data type is not supported in conv2d.\n" * 9)
    assert "9 convolutions stay on the CPU" in hybrid[0].message


@pytest.mark.parametrize(
    "line",
    [
        "ERROR: Disaster!",
        "E [query_hardware_caps:66]CHECK STATUS(-1)",
        "E0312 10:02:11.310 77 main.cc:9] no luck",
        "2026-01-01 [E:onnxruntime:, inference_session.cc:1] no luck",
        "[apusys][error]cmdRun: no luck",
        "ValueError: no luck",
        "app: error: no luck",
        "Exception: no luck",
        "Error loading the model",
        "double free or corruption (out)",
        "Failed to mmap the buffer",
        "** (app:7): WARNING **: Cannot find the model",
    ],
)
def test_an_unknown_error_is_quoted(line):
    for strict, severity in ((True, "error"), (False, "warning")):
        (finding,) = explain(f"loading\n{line}\n", strict=strict)
        assert (finding.code, finding.severity) == ("log-unexplained", severity) and line in finding.message


@pytest.mark.parametrize(
    "line",
    [
        "mean error: 0.02",
        "Error: 0.5%",
        "9 passed, 0 failed",
        "errors=0",
        "Failed frames: 0",
        "INFO: Error handling is on",
        "INFO: cannot pin, going on",
        "on_error=1",
    ],
)
def test_a_word_alone_is_no_error(line):
    assert explain(line, strict=True) == []


def test_an_unexplained_error_fails_a_log_and_an_unexplained_warning_does_not(site):
    (site.folder / "log").write_text("WARNING: could not pin the thread\n")
    assert list(findings(site.json("doctor", "--log", "log").only)) == ["log-unexplained-warning"]
    (site.folder / "log").write_text(VX + "ERROR: Disaster!\n")
    assert "Disaster!" in site.json("doctor", "--log", "log", code=1).only["error"]["message"]


def test_an_unexplained_error_in_a_good_run_is_shown_and_does_not_fail_it(site):
    site.add("a").behave(log=["ERROR: Disaster!"])
    outcome = site.deploy("run", MODEL, PHOTO, "--runs", 1)
    assert outcome.code == 0 and '"ERROR: Disaster!": an unexplained error' in outcome.err


def test_a_message_stays_short_whatever_the_log():
    (finding,) = explain("".join(f"Failed to build model, {n}{'x' * 5000}\n" for n in range(100)))
    assert len(finding.message) < 600


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (REPLACING.format("Vx Delegate"), [("vx", 63)]),
        (REPLACING.format("TfLiteXNNPackDelegate"), []),
        (VX, []),
        (VX + APPLIED.format("XNNPACK", WHOLLY), []),
        (
            VX + APPLIED.format("EXTERNAL", "partially executed by the delegate w/ 3 delegate kernels."),
            [("vx", 3)],
        ),
        (VX + "Though EXTERNAL delegate is explicitly applied, the model graph will not", [("vx", 0)]),
        (APPLIED.format("EXTERNAL", WHOLLY), []),
        (APPLIED.format("STABLE_DELEGATE", WHOLLY), []),
        (
            "Neuron stable delegate version: 1.4.3\n" + APPLIED.format("STABLE_DELEGATE", WHOLLY),
            [("neuron-stable", 1)],
        ),
        ("INFO: EthosuDelegate: 0 nodes delegated out of 5 nodes with 0 partitions.", [("ethosu", 0)]),
        ("NeutronDelegate: 1 nodes delegated out of 33 nodes with 1 partitions.", [("neutron", 1)]),
        ("Node(s) placed on [VSINPUExecutionProvider]. Number of nodes: 2", [("onnx-vsinpu", 2)]),
        ("All nodes placed on [CPUExecutionProvider]. Number of nodes: 9", []),
        ("All nodes placed on [XnnpackExecutionProvider]. Number of nodes: 9", []),
    ],
)
def test_partitions_are_only_those_that_an_accelerator_claims(text, expected):
    assert delegated_partitions(text) == expected


def test_accl_cpu_is_explained_with_no_board_or_inventory(site):
    (site.folder / "npu.log").write_text("** Message: accl = cpu\n" + VX + NOISE)
    outcome = site.deploy("doctor", "--log", "npu.log")
    assert (outcome.code, outcome.err) == (0, "")
    assert "does not mean that the CPU ran the model" in outcome.out
    assert "The log does not say what an accelerator took" in outcome.out


@pytest.mark.parametrize(
    "saved",
    [
        str.encode,
        lambda text: text.encode("utf-16"),
        lambda text: b"\xff\0\xe9" + text.encode() + b"\0\x1b[2J",
        lambda text: b"\0" + text.encode() + b"\n" * (len(text) % 2 == 0),
    ],
    ids=["utf-8", "utf-16", "serial", "zero-first"],
)
def test_a_failure_in_a_log_fails_however_it_was_saved(site, saved):
    (site.folder / "log").write_bytes(saved("boot\r\nFailed to create ethos_u driver.\r\n"))
    result = site.json("doctor", "--log", "log", code=1).only
    assert (result["board"], list(findings(result))) == (None, ["log-ethosu-device"])
    assert "--become" in result["error"]["hint"]


def test_a_long_log_on_stdin_is_read_at_both_ends(site, monkeypatch):
    monkeypatch.setattr(doctor_log, "END_BYTES", 1000)
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO(f"{VX}{'-' * 5000}\nMDLA timeout".encode()))
    )
    result = site.json("doctor", "--log", "-", code=1).only
    assert set(findings(result)) == {"log-delegate-loaded", "log-mdla-timeout", "log-cut"}


@pytest.mark.parametrize(
    ("content", "words"), [(None, "cannot be read"), (b"\n", "empty"), (b"\x1f\x8b.", "archive")]
)
def test_a_file_that_is_no_log_is_refused(site, content, words):
    if content:
        (site.folder / "log").write_bytes(content)
    assert words in site.json("doctor", "--log", "log", code=2).document["error"]["message"]

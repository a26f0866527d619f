import io
import re
import sys

import pytest

from npufleet.operations.doctor import log as doctor_log
from npufleet.platforms.catalogue import read_table
from npufleet.platforms.logs import delegated_partitions, explain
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
vx-layout info warning at CreateOutputsTensor, #90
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

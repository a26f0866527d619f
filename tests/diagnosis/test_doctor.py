from dataclasses import replace

import pytest

from npufleet.inventory import Settings
from npufleet.operations.doctor import health
from npufleet.results.boards import Facts, Package, PathFacts
from npufleet.transport.endpoint import Endpoint
from support.servers import Dropbear

ZONE = "/sys/class/thermal/thermal_zone0"
POLICY = "/sys/devices/system/cpu/cpufreq/policy0"
FILE = PathFacts(size=9, mode=0o660, readable=True, writable=True)
LOCKED = replace(FILE, readable=False, writable=False)


def checks(result):
    return {check["name"]: check for check in result["checks"]}


def statuses(result, *names):
    return [checks(result)[name]["status"] for name in names]


def test_a_healthy_board_passes_and_gains_no_release(site):
    site.add("evk")
    result = site.json("doctor").only
    names = "connection python numpy tflite delegate device debugfs space clock governor temperature"
    assert set(statuses(result, *names.split(), "cpu-model", "npu-model")) == {"ok"}
    assert (result["npu"]["verdict"], result["simulated"]) == ("proven", True)
    assert site.json("status").only["models"] == []
    assert not (site.folder / "results").exists()


@pytest.mark.parametrize(
    ("behaviour", "words"),
    [
        ({"output": "zero_scores"}, "wrong answer"),
        ({"segfault": "invoke"}, "SIGSEGV"),
        ({"counter": "gpu"}, "the GPU's counter moved"),
    ],
)
def test_a_faulty_npu_is_told_from_a_working_cpu(site, behaviour, words):
    site.add("evk").behave(**behaviour)
    result = site.json("doctor", code=1).only
    assert statuses(result, "cpu-model", "npu-model") == ["ok", "failed"]
    assert words in checks(result)["npu-model"]["message"]
    assert checks(result)["npu-model"]["hint"]


def test_each_missing_part_is_shown_with_its_fix(site):
    missing = ["/dev/ethosu0", "/lib/firmware/ethosu_firmware", "/usr/lib/libethosu_delegate.so"]
    site.add("evk", "imx93", changes={"without": missing})
    outcome = site.deploy("doctor")
    assert outcome.code == 1
    for words in (*(f"{path} is missing" for path in missing), "imx93-phycore-npu.dtbo", "needs a working"):
        assert words in outcome.out


def test_a_store_that_cannot_be_written_is_not_blamed_on_the_vendor(site):
    (site.folder / "file").touch()
    site.add("evk", "imx8mm", deploy_dir=str(site.folder / "file" / "store"))
    assert "deploy_dir" in site.json("doctor", code=1).only["error"]["hint"]


def test_a_board_with_no_python_is_read_by_its_shell(site):
    with Dropbear(busybox=True) as server:
        site.add("bare", "imx95", server, changes={"without": ["/dev/neutron0"]}, python="python3")
        result = site.json("doctor", code=1).only
    assert (result["facts"]["soc"], result["facts"]["bsp"], result["simulated"]) == ("imx95", "6.18.2", True)
    assert statuses(result, "python", "device") == ["failed"] * 2
    assert statuses(result, "connection", "firmware", "space", "clock", "temperature") == ["ok"] * 5
    assert "no Python" in result["error"]["message"]


def test_a_refused_login_is_told_from_a_silent_address(site):
    with Dropbear(login="password") as server:
        site.add("evk", None, server, ansible_password="wrong")
        refused = site.json("doctor", code=4).only
        server.stop()
        silent = site.json("doctor", code=4).only
    assert statuses(refused, "connection", "login") == ["ok", "failed"]
    assert statuses(silent, "connection", "board") == ["failed", "skipped"]
    assert checks(silent)["connection"]["hint"]


@pytest.mark.parametrize(
    ("changes", "name", "status", "words"),
    [
        ({"paths": {"/dev/galcore": LOCKED}}, "device", "failed", "--become"),
        ({"paths": {"/usr/lib/libvx_delegate.so": replace(FILE, size=0)}}, "delegate", "failed", "empty"),
        ({"paths": {"/sys/kernel/debug": LOCKED}}, "debugfs", "warning", "--become"),
        ({"paths": {"/sys/kernel/debug": FILE}}, "debugfs", "warning", "mount -t debugfs"),
        ({"soc": "genio700"}, "device", "failed", "apusys.dtbo"),
        ({"soc": "genio700"}, "firmware", "warning", "mediatek-apusys-firmware"),
        ({"npu": None}, "soc", "warning", "device tree"),
        ({"soc": "genio720"}, "compiler", "warning", "ncc-tflite"),
        ({"soc": None}, "soc", "warning", "`soc`"),
        ({"free_bytes": 10**6}, "space", "failed", "deploy_dir"),
        ({"free_bytes": 10**8}, "space", "warning", "100 MB"),
        ({"clock_offset_s": -730 * 86400}, "clock", "warning", "730 days behind"),
        ({"texts": {f"{POLICY}/scaling_governor": "powersave\n"}}, "governor", "warning", "performance"),
        ({"texts": {f"{ZONE}/temp": "83000\n"}}, "temperature", "warning", "83 C"),
        ({"texts": {f"{ZONE}/temp": "hot"}}, "temperature", "skipped", "no sensor"),
        (
            {
                "texts": {
                    f"{ZONE}/temp": "83000",
                    f"{ZONE}/trip_point_0_type": "passive",
                    f"{ZONE}/trip_point_0_temp": "95000",
                }
            },
            *("temperature", "ok", "83 C"),
        ),
        ({"packages": {}}, "numpy", "failed", "has no numpy"),
        ({"packages": {"numpy": Package("2.1")}}, "tflite", "failed", "has no tflite_runtime"),
        (
            {"packages": {"numpy": Package("2.1"), "tflite_runtime": Package(error="ABI")}},
            "tflite",
            "failed",
            "ABI",
        ),
        (
            {"packages": {"numpy": Package("2.1"), "tflite_runtime": Package("2.16")}},
            "onnx",
            "warning",
            "onnxruntime",
        ),
    ],
)
def test_checks_of_facts(changes, name, status, words):
    facts, settings = (
        Facts(**{"soc": "imx8mp", "npu": "NPU", **changes}),
        Settings(Endpoint("evk", "localhost")),
    )
    rows = [*health.python_checks(facts), *health.npu_checks(facts, settings), *health.system_checks(facts)]
    (check,) = [row for row in rows if row.name == name]
    assert check.status == status
    assert words in f"{check.message} {check.hint}"
    assert all(row.hint for row in rows if row.status in ("failed", "warning"))


def test_a_healthy_board_whose_npu_ran_nothing_says_so(site):
    site.add("a", "genio720")
    assert [finding["code"] for finding in site.json("doctor").only["findings"]] == ["npu-untested"]
    assert "ok, but the NPU was not tested" in site.deploy("doctor").out

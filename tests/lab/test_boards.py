import functools
from contextlib import closing

import pytest

from npufleet.errors import FileError, UsageError
from npufleet.inventory import Inventory
from npufleet.lab import Lab, build_board, fixture_names
from npufleet.transport import Dialer
from support import needs

VX, GPU, ARMNN = "libvx_delegate.so", "gpu_external_delegate.so", "libarmnnDelegate.so.29"
# Fixture -> an entry of `compatible`, its device nodes and its libraries.
EXPECTED = {
    "genio1200": ("mediatek,mt8395", {"apusys"}, {GPU, ARMNN}),
    "genio1200-ubuntu": ("radxa,nio-12l", {"apusys"}, set()),
    "genio350": ("mediatek,mt8365", set(), {GPU, ARMNN, "nnapi_external_delegate.so"}),
    "genio700": ("mediatek,mt8390", {"apusys"}, {GPU, ARMNN}),
    "genio720": ("mediatek,mt8391", {"apusys", "apuext", "apusys_apummu"}, {GPU}),
    "imx8mm": ("fsl,imx8mm", set(), set()),
    "imx8mn": ("fsl,imx8mn", {"galcore"}, {VX}),
    "imx8mp": ("fsl,imx8mp", {"galcore"}, {VX}),
    "imx8mp-5.15": ("fsl,imx8mp", {"galcore"}, {VX}),
    "imx8mp-verdin": ("toradex,verdin-imx8mp", {"galcore"}, {VX}),
    "imx93": ("fsl,imx93", {"ethosu0"}, set()),
    "imx95": ("fsl,imx95", {"neutron0"}, set()),
}


def names(board, folder):
    return {path.name for path in board.path(folder).iterdir()}


@pytest.mark.parametrize("fixture", fixture_names())
def test_every_fixture_builds(fixture, tmp_path):
    needs.program("cc", "gcc")
    board = build_board(fixture, tmp_path)
    entry, devices, libraries = EXPECTED.get(fixture, (board.fixture.compatible[-1], set(), set()))
    assert entry in board.path("/proc/device-tree/compatible").read_text().split("\0")[:-1]
    assert devices <= names(board, "/dev")
    assert libraries <= names(board, "/usr/lib")
    assert board.notes == []
    for vendor in board.delegates.values():
        assert {vendor.interrupt, vendor.gpu_interrupt} <= {None, *board.interrupts.counts()}


def test_changes_replace_merge_and_remove(tmp_path):
    board = build_board(
        "imx8mp-5.15",
        tmp_path,
        kernel="5.15.32",
        soc0={"soc_id": "unknown"},
        files={"/proc/meminfo": "CmaFree: 0 kB"},
        programs={"/usr/bin/vela": "#!/bin/sh"},
        without=["/dev/galcore", f"/usr/lib/{VX}"],
    )
    assert board.path("/proc/sys/kernel/osrelease").read_text() == "5.15.32\n"
    assert board.path("/sys/devices/soc0/soc_id").read_text() == "unknown\n"
    assert board.path("/sys/devices/soc0/family").read_text() == "Freescale i.MX\n"
    assert board.path("/sys/devices/system/cpu/cpu3/cpufreq/scaling_governor").read_text() == "ondemand\n"
    assert not board.path("/proc/meminfo").is_symlink()
    assert board.path("/usr/bin/vela").stat().st_mode & 0o100
    assert names(board, "/dev") == names(board, "/usr/lib") == set()
    assert names(board, "/sys/kernel/debug/gc") == {"clients", "idle"}


@pytest.mark.parametrize(
    ("fixture", "changes", "hint"), [("genio-700", {}, "genio700"), ("imx93", {"kernal": "6"}, "kernel")]
)
def test_a_mistyped_name_gets_a_suggestion(fixture, changes, hint, tmp_path):
    with pytest.raises(UsageError) as caught:
        build_board(fixture, tmp_path, **changes)
    assert caught.value.hint == f"Did you mean '{hint}'?"


@pytest.mark.parametrize(
    ("compiler", "cause"),
    [("no-such-cc", "no C compiler"), ("false", "the C compiler failed (exit status 1)")],
)
def test_without_a_compiler_the_boards_are_cpu_only(compiler, cause, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", compiler)
    with Lab(tmp_path) as lab:
        assert lab.notes == [f"{cause}: the boards are CPU-only"]
        assert names(lab.boards["imx8mp-01"], "/usr/lib") == set()


@pytest.mark.parametrize("folder", ["plain", "it's 100% $(odd) é"])
def test_the_inventory_reaches_each_board_and_leaves_no_trace(folder, tmp_path, home):
    with Lab(tmp_path / folder) as lab, closing(Dialer()) as dialer:
        inventory = Inventory.load(lab.inventory_path)
        assert inventory.groups["imx"] == ("imx8mp-01", "imx93-01")
        assert inventory.groups["genio"] == ("genio700-01",)
        for name, board in lab.boards.items():
            endpoint = inventory.select(name)[0].settings().endpoint
            process = dialer.dial(endpoint).start('pwd; cat "$NPUFLEET_ROOT/proc/device-tree/model"')
            output = b"".join(iter(functools.partial(process.read, 4096), b""))
            assert output.decode() == f"{board.home}\n{board.fixture.model}\0"
    assert [path for path in home.rglob("*") if path.is_file()] == []


def test_a_folder_can_be_used_again_with_a_new_key(tmp_path):
    keys = set()
    for _ in range(2):
        with Lab(tmp_path, {"../odd $(name)": "imx8mp"}) as lab:
            keys.add(lab.key_path.read_text())
            assert lab.boards["../odd $(name)"].root.parent.parent == tmp_path / "boards"
    assert len(keys) == 2


def test_an_unusable_folder_is_one_clear_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(FileError, match="cannot set up the simulated boards"), Lab(tmp_path / "file"):
        pass

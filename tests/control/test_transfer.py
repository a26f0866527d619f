import os
import random
import shutil
import stat
import subprocess
from pathlib import Path

import pytest

from npufleet.errors import BoardError
from npufleet.operations.system.fetch import inside
from npufleet_agent.system.modes import apply_mode
from support.relay import Relay
from support.servers import dropbear
from support.waiting import until

TREE = {"run.sh": b"#!/bin/sh", "sub/.hidden": b"", "sub/it's $HOME *\n.txt": b"odd"}


def contents(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()
    }


@pytest.fixture
def tree(site):
    site.add("a", None)
    for name, data in TREE.items():
        Path("tree", name).parent.mkdir(parents=True, exist_ok=True)
        Path("tree", name).write_bytes(data)
    Path("tree/run.sh").chmod(0o755)
    return site.folder / "tree"


def test_copy_sends_only_what_differs(site, tree, home):
    assert site.json("copy", "-b", "a", "tree", "~/new/app", "--check").only["changed"]
    assert not (home / "new").exists()
    assert site.json("copy", "-b", "a", "tree", "~/new/app").only["moved_bytes"] == 12
    assert contents(home / "new/app/tree") == TREE
    assert os.access(home / "new/app/tree/run.sh", os.X_OK)
    assert site.json("copy", "-b", "a", "tree/", "~/new/app/tree").only["changed"] is False
    (home / "new/app/tree/run.sh").write_text("#!/bin/ed")
    result = site.json("copy", "-b", "a", "tree", "~/new/app").only
    assert [Path(moved["path"]).name for moved in result["files"] if moved["changed"]] == ["run.sh"]


def test_copy_replaces_a_file_by_rename_through_a_link_and_keeps_its_mode(site, tree, home):
    (home / "old").write_text("old")
    (home / "old").chmod(0o640)
    (home / "link").symlink_to("old")
    with (home / "old").open() as reader:
        site.json("copy", "-b", "a", "tree/run.sh", "link")
        assert reader.read() == "old"
    assert (home / "old").read_bytes() == TREE["run.sh"]
    assert stat.S_IMODE((home / "old").stat().st_mode) == 0o640
    result = site.json("copy", "-b", "a", "tree/run.sh", "old", "--mode", "600").only
    assert (result["changed"], result["moved_bytes"]) == (True, 0)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda tree: (tree / "loop").symlink_to(tree), "a folder that holds it"),
        (lambda tree: (tree / "dead").symlink_to("absent"), "a link to nothing"),
        (lambda tree: os.mkfifo(tree / "pipe"), "not a regular file"),
        (shutil.rmtree, "No such file"),
    ],
)
def test_a_bad_source_touches_no_board(site, tree, home, spoil, cause):
    spoil(tree)
    assert cause in site.json("copy", "-b", "a", "tree", "app", code=2).err
    assert not (home / "app").exists()


def test_a_pipe_is_never_replaced(site, tree, home):
    os.mkfifo(home / "pipe")
    assert "not a regular file" in site.json("copy", "-b", "a", "tree/run.sh", "pipe", code=1).err


def test_fetch_gives_each_board_a_folder(site, tree):
    site.add("A", None)
    os.mkfifo(tree / "pipe")
    outcome = site.json("fetch", tree, "got")
    assert contents("got/a/tree") == contents("got/A-2/tree") == TREE
    assert "pipe" in outcome["a"]["findings"][0]["message"]
    assert site.json("fetch", "-b", "A", tree, "got").only["changed"] is False
    assert "does not exist" in site.json("fetch", "-b", "a", tree / "absent", "got", code=1).err


@pytest.mark.skipif(not os.path.exists("/proc/uptime"), reason="needs /proc")
def test_fetch_reads_a_kernel_file_that_claims_to_be_empty(site, tree):
    site.json("fetch", "/proc/uptime", "got")
    assert float(Path("got/a/uptime").read_text().split()[0]) > 0


@pytest.mark.parametrize("name", ["../x", "a/../../x", "/x", "a//b", "a\0"])
def test_a_name_from_a_board_cannot_leave_the_folder(name):
    with pytest.raises(BoardError, match="would leave"):
        inside(Path("got"), name)


def test_a_big_file_over_dropbear_and_a_cut_link(site, monkeypatch):
    data = random.Random(1).randbytes(6 << 20)
    Path("big").write_bytes(data)
    with dropbear(sftp=False) as server, Relay(server.port) as relay:
        site.add("a", None, server, ansible_port=relay.port)
        folder = server.home / "data"
        folder.mkdir()
        (folder / "big").write_text("old")
        relay.cut(after_bytes=3 << 20)
        with monkeypatch.context() as patch:
            patch.setattr("npufleet.board.transfer._FRUITLESS_TRIES", 0)
            site.json("copy", "-b", "a", "big", "data", code=4)
        until(lambda: os.listdir(folder) == ["big"])
        assert contents(folder) == {"big": b"old"}
        (waiting,) = (site.store("a") / "incoming").iterdir()
        assert stat.S_IMODE(waiting.stat().st_mode) == 0o600
        relay.reset_counts()
        relay.cut(after_bytes=2 << 20)
        site.json("copy", "-b", "a", "big", "data")
        assert (relay.connections, relay.bytes_up < 5 << 20) == (2, True)
        assert (os.listdir(folder), waiting.exists()) == (["big"], False)
        site.json("fetch", "data/", "got")
    assert contents("got/a") == {"big": data}


@pytest.mark.parametrize("before", [0o640, 0o4755])
@pytest.mark.parametrize("mode", ["0600", "u+x,go=r", "a-w", "g=u", "a+X", "+w", "o+t", "u=rw-w+s", "go="])
def test_modes_mean_what_they_do_to_chmod(tmp_path, mode, before):
    file = tmp_path / "file"
    file.touch()
    file.chmod(before)
    subprocess.run(["chmod", mode, file], umask=0o022, check=True)
    assert apply_mode(mode, before, umask=0o022) == stat.S_IMODE(file.stat().st_mode)

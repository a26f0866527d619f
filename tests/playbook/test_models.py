"""The model tasks, and the example playbooks."""

import json
import re
import shutil
from pathlib import Path

import click
import pytest

from npufleet import samples
from npufleet.cli.app import deploy
from npufleet.playbook.tasks import ACTIONS
from npufleet.samples import DETECTOR_ONNX, DETECTOR_TFLITE, PHOTO
from support import needs
from support.recaps import counts, said

EXAMPLES = Path(__file__).parents[2] / "playbooks"
# A play has keywords for these, or decides them itself.
NOT_KEYS = {
    *("quiet", "verbose", "open", "tag", "watch"),
    *("inventory", "board", "become", "ask_pass", "ask_become_pass", "forks", "json", "out"),
    *("check", "resume", "allow_unreachable", "print"),
}


def example(site, name, *words, code=0, **variables):
    given = json.dumps({"model": DETECTOR_TFLITE, "photo": PHOTO, **variables}, default=str)
    return site.json("play", EXAMPLES / name, "-e", given, *words, code=code)


@pytest.mark.parametrize("name", [name for name, action in ACTIONS.items() if action.operation])
def test_a_model_task_takes_the_options_of_its_command(name):
    action, command = ACTIONS[name], deploy.get_command(click.Context(deploy), name)
    options = {
        max(option.opts, key=len).lstrip("-").replace("-", "_") for option in command.params
    } - NOT_KEYS
    assert {action.aliases.get(option, option) for option in options} == set(action.parameters)


def test_push_and_rollback_honour_check_and_each_boards_own_arguments(play, site):
    site.add("a", "imx8mm", release="one")
    site.add("b", "imx8mm", release="two")
    shutil.copy(DETECTOR_TFLITE, "v1.tflite")
    Path("v2.tflite").write_bytes(DETECTOR_TFLITE.read_bytes() + b"\0" * 16)
    push = "- push: model={{ item }} name={{ release }}\n  loop: [v1.tflite, v2.tflite]"
    assert play(push, "--check")["a"]["changed"]
    assert not (site.store("a") / "current").exists()
    assert not Path("results").exists()
    play(push)
    current = site.store("b") / "current/two/model.tflite"
    assert play("- rollback: name={{ release }}", "--check")["b"]["changed"]
    assert current.read_bytes() == Path("v2.tflite").read_bytes()
    play("- rollback: name={{ release }}")
    assert current.read_bytes() == DETECTOR_TFLITE.read_bytes()
    play("- rollback: name=absent", "--check", code=1)


def test_a_rollout_is_undone_whole_though_its_arguments_differ_by_board(play, boards, site):
    boards("a", "b", "c")
    push = f"- push: model={DETECTOR_TFLITE} name=m start='exit {{{{ n - 1 }}}}' serial="
    outcome = play(push + "1", code=1)
    ends = [result["tasks"][0]["result"]["rollout"] for result in outcome.results]
    assert ends == ["undone", "undone", "not-started"]
    assert outcome["c"]["error"]["message"] == "push: the rollout was stopped, since b failed"
    assert not any((site.store(name) / "current/m").exists() for name in "abc")
    assert "site.yml:4: a rollout has one `serial`" in play(push + "{{ n }}", code=2).err


def test_a_password_in_a_shell_line_stays_out_of_the_run_folder(play, boards):
    boards("a", api_token="open-sesame")
    tasks = f"""
        - push: model={DETECTOR_TFLITE} name=m start='echo {{{{ api_token }}}}; false'
          ignore_errors: true
        - verify: command='echo {{{{ api_token }}}}'
          ignore_errors: true
    """
    outcome = play(tasks, "--out", "run")
    stored = {path.as_posix(): path.read_text() for path in Path("run").rglob("*") if path.is_file()}
    assert [name for name, text in {**stored, "": outcome.err}.items() if "open-sesame" in text] == []
    assert "********" in json.loads(stored["run/01-push/result.json"])["results"][0]["error"]["message"]


def test_a_missed_gate_can_be_rescued_and_its_files_are_in_the_plays_folder(play, site):
    site.add("x", "imx8mm")
    outcome = play(
        """
        - block:
            - {verify: "model={{ model }} inputs={{ photo }} max_latency=1us", register: got}
          rescue:
            - debug: msg={{ got.gates | rejectattr('passed') | map(attribute='name') | join }}
        """,
        *("-e", f"model={DETECTOR_TFLITE} photo={PHOTO}", "--out", "run"),
    )
    assert said(outcome.only) == ["max-latency"]
    assert json.loads(Path("run/01-verify/result.json").read_text())["command"] == "verify"
    assert json.loads(Path("run/result.json").read_text())["command"] == "play"


def test_eval_registers_its_metrics(play, site):
    from npufleet.lab.scenes import LABELS

    site.add("x", "imx8mm")
    for folder in ("images", "labels"):
        Path("set", folder).mkdir(parents=True)
    shutil.copy(PHOTO, "set/images/belt.jpg")
    Path("set/labels/belt.txt").write_text("0 0.02 0.02 0.02 0.02\n")
    Path("set/data.yaml").write_text(json.dumps({"val": "images", "names": list(LABELS)}))
    task = f"eval: model={DETECTOR_TFLITE} dataset=set/data.yaml min_map=0.5"
    Path("site.yml").write_text(f"- {{hosts: x, gather_facts: no, tasks: [{task}]}}")
    shown = site.deploy("play", "site.yml", "--out", "run")
    assert (shown.code, "mAP50" in shown.out) == (1, True)
    result = json.loads(Path("run/result.json").read_text())["results"][0]["tasks"][0]["result"]
    assert result["metrics"]["map50"] == 0
    assert len(result["cells"]) == 1


def test_pipeline_runs_the_users_own(play, site):
    site.add("x", "imx8mm")
    needs.program("gst-launch-1.0", "gstreamer1.0-tools")
    outcome = play("- pipeline: {launch: videotestsrc is-live=true ! queue ! fakesink, duration: 300ms}")
    assert outcome.only["tasks"][0]["result"]["fps"] > 0


def test_every_example_is_tested():
    source = Path(__file__).read_text()
    assert [path.name for path in EXAMPLES.glob("*.yml") if f'"{path.name}"' not in source] == []


def test_the_onnx_example(site):
    site.add("x", "imx8mm")
    preview = example(site, "onnx-detection.yml", "--check", model=DETECTOR_ONNX)
    assert counts(preview.only) == {"ok": 1, "changed": 1, "skipped": 2}
    (message,) = said(example(site, "onnx-detection.yml", model=DETECTOR_ONNX).only)
    assert "nothing" not in message
    assert Path(message.partition("see ")[2]).is_file()


@pytest.mark.slow
def test_the_tflite_example_deploys_only_to_an_npu_and_the_health_check_passes_there(site):
    site.add("npu", "imx8mp")
    site.add("plain", "imx8mm")
    outcome = example(site, "tflite-segmentation.yml", code=1)
    assert (counts(outcome["npu"]), counts(outcome["plain"])) == ({"ok": 3, "changed": 1}, {"failed": 1})
    assert counts(example(site, "health.yml", "-l", "npu", release="segmenter").only) == {"ok": 4}
    site.boards["npu"].remove("/usr/lib/libvx_delegate.so")
    assert "NPU can be used" in example(site, "health.yml", "-l", "npu", code=1).only["error"]["message"]


@pytest.mark.slow
def test_the_nightly_example_fails_on_a_slowdown(site):
    board = site.add("x", "imx8mp")
    settings = {"models": DETECTOR_TFLITE, "baseline": site.folder / "baseline.json", "runs": 8}
    assert counts(example(site, "nightly.yml", **settings).only) == {"ok": 4, "changed": 1, "skipped": 3}
    board.behave(invoke_ms=100)
    result = example(site, "nightly.yml", code=1, **settings).only
    assert result["error"]["message"].startswith("Compare with the baseline")


@pytest.mark.slow
def test_the_nightly_example_fails_on_a_loss_of_accuracy_and_charts_it(site):
    site.add("x", "imx8mp")
    parts = json.loads(samples.PHOTO_TRUTH.read_text())["parts"]
    names = sorted({part["label"] for part in parts})
    shutil.copy(PHOTO, "belt.jpg")

    def label(shift):
        boxes = [(names.index(part["label"]), *part["box"]) for part in parts]
        annotations = [
            {"id": n, "image_id": 1, "category_id": kind, "bbox": [x + shift, y, right - x, bottom - y]}
            for n, (kind, x, y, right, bottom) in enumerate(boxes, 1)
        ]
        categories = [{"id": n, "name": name} for n, name in enumerate(names)]
        images = [{"id": 1, "file_name": "belt.jpg"}]
        Path("val.json").write_text(
            json.dumps({"images": images, "annotations": annotations, "categories": categories})
        )

    settings = {"models": DETECTOR_TFLITE, "baseline": site.folder / "baseline.json", "runs": 3}
    settings |= {"dataset": site.folder / "val.json", "threshold": "100000%"}
    label(0)
    example(site, "nightly.yml", "--tag", "build=1", **settings)
    label(20)
    second = example(site, "nightly.yml", "--tag", "build=2", code=1, **settings)
    assert second.only["error"]["message"].startswith("Compare the accuracy")
    page = second.file("trend.html").read_text()
    assert re.search(r"began at \S+/02-eval <small>build=2<.*map50_95 [\d.]+ -&gt;", page, re.DOTALL)


@pytest.mark.slow
def test_the_canary_example_restarts_the_service_only_after_a_change(site):
    for name in "ab":
        script = '#!/bin/sh\necho $1 >> "$NPUFLEET_ROOT/lab/verbs"'
        site.add(name, "imx8mm", ansible_become=False).write("/etc/init.d/app", script, executable=True)
    site.hosts["b"]["deploy_require"] = "proven"
    site.save()
    stopped = example(site, "canary.yml", max_latency="1m", service="app", code=1)
    ends = [(result["status"], result["tasks"][0]["result"]["rollout"]) for result in stopped.results]
    assert ends == [("failed", "undone"), ("failed", "rejected")]
    del site.hosts["b"]["deploy_require"]
    site.save()
    for changed in (True, False):
        outcome = example(site, "canary.yml", max_latency="1m", service="app")
        assert [result["changed"] for result in outcome.results] == [changed, changed]
    assert [board.path("/lab/verbs").read_text() for board in site.boards.values()] == ["restart\n"] * 2

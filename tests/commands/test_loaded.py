"""`Fleet.load`: a model that stays loaded."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from npufleet import BoardError, Fleet, UnreachableError, UsageError
from npufleet.results.encoding import to_data
from support import belt
from support.waiting import until


def loads(events):
    return sum(event.text.startswith("loading on") for event in events)


def blank_tensor():
    from npufleet.models import load_model

    (spec,) = load_model(belt.MODEL).layout["inputs"]
    return np.zeros(spec["shape"], np.float32)


def test_paths_images_and_arrays_get_one_answer_from_one_load(site):
    site.add("a")
    events = []
    with Image.open(belt.PHOTO) as photo, Fleet(on_event=events.append).load(belt.MODEL) as model:
        runs = [model.run(given) for given in (belt.PHOTO, photo, np.asarray(photo))]
        assert not Path("results").exists()
        assert model.run(__file__)["a"].status == "failed"
        saved = model.run([photo, photo], out="saved")["a"]
        with pytest.raises(UsageError, match="float32"):
            model.run(blank_tensor())
    belt.assert_found_parts(to_data(runs[0]["a"].inputs[0]))
    assert len({run["a"].inputs[0].detections for run in runs}) == 1
    assert [item.picture for item in saved.inputs] == ["a/image-0.jpg", "a/image-1.jpg"]
    assert (saved.npu.verdict, saved.timing.runs, loads(events)) == ("delegated", 2, 1)
    assert "Vx delegate" in Path("saved", saved.log).read_text()
    assert site.processes("a") == []
    with pytest.raises(UsageError, match="not loaded"):
        model.run(belt.PHOTO)


def test_invoke_gives_the_raw_tensors_whatever_else_the_fleet_does(site):
    site.add("a")
    site.add("b", python="/no/python")
    tensor = np.random.default_rng(0).random(blank_tensor().shape, np.float32)
    np.save("x.npy", tensor)
    events = []
    with Fleet(on_event=events.append) as fleet, fleet.load(belt.MODEL) as model:
        run = fleet.run(belt.MODEL, "x.npy", raw=True)
        fleet.run(belt.ONNX, belt.PHOTO)
        events.clear()
        for wrong, board, message in [
            (tensor, None, "one board"),
            (tensor, "c", "no board"),
            (tensor[0, 0], "a", "fit"),
        ]:
            with pytest.raises(UsageError, match=message):
                model.invoke(wrong, board=board)
        with pytest.raises(BoardError, match=r"^b: "):
            model.invoke(tensor, board="b")
        outputs = model.invoke(tensor, board="a")
    with np.load(run.folder / run["a"].inputs[0].raw) as saved:
        for ours, theirs in zip(outputs, saved.values(), strict=True):
            np.testing.assert_array_equal(ours, theirs)
            assert ours.dtype == np.float32
    assert loads(events) == 0


@pytest.mark.parametrize(("victim", "error"), [("worker", BoardError), ("agent", UnreachableError)])
def test_after_a_death_on_the_board_the_next_call_loads_again(site, victim, error):
    site.add("a")
    with Fleet().load(belt.MODEL) as model:
        before = model.invoke(blank_tensor())
        roles = {
            "worker" if b"\0worker\0" in Path(f"/proc/{pid}/cmdline").read_bytes() else "agent": pid
            for pid in site.processes("a")
        }
        os.kill(roles[victim], signal.SIGKILL)
        until(lambda: roles[victim] not in site.processes("a"))
        with pytest.raises(error, match=r"^a: .*(SIGKILL|connection was lost)"):
            model.invoke(blank_tensor())
        np.testing.assert_array_equal(model.invoke(blank_tensor())[0], before[0])
    assert site.processes("a") == []


def test_a_load_that_fails_raises_and_a_fall_back_to_the_cpu_warns(site):
    site.add("a").behave(take_nothing=True)
    with pytest.raises(BoardError, match="took no part"), Fleet().load(belt.MODEL, backend="npu"):
        pass
    assert site.processes("a") == []
    with pytest.warns(RuntimeWarning, match="not the NPU"), Fleet().load(belt.MODEL):
        pass

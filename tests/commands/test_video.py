"""`run` on videos and cameras."""

from pathlib import Path

import numpy as np
import pytest

from npufleet.inference.video.reading import DamagedVideoError, read_frames
from npufleet.report.writing import render
from npufleet.results.encoding import to_data
from npufleet.results.stored import read_run
from support import belt, clips, needs


def test_each_frame_has_its_own_answer_and_its_place_in_the_video(site):
    site.add("a")
    frames = clips.belt_frames(14, blank=[2, 8])
    clips.write("clip.mp4", frames)
    outcome = site.json("run", belt.MODEL, belt.PHOTO, "clip.mp4", "--every", "2", "--frames", "6")
    photo, *items = outcome.only["inputs"]
    assert "frame" not in photo
    assert [(item["frame"], item["time_s"]) for item in items] == [(n, n / 25) for n in range(0, 12, 2)]
    assert [item["frame"] for item in items if not item["detections"]] == [2, 8]
    belt.assert_found_parts(items[-1])
    assert outcome.only["videos"] == ["a/clip.mp4"]
    assert outcome.only["timing"]["fps"] > 0
    (stored,) = read_run(outcome.file(".")).run.results
    assert to_data(stored.inputs) == outcome.only["inputs"]
    assert outcome.file("report.html").read_text() == render([read_run(outcome.file("."))], "html")
    shown = clips.read(outcome.file("a/clip.mp4"))
    assert [time_s for time_s, _ in shown] == pytest.approx([item["time_s"] for item in items])
    drawn = [
        (np.abs(pixels.astype(int) - frames[item["frame"]]) > 60).mean() > 0.005
        for item, (_, pixels) in zip(items, shown, strict=True)
    ]
    assert drawn == [True, False, True, True, False, True]


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_phones_video_is_turned_upright(tmp_path, turns):
    (upright,) = clips.belt_frames(1)
    clips.write(tmp_path / "phone.mov", [np.rot90(upright, -turns)], rotation=90 * turns)
    (frame,) = read_frames(str(tmp_path / "phone.mov"))
    assert np.abs(np.asarray(frame.image, int) - upright).mean() < 5


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.avi", "mjpeg")])
def test_a_file_that_is_cut_short_is_told_from_a_whole_one(tmp_path, name, codec):
    frames = [pixels[::8, ::8][:56, :96] for pixels in clips.belt_frames(50)]
    path = clips.write(tmp_path / name, frames, codec, movflags="+faststart")
    assert len(list(read_frames(str(path)))) == 50
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(DamagedVideoError) as damage:
        list(read_frames(str(path)))
    assert 10 < damage.value.number < 30


def test_the_frames_before_damage_are_kept_and_later_inputs_run(site):
    site.add("a")
    path = clips.write(Path("cut.mp4"), clips.belt_frames(12), movflags="+faststart")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 5 // 6])
    outcome = site.json("run", belt.MODEL, path, belt.PHOTO, code=1)
    *kept, broken, photo = outcome.only["inputs"]
    assert [(item["frame"], item["status"]) for item in kept] == [(n, "ok") for n in range(8)]
    assert (broken["frame"], broken["status"], photo["status"]) == (8, "failed", "ok")
    assert "cut.mp4: is damaged or cut short at frame 8" in outcome.err
    assert len(clips.read(outcome.file("a/cut.mp4"))) == 8


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["text.mp4"], "text.mp4: is not a video"),
        (["empty.mp4"], "the file is empty"),
        ([belt.PHOTO, "--every", "2"], "for a video or a camera"),
        (["--camera", "/dev/video3"], "--frames"),
        ([belt.PHOTO, "--camera", "/dev/video3", "--frames", "1"], "takes the place of the inputs"),
        ([], "no input was given"),
    ],
)
def test_bad_usage_touches_no_board(site, words, message):
    site.add("a", deploy_dir=str(site.folder / "store"))
    Path("text.mp4").write_text("not a film\n" * 100)
    Path("empty.mp4").touch()
    assert message in site.json("run", belt.MODEL, *words, code=2).err
    assert not site.store("a").exists()


def test_a_camera_on_boards_with_and_without_pillow(site):
    site.add("a", deploy_env=clips.camera_env(site.folder / "a"))
    site.add(
        "b", None, python=needs.board_python("no-pillow"), deploy_env=clips.camera_env(site.folder / "b")
    )
    outcome = site.json("run", belt.MODEL, "--camera", "/dev/video3", "--frames", "5", "--every", "2")
    for result in outcome.results:
        assert [item["frame"] for item in result["inputs"]] == [0, 2, 4, 6, 8]
        times = [item["time_s"] for item in result["inputs"]]
        assert times[0] == 0 and times == sorted(set(times))
        belt.assert_found_parts(result["inputs"][-1])
        assert len(clips.read(outcome.file(*result["videos"]))) == 5
        assert not Path("/proc", Path(result["board"], "pid").read_text().strip()).exists()


def test_a_missing_camera_gives_gstreamers_reason(site):
    needs.program("gst-launch-1.0", "gstreamer1.0-tools")
    site.add("a")
    device = site.folder / "video9"
    result = site.json("run", belt.MODEL, "--camera", device, "--frames", "9", code=1).only
    assert f"Cannot identify device '{device}'" in result["error"]["message"]
    assert "videos" not in result

"""A video run's page: its players, and the frames that stand for them."""

import base64
import io
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from npufleet.report.page import render
from npufleet.results.records import Detection, InputResult, ModelResult
from npufleet.results.stored import read_run
from support import clips
from support.sweeps import save

FRAMES, LOST = 21, 7


@pytest.fixture
def run(site):
    """Frame N is a grey of 10 N. On one frame, the board b finds nothing."""
    nut = (Detection(0, "nut", 0.9, (0, 0, 9, 9)),)

    def filmed(board, lost):
        inputs = (
            InputResult(input="in/clip.mp4", frame=n, time_s=n / clips.RATE, detections=nut * (n != lost))
            for n in range(FRAMES)
        )
        return ModelResult(board=board, inputs=tuple(inputs), videos=(f"{board}.mp4",))

    save("run", [filmed("a", None), filmed("b", LOST)], "run")
    for board in "ab":
        clips.write(f"run/{board}.mp4", [np.full((32, 32, 3), 10 * n, np.uint8) for n in range(FRAMES)])
    return "run"


def test_each_picture_is_the_frame_that_it_is_named_for_and_a_difference_goes_first(run):
    page = render([read_run(run)])
    numbers = [int(number) for number in re.findall(r"Frame (\d+), at", page)]
    pictures = [
        Image.open(io.BytesIO(base64.b64decode(data))) for data in re.findall('jpeg;base64,(.*?)"', page)
    ]
    assert (numbers[0], len(numbers), "6 of 21 frames" in page) == (LOST, 6, True)
    assert [round(np.mean(picture) / 10) for picture in pictures] == [n for n in numbers for _ in "ab"]
    assert base64.b64encode(Path("run/b.mp4").read_bytes()).decode() in page


def test_a_video_that_the_page_does_not_hold_is_named(run, monkeypatch):
    monkeypatch.setattr("npufleet.report.attachments._MOST_VIDEO_BYTES", 100)
    Path("run/b.mp4").unlink()
    page = render([read_run(run)])
    assert "<video" not in page and page.count("<img") == 6
    assert re.search(r"(?s)a\.mp4, in the run.*no room for it.*b\.mp4, in the run.*It is missing", page)


def test_a_damaged_video_costs_only_its_frames(run):
    Path("run/b.mp4").write_bytes(b"no video")
    page = render([read_run(run)])
    assert (page.count("<img"), page.count("or cannot be read")) == (6, 6)

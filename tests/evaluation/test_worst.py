"""The photos that `eval` keeps as its worst."""

from PIL import Image

from npufleet.datasets.classes import Pairing
from npufleet.datasets.records import Dataset, Photo, Truth
from npufleet.operations.evaluate.scores import ClassScores, ObjectScores
from npufleet.operations.evaluate.worst import Mistakes, WorstPhotos
from npufleet.results.records import ClassScore, Detection, InputResult

PAIRING = Pairing(["nut", "bolt"], {0: 0, 1: 1})


def test_only_sure_detections_count_and_crowds_do_not():
    truths = [Truth(0, (0, 0, 10, 10)), Truth(0, (20, 0, 10, 10)), Truth(1, (50, 50, 40, 40), crowd=True)]
    photo = Photo("a.png", b"".join(truth.packed() for truth in truths))
    found = (
        Detection(0, "nut", 0.9, (0, 0, 10, 10)),
        Detection(0, "nut", 0.1, (20, 0, 30, 10)),
        Detection(1, "bolt", 0.8, (0, 20, 10, 30)),
        Detection(1, "bolt", 0.2, (20, 20, 30, 30)),
        Detection(1, "bolt", 0.8, (60, 60, 70, 70)),
    )
    scores = ObjectScores(PAIRING, Dataset(path="", classes=None, photos=(photo,)), {"task": "detect"})
    mistakes = scores.add(photo, InputResult(input="a.png", width=100, height=100, detections=found))
    assert (mistakes.missed, mistakes.extra, len(mistakes.labels)) == (("nut",), ("bolt",), 2)


def test_the_surer_a_wrong_class_the_worse():
    def mistakes(*guesses):
        answer = InputResult(input="a.png", classes=tuple(ClassScore(*guess) for guess in guesses))
        return ClassScores(PAIRING).add(Photo("a.png", class_index=0), answer)

    sure, narrow = mistakes((1, "bolt", 0.9)), mistakes((1, "bolt", 0.5), (0, "nut", 0.4))
    assert (sure.missed, sure.extra) == (("nut",), ("bolt",)) and sure.weight > narrow.weight > 0
    assert mistakes((0, "nut", 0.6)) == Mistakes()


def test_a_dozen_are_kept_and_a_photo_that_is_gone_costs_only_its_picture(tmp_path):
    worst, saved = WorstPhotos(), {}
    for count in range(20):
        path = tmp_path / f"{count}.png"
        Image.new("RGB", (8, 8)).save(path)
        worst.add(
            InputResult(input=str(path)),
            Mistakes(("nut",) * count, (), count, [("nut", (4, 1, -2, 1e30), 0)]),
        )
    (tmp_path / "18.png").unlink()
    kept = worst.drawn(lambda name, data: saved.setdefault(name, data) and name, "vx")
    assert (worst.count, [len(photo.missed) for photo in kept]) == (19, list(range(19, 7, -1)))
    assert (kept[1].picture, len(saved)) == (None, 22)
    assert saved[kept[0].picture] != saved[kept[0].truth_picture]

"""How often the comparison with a source fails a harmed conversion, and how often an honest one.

    python benchmarks/conversion_verdicts.py [NAME...]

Each model of convert.py is converted on every third photo, and compared with its source on the other 32, in
groups of 4 and of 16. It is harmed by the wrong order of colours, and YOLOX also by unbalanced channels.
"""

import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from unittest import mock

from convert import MODELS, belt_scenes, computer
from rig import needs

from npufleet.conversion import quantization
from npufleet.inference.conversion_check import compare_with_source, doubts_about
from npufleet.inference.inputs import find_inputs
from npufleet.models import load_model

GROUPS = (4, 16)


def conversions(name, photos, folder):
    def converted(stem):
        path = folder / f"{stem}.tflite"
        run = computer(sys.executable, folder).convert(
            MODELS[name], path, calibrate=photos, targets="imx93", out=folder / stem
        )
        return load_model(run.results[0].path)

    honest = converted("honest")
    yield "honest", honest
    yield "colours reversed", honest.reloaded({"bgr": not honest.layout["image"]["bgr"]})
    if name == "yolox":
        with mock.patch.object(quantization, "find_chains", return_value=[]):
            yield "unbalanced", converted("unbalanced")


def verdicts(source, model, photos, size):
    for start in range(0, len(photos), size):
        inputs, _ = find_inputs([str(photo) for photo in photos[start : start + size]])
        conversion = compare_with_source(source, model, inputs)
        yield "match with a warning" if doubts_about(conversion) else conversion.verdict


def main():
    totals = defaultdict(Counter)
    for name in sys.argv[1:] or MODELS:
        with tempfile.TemporaryDirectory() as work:
            folder = Path(work)
            photos = belt_scenes(folder)[0] if name == "parts" else sorted(needs.kit("coco/images").iterdir())
            others = [photo for photo in photos if photo not in photos[::3]]
            for kind, model in conversions(name, photos[::3], folder):
                for size in GROUPS:
                    found = Counter(verdicts(load_model(MODELS[name]), model, others, size))
                    totals[kind, size] += found
                    print(f"{name}, {kind}, {size} photos: {dict(found)}", flush=True)
    for (kind, size), found in totals.items():
        print(f"{kind}, {size} photos: {dict(found)}")


if __name__ == "__main__":
    main()

"""The same answers on a board's old Python, numpy and Pillow, and from inside a zip."""

import json
import subprocess
import zipfile

import numpy as np
import pytest
from PIL import Image

from npufleet.models import load_model
from npufleet_agent.vision import Processor
from support import modelmaker as make
from support import needs
from support.modelmaker import T

SCRIPT = """
import json, sys, warnings
warnings.simplefilter("error")
sys.path.insert(0, "agent.zip")
import numpy as np
from npufleet_agent.vision import Processor
assert "PIL" not in sys.modules
answers = []
for number, (layout, name) in enumerate(json.loads(sys.argv[1])):
    processor = Processor(layout, ["nut", "bolt"])
    with open(name, "rb") as file:
        prepared = processor.prepare(processor.read(file.read(), name))
    with np.load("outputs%d.npz" % number) as stored:
        outputs = [stored[key] for key in stored.files]
    decoded = processor.decode(prepared, outputs)
    picture = processor.draw(prepared, decoded, outputs) or b""
    sums = [int(tensor.sum()) for tensor in prepared.tensors + processor.generated(3)]
    answers.append([decoded, sums, picture[:2].hex()])
print(json.dumps(answers))
"""

FAMILIES = (
    ("yolo", [(1, 38, 84), (1, 16, 16, 32)]),
    ("yolo", [(1, 56, 84)]),
    ("yolov5", [(1, 252, 7)]),
    ("movenet", [(1, 1, 17, 3)]),
    ("classifier", [(1, 1000)]),
    ("classifier", [(1, 3)]),
    ("yolo-obb", [(1, 7, 84)]),
    ("yolox", [(1, 84, 7)]),
    ("blazeface", [(1, 224, 16), (1, 224, 1)]),
    ("heatmap", [(1, 32, 32, 1)]),
    ("image", [(1, 64, 64, 3)]),
)


@pytest.mark.parametrize(
    ("environment", "name"), [("oldest", "p.png"), ("oldest", "deep.png"), ("no-pillow", "p.npy")]
)
def test_a_board_answers_as_the_laptop_does(tmp_path, environment, name):
    random = np.random.default_rng(0)
    Image.fromarray(random.integers(0, 256, (70, 90, 4), np.uint8)).save(tmp_path / "p.png")
    Image.fromarray(random.integers(0, 65536, (70, 90), np.uint16)).save(tmp_path / "deep.png")
    np.save(tmp_path / "p.npy", random.random((64, 64, 3)))
    with zipfile.ZipFile(tmp_path / "agent.zip", "w") as archive:
        for path in (needs.PROJECT / "agent").rglob("*.py"):
            archive.write(path, path.relative_to(needs.PROJECT / "agent"))
    cases, expected = [], []
    for number, (family, shapes) in enumerate(FAMILIES):
        specs = [T(f"o{index}", shape, "int8", 1 / 256, -100) for index, shape in enumerate(shapes)]
        path = make.tflite(tmp_path / "m.tflite", [T("in", (1, 64, 64, 3), "int8", 1 / 255, -128)], specs)
        layout = load_model(path, overrides={"family": family}).layout
        outputs = [random.integers(-128, 128, shape, np.int8) for shape in shapes]
        np.savez(tmp_path / f"outputs{number}.npz", *outputs)
        processor = Processor(layout, ["nut", "bolt"])
        prepared = processor.prepare(processor.read((tmp_path / name).read_bytes(), name))
        decoded = processor.decode(prepared, outputs)
        picture = processor.draw(prepared, decoded, outputs) or b""
        sums = [int(tensor.sum()) for tensor in prepared.tensors + processor.generated(3)]
        cases.append([layout, name])
        expected.append([decoded, sums, picture[:2].hex()])
    command = [needs.board_python(environment), "-c", SCRIPT, json.dumps(cases)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == expected

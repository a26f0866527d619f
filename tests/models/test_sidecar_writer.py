"""Writing the YAML file beside a model keeps what its owner wrote."""

import pytest

from npufleet.errors import ModelError
from npufleet.models.description.sidecar_writer import write_sidecar

NEW = {"mean": 0, "std": [1, 2.5, 3]}
LINES = "mean: 0\nstd: [1, 2.5, 3]\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", LINES),
        ("# Ours", "# Ours\n" + LINES),
        ("---\n", "---\n" + LINES),
        ("labels: [écrou]  # sic", "labels: [écrou]  # sic\n" + LINES),
        ("mean: 9  # why\nbgr: yes\n", "mean: 0  # why\nbgr: yes\nstd: [1, 2.5, 3]\n"),
        ("mean:\nstd:\n  - 7\n  - 8\n\n# Next\nbgr: no\n", LINES + "\n# Next\nbgr: no\n"),
        ("  bgr: no\n...\n", "  bgr: no\n  mean: 0\n  std: [1, 2.5, 3]\n...\n"),
        ('{"mean": 4, "bgr": true}', '{mean: 0, "bgr": true, std: [1, 2.5, 3]}'),
        ("\ufeffbgr: no\r\n", "bgr: no\r\n" + LINES.replace("\n", "\r\n")),
    ],
)
def test_only_the_keys_change(tmp_path, before, after):
    (tmp_path / "m.yml").write_bytes(before.encode())
    assert write_sidecar(tmp_path / "m.tflite", NEW).read_bytes().decode() == after
    assert [path.name for path in tmp_path.iterdir()] == ["m.yml"]


def test_a_namesakes_settings_are_left_alone(tmp_path):
    assert write_sidecar(tmp_path / "m.onnx", {"labels": ["a, b", "no"]}) == tmp_path / "m.yaml"
    (tmp_path / "m.onnx").touch()
    assert write_sidecar(tmp_path / "m.tflite", NEW) == tmp_path / "m.tflite.yaml"
    assert (tmp_path / "m.yaml").read_text() == "labels: ['a, b', 'no']\n"
    assert (tmp_path / "m.tflite.yaml").read_text() == "labels: ['a, b', 'no']\n" + LINES


@pytest.mark.parametrize("text", ["mean: &half 127.5\nconf: *half\n", "- a\n", "a: [\n"])
def test_a_file_that_an_edit_would_harm_is_not_touched(tmp_path, text):
    (tmp_path / "m.yaml").write_text(text)
    with pytest.raises(ModelError, match="cannot be edited") as caught:
        write_sidecar(tmp_path / "m.tflite", NEW)
    assert "mean: 0" in caught.value.hint and (tmp_path / "m.yaml").read_text() == text

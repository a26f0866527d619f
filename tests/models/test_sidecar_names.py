import pytest

from npufleet.models.description.sidecar import read_sidecar


@pytest.mark.parametrize("name", ["model.YAML", "model.Yml", "MODEL.YML", "model.tflite.YAML"])
def test_the_yaml_file_is_found_in_any_case(tmp_path, name):
    (tmp_path / name).write_text("labels: [nut]")
    sidecar = read_sidecar(tmp_path / "model.tflite")
    assert (sidecar.path.name, sidecar.findings) == (name, ())


@pytest.mark.parametrize(
    ("used", "ignored"),
    [("model.yaml", "model.YAML"), ("model.yaml", "model.yml"), ("model.tflite.yml", "model.yaml")],
)
def test_a_second_candidate_is_named(tmp_path, used, ignored):
    (tmp_path / used).write_text("")
    (tmp_path / ignored).write_text("labels: [nut]")
    sidecar = read_sidecar(tmp_path / "model.tflite")
    assert not sidecar.labels
    assert [finding.message for finding in sidecar.findings] == [
        f"{tmp_path / used} is read, and {ignored} is not"
    ]


def test_the_file_of_a_model_named_in_another_case_is_not_taken(tmp_path):
    for name in ("model.tflite", "Model.tflite", "Model.yaml"):
        (tmp_path / name).write_text("labels: [nut]")
    assert read_sidecar(tmp_path / "model.tflite").path is None

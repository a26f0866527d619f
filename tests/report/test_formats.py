import csv
import io
import json
import shutil
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from npufleet import samples
from npufleet.results.encoding import to_data
from npufleet.results.findings import Finding
from npufleet.results.records import InputResult
from npufleet.results.stored import read_run
from support.sweeps import cell, failed, save

SAMPLE = Path(__file__).parent / "format1.json"
FORMATS = ["html", "csv", "markdown", "junit"]


def rendered(site, form, *runs):
    outcome = site.deploy("report", *runs, "--format", form, "--out", "-")
    assert outcome.code == 0, outcome.err
    return outcome.out


def holds(ours, theirs):
    if isinstance(theirs, dict):
        return all(name in ours and holds(ours[name], value) for name, value in theirs.items())
    if isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(holds, ours, theirs))
    return ours == theirs


def test_the_stored_sample_of_format_1_is_read_whole(site):
    assert holds(to_data(read_run(SAMPLE).run.results), json.loads(SAMPLE.read_text())["results"])
    assert [pair["outcome"] for pair in site.json("compare", SAMPLE, SAMPLE).results].count("same") == 3


@pytest.mark.parametrize("form", FORMATS)
def test_every_format_marks_simulated_boards_and_ignores_unknown_fields(site, form):
    document = json.loads(SAMPLE.read_text())
    document["later"] = document["results"][0]["timing"]["later"] = {"x": [1]}
    Path("later.json").write_text(json.dumps(document))
    text = rendered(site, form, "later.json")
    assert "Genio 700 has no" in text
    assert {"csv": "imx8mp-01,true", "html": "Simulated boards"}.get(form, "imx8mp-01 (simulated)") in text


@pytest.mark.parametrize("form", FORMATS)
def test_any_commands_own_fields_are_shown(site, form):
    own = {"board": "a", "metrics": {"map50": 0.625}, "profile": "its own", "gates": [{"name": "speedy"}]}
    Path("run.json").write_text(
        json.dumps({"format": 1, "command": "later", "results": [own, {"board": None}]})
    )
    Path("empty.json").write_text('{"format": 1, "results": []}')
    text = rendered(site, form, "run.json", "empty.json")
    assert all(words in text for words in ["0.625", "its own", *["speedy"] * (form in ("html", "markdown"))])


def test_csv_has_the_figures_and_no_formula(site):
    names = ["=1+1", "+x", "-x", "@x", "\t=x", " =x"]
    save("run", [failed(cell(board=name, model=name), message=name) for name in names])
    save("other", [cell([1.0, 2.0, 6.0], board='a,"b"\nc')])
    *hostile, plain = csv.DictReader(io.StringIO(rendered(site, "csv", "run", "other")))
    assert [(row["board"], row["model"], row["error"]) for row in hostile] == [
        ("'" + name,) * 3 for name in names
    ]
    assert (plain["board"], plain["p50_ms"], plain["mean_ms"], plain["load_ms"]) == (
        'a,"b"\nc',
        "2.0",
        "3.0",
        "",
    )


def test_markdown_keeps_names_as_text(site):
    name = "<b>x</b>|*y* [z](http://example.invalid) `c` _u_ &amp; ~~s~~ \\"
    finding = Finding("x", "warning", f"{name}\n# heading", name)
    save("run", [replace(cell(board=name, model=name), findings=(finding,))])
    page = MarkdownIt("js-default", {"html": True}).render(rendered(site, "markdown", "run"))
    tree = ElementTree.fromstring(f"<div>{page}</div>")
    assert not {"b", "a", "code", "s", "h1"} & {element.tag for element in tree.iter()}
    assert [heading.text for heading in tree.find("table").iter("th")] == ["Model", f"{name} (simulated)"]


def test_junit_counts_each_outcome_and_is_valid_xml(site):
    bad = [
        failed(cell(board=status), status, "<&\x00\x1b\ud800")
        for status in ("failed", "unreachable", "skipped")
    ]
    root = ElementTree.fromstring(rendered(site, "junit", save("run", [cell(), *bad])))
    assert [root.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["4", "1", "1", "1"]
    assert root.find(".//failure").get("message") == "<&\\x00\\x1b\\ud800"
    unfinished = ElementTree.fromstring(rendered(site, "junit", save("cut", [cell()], complete=False)))
    assert unfinished.get("errors") == "1"


def test_only_files_inside_the_run_are_read(site):
    shutil.copy(samples.PHOTO, "outside.jpg")
    Path("outside.log").write_text("a private line")
    names = [
        "inside.jpg",
        "../outside.jpg",
        str(site.folder / "outside.jpg"),
        "link.jpg",
        "result.json",
        "\0",
    ]
    inputs = tuple(InputResult(input=f"{number}.jpg", picture=name) for number, name in enumerate(names))
    save("run", [replace(cell(), inputs=inputs, log="../outside.log")])
    shutil.copy(samples.PHOTO, "run/inside.jpg")
    Path("run/link.jpg").symlink_to(site.folder / "outside.jpg")
    page = rendered(site, "html", "run")
    assert page.count("data:image/jpeg") == 1
    assert "a private line" not in page


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "is empty"),
        ('{"format": 1,\n "resu', "result.json:2: is not whole JSON"),
        ("[]", "not a result document"),
        ('{"format": 2, "results": []}', "format 2"),
        ('{"format": 1, "results": [3]}', "damaged"),
        ('{"format": 1, "results": [{"board": 3}]}', "result 1"),
        ('{"format": 1, "command": "bench", "results": [{"timing": {"samples_ms": [NaN]}}]}', "samples_ms"),
        pytest.param("[" * 100_000, "nested", id="deep"),
    ],
)
def test_a_damaged_document_gets_a_clear_error(site, text, complaint):
    Path("result.json").write_text(text)
    assert complaint in site.json("report", ".", code=2).err
    assert complaint in site.json("compare", ".", ".", code=2).err


@pytest.mark.parametrize("times", [[0.0, 0.0], [1e-9, 1e9], [5.0], [5.0, 5.0]])
def test_extreme_samples_are_drawn(site, times):
    assert "Distributions" in rendered(site, "html", save("run", [cell(times)]))


@pytest.mark.parametrize(
    ("words", "path"),
    [
        ([], "run/report.html"),
        (["--format", "junit"], "run/report.xml"),
        (["-o", "x/table.md"], "x/table.md"),
        (["--out", "x", "--format", "csv"], "x/report.csv"),
        (["--out", "v1.2"], "v1.2/report.html"),
        (["--out", "run"], "run/report.html"),
        ([SAMPLE], "report.html"),
    ],
)
def test_where_the_report_goes(site, words, path):
    assert site.json("report", save("run", [cell()]), *words).only["path"] == path
    assert (
        Path(path)
        .read_text()
        .startswith({"html": "<!doc", "xml": "<?xml", "md": "##", "csv": "run,"}[path.split(".")[-1]])
    )


def test_a_report_never_replaces_a_run(site):
    site.json("report", save("run", [cell()]), "-o", "run/result.json", code=2)
    site.json("report", "run", "-o", "run")
    site.json("report", save("other", [cell(board="b")]), "-o", "run", code=2)
    assert read_run("run").run["a"].status == "ok"


def test_a_folder_for_the_report_holds_the_document_too(site):
    save("run", [cell()])
    for form in ("csv", "junit"):
        outcome = site.json("report", "run", "--out", "kept", "--format", form)
        assert json.loads(Path("kept/result.json").read_text()) == outcome.document


def stored_as(command, *results):
    Path("run.json").write_text(json.dumps({"format": 1, "command": command, "results": results}))
    return "run.json"


def test_each_backend_of_an_eval_is_shown(site):
    own = {"metrics": {"map50": 0.5}, "cpu": {"metrics": {"map50": 0.625}}, "per_class": {"nut": 0.25}}
    results = [
        {**to_data(cell(ms, backend=name)), "cell": None, **own} for ms, name in ((3.0, "npu"), (40.0, "cpu"))
    ]
    shown = " ".join(rendered(site, "markdown", stored_as("eval", *results)).split())
    assert "| net (vx) | 3.00 (proven) |" in shown and "| net (cpu) | 40.0 (cpu) |" in shown
    assert "| CPU metrics mAP50 |" in shown and "| vx | nut | 0.25 |" in shown
    assert 'name="net (cpu)"' in rendered(site, "junit", "run.json")


def test_a_rollout_shows_its_check_and_a_play_its_words(site):
    rollout = {"board": "a", "rollout": "switched", "verify": {**to_data(cell()), "cell": None}}
    page = rendered(site, "html", stored_as("push", rollout))
    assert "Did the NPU run it?" in page and "verify.npu" not in page
    task = {"task": "t", "result": {"stdout": "said", "start": "unsaid"}}
    shown = rendered(site, "markdown", stored_as("play", {"board": "a", "tasks": [task]}))
    assert "| said" in shown and "unsaid" not in shown


def test_the_demo_writes_its_report(site):
    outcome = site.json("demo")
    (folder,) = {path.resolve() for path in Path("results").iterdir()}
    assert folder.name.endswith("-demo")
    assert outcome.file("report.html").read_text().count("data:image/jpeg") == 3

import subprocess
import sys

import pytest

from npufleet.text.templates import (
    TemplateError,
    UndefinedError,
    Variables,
    as_data,
    evaluate,
    render,
    render_file,
    usage,
)
from npufleet.text.yamlfile import parse_yaml

VARIABLES = parse_yaml(
    """
    count: 3
    bsp: 6.10
    twice: "{{ count * 2 }}"
    models: ["{{ twice }}.tflite", b.onnx]
    partly: {good: 1, bad: "{{ missing }}"}
    loop_a: "{{ loop_b }}"
    loop_b: "{{ loop_a }}"
    locked: !vault x
    raw: !unsafe "{{ count }}"
    """,
    "vars.yml",
)


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{{ twice }}", 6),
        ("{{ twice }} ", "6 "),
        ("{{ '7' }}", "7"),
        ("run{{ ' -v' if count > 5 }}", "run"),
        ("a{{ none }}b\n", "ab\n"),
        ({"k": ["{{ models[0] }}"]}, {"k": ["6.tflite"]}),
        ("{{ partly.good }}", 1),
        ("{{ partly.bad | default('x') }}", "x"),
        ("{{ missing.a['b'] | default(2) }}", 2),
        ("{{ count if true else locked }}", 3),
        ("<{{ raw }}>", "<{{ count }}>"),
        ("{% for m in models %}\n{{ m }},{% endfor %}", "6.tflite,b.onnx,"),
        ("{{ models | map('splitext') | map('last') }}", [".tflite", ".onnx"]),
        (r"{{ 'imx93' | regex_replace('imx(\d+)', '\1') }}", "93"),
        (r"{{ 'p50=7' | regex_search('=(\d)', '\1') }}", ["7"]),
        ("{{ ['yes', 'off', 1] | map('bool') }}", [True, False, True]),
        ("{{ [count] }}\n", [3]),
        ("{{ count > 1 }}\n", True),
        ("{{ count }}\n", "3\n"),
        ("{% if count %}{{ [count] }}{% endif %}", [3]),
        ("{% set n = count + 1 %}{{ n }}", 4),
        ("{% if count %}{{ count }}{{ count }}{% endif %}", "33"),
        ("n={% if count %}x{% endif %}\n", "n=x\n"),
        ("{{ 'x' }}\n\n", "x\n\n"),
        ("{{ 'y' | bool }}", False),
        ("{{ none | ternary(1, 2, 3) }}", 3),
        ("{{ {'a': 1} | dict2items(key_name='k') | items2dict(key_name='k') }}", {"a": 1}),
        ("{{ ['a'] | map('extract', {'a': {'n': 4}}, 'n') }}", [4]),
        ("{{ '1.2' is version('1.10', operator='lt') }}", True),
        ("{{ 'no' is truthy(convert_bool=true) }}", False),
        ("{{ 'a b' | ansible.builtin.quote }}", "'a b'"),
        ("{{ {'a': {'x': 1}} | combine({'a': {'y': 2}}, recursive=true) }}", {"a": {"x": 1, "y": 2}}),
        ("{{ {'a': bsp} | dict2items | items2dict | to_json | from_json }}", {"a": 6.1}),
        ("{{ models | to_yaml | from_yaml | difference(['b.onnx']) }}", ["6.tflite"]),
        ("{{ [1, [2, [3]]] | flatten(levels=1) }}", [1, 2, [3]]),
        ("{{ lookup('env', 'TEMPLATE_TEST') }}", "{{ count }}"),
        ("{{ lookup('env', 'TEMPLATE_UNSET') | default('x', true) }}", "x"),
    ],
)
def test_rendering(monkeypatch, template, expected):
    monkeypatch.setenv("TEMPLATE_TEST", "{{ count }}")
    result = render(template, VARIABLES)
    assert (result, type(result)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("bsp is version('6.9', '>')", True),
        ("'6.6.52' is version('6.12', 'ge')", False),
        ("missing is defined", False),
        ("'imx93' is match('mx')", False),
        ("'imx93' is search('MX', ignorecase=true)", True),
        ("{'failed': true} is succeeded", False),
    ],
)
def test_expressions(expression, expected):
    assert evaluate(expression, VARIABLES) is expected


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ partly }}", "'missing' is undefined"),
        ("x {{ [missing] }}", "'missing' is undefined"),
        ("{{ loop_a | default(1) }}", "loop_a -> loop_b -> loop_a"),
        ("{{ locked | default(1) }}", "vars.yml:9 is encrypted"),
        ("{{ locked.key }}", "vars.yml:9 is encrypted"),
        ("{{ count ", "invalid template"),
        ("{{ count | nosuch }}", "nosuch"),
        ("{{ 1 / 0 }}", "division by zero"),
        ("{{ lookup('pipe', 'true') }}", "not supported"),
        ("{{ ''.__class__ }}", "unsafe"),
        ("{{ lookup.__self__ }}", "unsafe"),
        ("{{ models.append(1) }}", "unsafe"),
    ],
)
def test_failures(template, message):
    with pytest.raises(TemplateError, match=message):
        render(template, VARIABLES)


def test_a_near_name_is_suggested():
    with pytest.raises(UndefinedError) as caught:
        render("{{ modles }}", VARIABLES)
    assert caught.value.hint == "Did you mean 'models'?"


def test_what_a_board_prints_is_never_evaluated():
    printed = as_data({"out": {"lines": ["{{ 1 + 1 }}"]}})
    variables = Variables({"first": "{{ out.lines[0] | trim }}", "again": "<{{ first }}>"}, printed)
    assert render("{{ again }}", variables) == "<{{ 1 + 1 }}>"


def test_a_later_layer_reaches_earlier_templates():
    assert Variables(Variables(VARIABLES), {"count": 5})["twice"] == 10


def test_plain_values_do_not_import_jinja():
    code = "import sys, npufleet.text.templates as t; t.render({'a': ['b']}, {})"
    code += "; print('jinja2' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.parametrize(
    ("template", "meant"),
    [("{{ a | map('basenam') }}", "basename"), ("{{ a | rejectattr('b', 'serch') }}", "search")],
)
def test_a_name_that_is_given_to_a_filter_is_checked_beforehand(template, meant):
    with pytest.raises(TemplateError, match="there is no") as caught:
        usage(template)
    assert meant in caught.value.hint


def test_a_file_is_text_and_keeps_the_newline_after_its_last_block():
    assert render_file("{% if count %}{{ [count] }}{% endif %}\n", VARIABLES) == "[3]\n"

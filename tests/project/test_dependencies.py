"""pyproject.toml declares the packages that the code imports, and no others."""

import ast
import re
import sys

from support.needs import PROJECT

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

# The packages whose names are not those of their modules.
PACKAGES = {
    "ethosu": "ethos-u-vela",
    "google": "protobuf",
    "markdown_it": "markdown-it-py",
    "PIL": "pillow",
    "yaml": "pyyaml",
}
# The lab copies `fields` and `flatbuffer` from models/tflite to lie beside its stand-in programs.
OWN = {
    "npufleet",
    "npufleet_agent",
    # The collection runs in Ansible's own Python.
    "ansible",
    "ansible_collections",
    "fields",
    "flatbuffer",
    *(path.name for path in PROJECT.glob("tests/*/")),
}


def imported(*folders):
    """The packages that the folders import, inside functions and for type checks too."""
    paths = [path for folder in folders for path in (PROJECT / folder).rglob("*.py")]
    modules = set()
    for path in paths:
        # Scripts import the files beside them by bare names.
        beside = (
            set() if (path.parent / "__init__.py").exists() else {one.stem for one in path.parent.iterdir()}
        )
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules |= {alias.name.partition(".")[0] for alias in node.names} - beside
            elif isinstance(node, ast.ImportFrom):
                modules |= {node.module.partition(".")[0]} - beside
    modules -= {*sys.stdlib_module_names, "tomllib", *OWN}
    return {PACKAGES.get(module, module.replace("_", "-")) for module in modules}


def declared(*extras):
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    lines = project["dependencies"] + [
        line for extra in extras for line in project["optional-dependencies"][extra]
    ]
    return {re.match(r"[\w-]+", line)[0].lower() for line in lines}


def test_the_dependencies_are_what_the_product_imports():
    # The scripts in conversion/ run in the converters' own environments.
    assert imported("orchestrator", "agent") - {"litert-quantizer", "onnx2tf", "onnxsim"} == declared()


def test_the_extras_have_what_tests_and_benchmarks_import():
    assert imported("tests", "benchmarks") - declared("dev", "tflite-runtime") == set()

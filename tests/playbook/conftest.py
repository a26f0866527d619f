import textwrap

import pytest


@pytest.fixture
def play(site):
    """Write a playbook and run it with --json. Text that is not a whole playbook is a play's tasks."""

    def run(text, *words, code=0, hosts="all", **keywords):
        text = textwrap.dedent(text).lstrip("\n")
        if not text.startswith("- hosts"):
            head = "".join(f"  {name}: {value}\n" for name, value in keywords.items())
            text = f"- hosts: {hosts}\n  gather_facts: false\n{head}  tasks:\n{textwrap.indent(text, '  ')}"
        (site.folder / "site.yml").write_text(text)
        return site.json("play", "site.yml", *words, code=code)

    return run


@pytest.fixture
def boards(site):
    """Add simulated boards. Each has its number in `n`, and a folder of its own in `work`."""

    def add(*names, **variables):
        for number, name in enumerate(names, 1):
            (site.folder / name).mkdir()
            site.add(name, "imx8mm", n=number, work=str(site.folder / name), **variables)
        return [site.folder / name for name in names]

    return add

"""The facts, variables and modules that Ansible has and deploy lacks, so that none is missed silently."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from pathlib import Path

import yaml

USE_ANSIBLE = (
    "For all of Ansible, run ansible-playbook with the collection npufleet.deploy (docs/ansible.md)."
)

# `ansible_facts.name`, `ansible_facts['name']` or `ansible_facts.get('name')`; or else any one word.
_MENTION = re.compile(r"""\bansible_facts\s*(?:\.get\(\s*['"]|\[\s*['"]|\.)(\w+)|(\w+)""")


@functools.cache
def _names() -> dict[str, list[str]]:
    table = yaml.safe_load(Path(__file__).with_suffix(".yml").read_bytes())
    return {kind: words.split() for kind, words in table.items()}


def is_missing_module(key: str) -> bool:
    """A name with a collection's prefix counts too."""
    return key.rpartition(".")[2] in _names()["modules"] or bool(
        re.fullmatch(r"(?!ansible\.builtin\.|npufleet\.)\w+\.\w+\.\w+", key)
    )


def is_missing_variable(name: str) -> bool:
    fact = name.removeprefix("ansible_")
    is_fact = fact in _names()["facts"] or bool(re.fullmatch(_names()["fact_patterns"][0], fact))
    return name in _names()["variables"] or (is_fact and fact != name)


def missing_in(template: str) -> Iterator[str]:
    """Yield each missing fact or variable that a template names, as a variable's name."""
    for code in re.findall(r"\{[{%](.*?)[}%]\}", template, re.DOTALL):
        for fact, word in _MENTION.findall(code):
            if is_missing_variable(name := f"ansible_{fact}" if fact else word):
                yield name

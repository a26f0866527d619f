"""A loop's work grows with its items, and what it remembers between them is never stale."""

import cProfile
import pstats

import pytest

from npufleet import Fleet
from npufleet.playbook.task_run import TaskRun


def play(site, variables, task):
    (site.folder / "site.yml").write_text(
        f"- hosts: localhost\n  gather_facts: false\n  vars: {variables}\n  tasks:\n  - {task}\n"
    )
    run = Fleet().play("site.yml")
    assert run.ok
    return run.results[0].tasks[0].result["results"]


@pytest.mark.parametrize("written", [True, False], ids=["a written list", "a template's list"])
def test_ten_times_the_items_make_ten_times_the_calls(site, monkeypatch, written):
    site.add("a", None)
    task = "{debug: {msg: '{{ names[item] }}'}, loop: '{{ names }}', when: item in names}"
    calls = TaskRun.calls

    def count(items):
        profile = cProfile.Profile()

        def counted(task_run):
            with profile:
                yield from calls(task_run)

        monkeypatch.setattr(TaskRun, "calls", counted)
        names = list(range(items)) if written else f"{{{{ range({items}) | list }}}}"
        assert len(play(site, {"names": names}, task)) == items
        return pstats.Stats(profile).total_calls

    count(1)
    assert count(300) < 11 * count(30)


def test_variables_that_follow_the_item_are_worked_out_anew(site):
    site.add("a", None)
    variables = {
        "outer": "{{ inner }}!",
        "inner": "{{ item }}{{ last.msg | default('') }}",
        "chance": "{{ dice }}",
        "dice": "{{ range(100000) | list | random }}",
    }
    task = "{debug: {msg: '{{ outer }}'}, loop: [a, b, c], register: last}"
    assert [item["msg"] for item in play(site, variables, task)] == ["a!", "ba!!", "cba!!!"]
    task = "{debug: {msg: '{{ chance }}'}, loop: [a, b, c]}"
    assert len({item["msg"] for item in play(site, variables, task)}) > 1

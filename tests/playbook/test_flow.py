"""The order in which tasks run, and on which boards."""

import signal

import pytest

from npufleet import Fleet
from support.recaps import counts, said
from support.servers import free_port
from support.waiting import until


def test_a_failed_board_drops_out_and_the_rest_go_on(play, boards):
    boards("a", "b")
    outcome = play("- {fail: msg=broken, name: Check, when: n == 1}\n- debug: msg=on", code=1)
    assert (outcome["a"]["status"], outcome["a"]["error"]["message"]) == ("failed", "Check: broken")
    assert (counts(outcome["a"]), counts(outcome["b"])) == ({"failed": 1}, {"ok": 1, "skipped": 1})
    assert "PLAY RECAP" in outcome.err


def test_an_unreachable_board_is_not_rescued_and_beats_a_failure(play, boards, site):
    boards("a")
    site.hosts["gone"] = {
        "ansible_host": "127.0.0.1",
        "ansible_port": free_port(),
        "ansible_ssh_args": "-F none",
    }
    site.save()
    outcome = play("- block: [ping: ]\n  rescue: [debug: ]\n- fail:", code=4)
    assert (counts(outcome["gone"]), counts(outcome["a"])) == ({"unreachable": 1}, {"ok": 1, "failed": 1})
    assert counts(play("- {ping: , ignore_unreachable: true}", hosts="gone").only) == {"ok": 1, "ignored": 1}


def test_rescue_and_always(play, boards):
    boards("a", "b", "c")
    outcome = play(
        """
        - block:
            - block: [{name: Try, fail: msg=boom, when: n > 1}, debug: msg=fine]
              always: [debug: msg=inner]
          rescue:
            - debug: msg="{{ ansible_failed_task.name }} {{ ansible_failed_result.msg }}"
            - {fail: , when: n == 3}
          always: [debug: msg=outer]
        - debug: msg=end
        """,
        code=1,
    )
    assert said(outcome["a"]) == ["fine", "inner", "outer", "end"]
    assert said(outcome["b"]) == ["inner", "Try boom", "outer", "end"]
    assert said(outcome["c"]) == ["inner", "Try boom", "outer"]
    assert counts(outcome["c"]) == {"ok": 3, "rescued": 1, "failed": 1}


def test_handlers_run_once_in_their_own_order_and_only_after_a_change(play, boards):
    boards("a", "b")
    outcome = play(
        """
        - hosts: all
          gather_facts: false
          tasks:
            - {debug: msg=one, changed_when: n == 1, notify: [second, topic]}
            - {debug: msg=two, changed_when: n == 1, notify: second}
            - meta: flush_handlers
            - {debug: msg=three, changed_when: true, notify: "{{ 'third' }}"}
          post_tasks: [debug: msg=post]
          handlers:
            - {name: first, debug: msg=first, listen: topic}
            - {name: second, debug: msg=second}
            - {name: third, debug: msg=third}
        """
    )
    assert said(outcome["a"]) == ["one", "two", "first", "second", "three", "third", "post"]
    assert said(outcome["b"]) == ["one", "two", "three", "third", "post"]


@pytest.mark.parametrize(("forced", "heard"), [(False, ["x"]), (True, ["x", "handled"])])
def test_handlers_of_a_failed_board(play, boards, forced, heard):
    boards("a")
    handlers = "[{name: h, debug: msg=handled}]"
    tasks = "- {debug: msg=x, changed_when: true, notify: h}\n- fail:"
    assert said(play(tasks, handlers=handlers, force_handlers=forced, code=1).only) == heard


def test_serial_repeats_its_last_size(play, boards):
    boards(*"abcde")
    outcome = play("- debug: msg={{ ansible_play_batch | join }}", serial='[1, "50%"]')
    assert [said(result)[0] for result in outcome.results] == ["a", "bc", "bc", "de", "de"]


@pytest.mark.parametrize(
    ("keywords", "statuses"),
    [
        ({"serial": 1}, "ok failed skipped skipped"),
        ({"serial": 2}, "ok failed ok ok"),
        ({"max_fail_percentage": 25}, "ok failed ok ok"),
        ({"max_fail_percentage": 24}, "skipped failed skipped skipped"),
        ({"max_fail_percentage": 49, "serial": 2}, "skipped failed skipped skipped"),
        ({"any_errors_fatal": True}, "skipped failed skipped skipped"),
    ],
)
def test_what_stops_a_playbook(play, boards, keywords, statuses):
    boards(*"abcd")
    outcome = play("- {fail: , when: n == 2}\n- debug: msg=on", code=1, **keywords)
    assert [result["status"] for result in outcome.results] == statuses.split()
    assert [bool(said(result)) for result in outcome.results] == [
        status == "ok" for status in statuses.split()
    ]


def test_a_stop_still_runs_always_and_spares_later_plays(play, boards):
    boards("a", "b")
    outcome = play(
        """
        - hosts: all
          gather_facts: false
          max_fail_percentage: 0
          tasks:
            - block: [{fail: , when: n == 1}, debug: msg=never]
              always: [debug: msg=tidy]
        - {hosts: all, gather_facts: false, tasks: [debug: msg=never]}
        """,
        code=1,
    )
    assert [said(result) for result in outcome.results] == [["tidy"], ["tidy"]]
    assert "max_fail_percentage" in outcome["b"]["error"]["message"]


@pytest.mark.parametrize(
    ("words", "heard"),
    [
        ("", "bare a b always"),
        ("--tags a", "a always"),
        ("--tags a,hidden", "a always never"),
        ("--tags tagged", "a b always"),
        ("--tags untagged", "bare always"),
        ("--skip-tags b", "bare a always"),
        ("--tags a --skip-tags always", "a"),
        ("--skip-tags all", "always"),
    ],
)
def test_tags(play, boards, words, heard):
    boards("x")
    tasks = """
        - debug: msg=bare
        - {debug: msg=a, tags: a}
        - {block: [debug: msg=b], tags: [b]}
        - {debug: msg=always, tags: always}
        - {debug: msg=never, tags: [never, hidden]}
        """
    assert said(play(tasks, *words.split()).only) == heard.split()


def test_limit_narrows_each_play(play, boards):
    boards("a", "b", "c")
    outcome = play("- debug:", "--limit", "!a", "-b", "a,b", hosts="all")
    assert [result["board"] for result in outcome.results] == ["b"]
    assert "leaves no board" in play("- debug:", "-l", "c", hosts="a", code=2).err


def test_imports_hand_down_their_keywords(play, boards, site):
    boards("a", "b")
    (site.folder / "parts").mkdir()
    (site.folder / "parts/outer.yml").write_text("- ansible.builtin.import_tasks: inner.yml")
    (site.folder / "parts/inner.yml").write_text("- debug: msg={{ word }}")
    (site.folder / "parts/play.yml").write_text("- {hosts: a, gather_facts: no, tasks: [debug: msg=second]}")
    outcome = play(
        """
        - hosts: all
          gather_facts: false
          tasks: [{import_tasks: parts/outer.yml, vars: {word: hello}, when: n == 2}]
        - import_playbook: parts/play.yml
        """
    )
    assert (said(outcome["a"]), said(outcome["b"])) == (["second"], ["hello"])
    assert outcome["b"]["tasks"][0]["where"].endswith("inner.yml:1")


def test_run_once_shares_its_result_and_end_host_ends_one(play, boards):
    boards("a", "b")
    outcome = play(
        """
        - {command: "echo {{ inventory_hostname }}", run_once: true, delegate_to: b, register: once}
        - {meta: end_host, when: n == 1}
        - debug: msg={{ once.stdout }}{{ hostvars.a.once.rc }}
        """
    )
    assert (said(outcome["a"]), said(outcome["b"])) == ([], ["a0"])


def test_a_playbook_for_localhost_needs_no_inventory(play, site):
    outcome = play("- {command: pwd, register: got}\n- debug: msg={{ got.stdout }}", hosts="localhost")
    assert said(outcome.only) == [str(site.folder)]


def test_ctrl_c_keeps_the_results_and_kills_the_command(site, boards):
    (work,) = boards("a")
    tasks = "[debug: , shell: 'touch {{ work }}/began; exec sleep 60']"
    (site.folder / "site.yml").write_text(f"- {{hosts: a, gather_facts: no, tasks: {tasks}}}")
    process = site.spawn("play", "site.yml")
    until((work / "began").exists)
    process.send_signal(signal.SIGINT)
    out, _ = process.communicate(timeout=20)
    assert process.returncode == 130
    assert "ok=1" in out
    until(lambda: not site.processes("a"))


def test_a_playbook_runs_with_no_listener(site, boards, capsys):
    (work,) = boards("a")
    (site.folder / "site.yml").write_text(
        "- hosts: all\n  gather_facts: false\n  tasks:\n"
        "  - debug: msg=hello\n  - command: touch {{ work }}/made\n  - rollback: name=absent\n"
    )
    run = Fleet().play(site.folder / "site.yml")
    assert [task.status for task in run.results[0].tasks] == ["ok", "ok", "failed"]
    assert (work / "made").exists()
    assert capsys.readouterr() == ("", "")

"""Variables, loops, conditions and secrets."""

import json

import pytest

from npufleet.text import templates
from support.recaps import counts, said


def test_precedence(play, site):
    names = "abcdefg"
    site.add("x", "imx8mm", **dict.fromkeys(names[1:], "inventory"))
    (site.folder / "group_vars").mkdir()
    (site.folder / "group_vars/all.yml").write_text("a: group")
    (site.folder / "more.yml").write_text(json.dumps(dict.fromkeys("defg", "file")))
    outcome = play(
        """
        - hosts: all
          gather_facts: false
          vars: {c: play, d: play, e: play, f: play, g: play}
          vars_files: [[absent.yml, more.yml]]
          tasks:
            - set_fact: f=fact g=fact
            - debug: msg={{ [a, b, c, d, e, f, g] | join(' ') }}
              vars: {e: task, f: task, g: task}
        """,
        "-e",
        "g=extra",
    )
    assert said(outcome.only) == ["group inventory play file task fact extra"]


def test_the_spellings_of_extra_variables(play, boards, site):
    boards("x")
    (site.folder / "extra.yml").write_text("c: [1]")
    words = ["-e", "a=1 b='two words'", "-e", "@extra.yml", "-e", '{"d": true}']
    assert said(play("- debug: {msg: '{{ [a, b, c, d] }}'}", *words).only) == [["1", "two words", [1], True]]
    assert "name=value" in play("- debug:", "-e", "a=two words", code=2).err


def test_facts(play, site):
    site.add("x", "imx8mp")
    message = (
        "{{ ansible_facts.soc }} {{ ansible_facts['simulated'] }} {{ ansible_env.HOME == ansible_user_dir }}"
    )
    outcome = play(f'- hosts: all\n  tasks:\n    - debug: msg="{message}"')
    assert said(outcome.only) == ["imx8mp True True"]
    assert counts(outcome.only) == {"ok": 2}


def test_a_loop_goes_on_after_a_failure_and_registers_each_item(play, boards):
    boards("x")
    outcome = play(
        """
        - shell: exit {{ code }}
          loop: [0, 3, 0, 9]
          loop_control: {loop_var: code, index_var: index}
          when: index < 3
          register: got
          ignore_errors: true
        - debug:
            msg: "{{ got.results | map(attribute='rc', default='-') + [got is failed, got.results[3].code] }}"
        - set_fact: {total: "{{ total | default(0) + item }}"}
          with_items: [[1, 2], 3]
        - {debug: , loop: "{{ absent }}", when: absent is defined}
        - {debug: , loop: []}
        - debug: msg={{ total }}
        """
    )
    assert said(outcome.only) == [[0, 3, 0, "-", True, 9], 6]
    assert counts(outcome.only) == {"ok": 4, "changed": 1, "ignored": 1, "skipped": 2}


def test_the_work_of_a_loop_grows_with_its_items_and_no_faster(play, boards, monkeypatch):
    boards("x")
    steps, forced, expand = [], templates._forced, templates.Variables._expand
    monkeypatch.setattr(templates, "_forced", lambda value: steps.append(1) or forced(value))
    monkeypatch.setattr(templates.Variables, "_expand", lambda *given: steps.append(1) or expand(*given))

    def work(count):
        steps.clear()
        tasks = """
            - debug: msg={{ things[item] }}{{ named | length }}
              loop: "{{ things }}"
              register: got
              vars: {named: "{{ things + [inventory_hostname] }}"}
            - debug: msg={{ got.results[item].msg == hostvars.x.got.results[item].msg }}
              with_items: "{{ things }}"
            """
        play(tasks, "-e", json.dumps({"things": list(range(count))}))
        return len(steps)

    assert work(200) < 11 * work(20)


@pytest.mark.parametrize(("needed", "code", "tries"), [(2, 0, 2), (3, 0, 3), (4, 1, 3)])
def test_until_retries_after_the_first_try(play, boards, needed, code, tries):
    (work,) = boards("x")
    task = "- {shell: 'cd {{ work }}; echo >> n; wc -l < n', register: got, retries: 2, delay: 0, until: %s}"
    play(task % f"got.stdout | int >= {needed}", code=code)
    assert (work / "n").read_text() == "\n" * tries


def test_failed_when_and_changed_when_overrule_the_task(play, boards):
    boards("x")
    outcome = play(
        """
        - {command: false, register: got, failed_when: got.rc > 1, changed_when: false}
        - {command: echo ERROR, register: got, failed_when: [got.rc == 0, "'ERROR' in got.stdout"]}
        """,
        code=1,
    )
    assert counts(outcome.only) == {"ok": 1, "failed": 1}


def test_a_condition_must_be_true_or_false(play, boards):
    boards("x")
    error = play("- {debug: , when: flag}", "-e", "flag=false", code=2).document["error"]
    assert "site.yml:4: 'flag' is neither true nor false" in error["message"]


def test_what_a_board_prints_is_never_evaluated(play, boards):
    (work,) = boards("x")
    printed = "{{ 6 * 7 }} creates=/ {% if"
    (work / "printed").write_text(printed)
    (work.parent / "page.j2").write_text("{{ alias }}")
    outcome = play(
        """
        - {command: "cat {{ work }}/printed", register: got}
        - set_fact: {kept: "{{ got.stdout }}"}
        - command: echo {{ item }}
          loop: "{{ hostvars.x.got.stdout_lines }}"
          register: echoed
        - template: src=page.j2 dest={{ work }}/page
        - debug: {msg: ["{{ alias }}", "{{ echoed.results[0].stdout }}"]}
        """,
        vars="{alias: '{{ kept }}'}",
    )
    assert said(outcome.only) == [[printed, printed]]
    assert (work / "page").read_text() == printed


def test_templates_cannot_leave_the_sandbox(play, boards):
    boards("x")
    assert "unsafe" in play("- debug: msg={{ ''.__class__.__mro__ }}", code=2).err


@pytest.mark.parametrize("password", ["hunter-two", "q\"u'o\\te", "zq", 987654])
def test_passwords_are_hidden_everywhere(site, boards, password):
    boards("x")
    site.hosts["other"] = {"ansible_host": "127.0.0.1", "ansible_password": password}
    site.hosts["x"]["ansible_become_password"] = "{{ lookup('env', 'NOT_SET', default='sudo-word') }}"
    site.save()
    (site.folder / "site.yml").write_text(
        """
        - hosts: x
          gather_facts: false
          vars: {got: "{{ hostvars.other.ansible_password }}", api_token: token-text}
          tasks:
            - {name: "With {{ got }}", debug: var=hostvars}
            - debug: msg="{{ got | to_json }} {{ got | quote }} {{ ansible_become_password }} {{ api_token }}"
            - {command: {argv: [echo, "{{ item }}"]}, loop: ["{{ got }}"]}
            - set_fact: db_password=set-later
            - {command: echo private, no_log: true}
            - fail: msg={{ got }}
        """
    )
    outcome = site.json("play", "site.yml", "-v", "--out", "run", code=1)
    everything = outcome.out + outcome.err + (site.folder / "run/result.json").read_text()
    others = ("sudo-word", "token-text", "private", "set-later")
    for secret in (str(password), json.dumps(password).strip('"'), *others):
        assert secret not in everything.replace(str(site.folder), "")
    assert outcome.only["error"]["message"] == "fail: ********"

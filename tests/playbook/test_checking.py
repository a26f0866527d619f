"""A faulty playbook is refused, with its place, before any board is touched."""

import pytest

from npufleet.playbook.pairs import split_pairs
from npufleet.samples import DETECTOR_TFLITE

TASKS = [
    ("comand: ls", "'comand' is unknown", "Did you mean 'command'?"),
    ("ansible.builtin.cpy: {}", "is unknown", "Did you mean 'copy'?"),
    ("{command: ls, regster: x}", "'regster' is unknown", "'register'"),
    ("{command: ls, shell: ls}", "two tasks", "'- '"),
    ("name: Idle", "does nothing", "Add an action"),
    ("just words", "must be a mapping", "colon"),
    ("copy: {src: site.yml, dset: x}", "no argument 'dset'", "'dest'"),
    ("copy: src=site.yml", "needs `dest`", ""),
    ("copy: {src: site.yml, dest: ~}", "needs `dest`", ""),
    ("copy: {src: site.yml, content: x, dest: x}", "either", ""),
    ("copy: {src: site.yml, dest: x, when: y}", "no argument 'when'", "Indent"),
    ("copy: {src: sit.yml, dest: x}", "there is no 'sit.yml'", "'site.yml'"),
    ("{copy: 'src={{ item }} dest=x', loop: [site.yml, absent]}", "there is no 'absent'", ""),
    ("file: {path: x, mode: 644}", "decimal", "'0644'"),
    ("file: {path: x, mode: rw}", "not a file mode", ""),
    ("file: {path: x, state: directry}", "'state' must be", "'directory'"),
    ("file: {path: x, state: link}", "`src`", ""),
    ("service: name=app", "`state` or `enabled`", ""),
    ("service: name=--now state=started", "not a service's name", ""),
    ("command: echo 'open", "cannot be split", "quotes"),
    ("command: ls executable=/bin/bash", "no argument 'executable'", ""),
    ("{command: ls, notify: restart}", "no handler 'restart'", "handlers"),
    ("{command: ls, async: 5}", "Ansible's 'async' is not supported", "nohup"),
    ("{command: ls, with_dict: {}}", "not supported", "dict2items"),
    ("{command: ls, become: maybe}", "true or false", ""),
    ("{command: ls, become_method: su}", "must be sudo", ""),
    ("{command: ls, delay: 1}", "has no effect", ""),
    ("{command: ls, loop: words}", "must be a list", ""),
    ("{command: ls, delegate_to: nobody}", "nobody", ""),
    ("{command: ls, vars: {ansible_user: x}}", "cannot set 'ansible_user'", "inventory"),
    ("{wait_for_connection: , timeout: 5}", "has no effect", "indent"),
    ("blockinfile: {}", "Ansible's 'blockinfile' is not supported", "template"),
    ("include_tasks: x.yml", "not supported", "import_tasks"),
    ("import_tasks: site.yml", "imports itself", ""),
    ("import_tasks: absent.yml", "there is no file", ""),
    ("{block: [], loop: [1]}", "unknown on a block", ""),
    ("rescue: []", "need a `block`", ""),
    ("debug: msg={{ wrok }}", "'wrok' is not defined", "'work'"),
    ("debug: msg={{ ansible_kernel }}", "not defined", "no play gathers facts"),
    ("debug: {var: '{{ work }} x'}", "cannot hold", ""),
    ("{debug: , when: frist.rc == 0}", "'frist' is not defined", "'first'"),
    ("{debug: 'msg={{ firts }}', when: first.rc == 0}", "'firts' is not defined", "'first'"),
    ("{debug: , when: work > 1}", "'str' and 'int'", "'| int'"),
    ("{debug: , when: n ==}", "invalid template", ""),
    ("{debug: , when: 'n == {{ n }}'}", "cannot hold", ""),
    ("debug: msg={{ first if first.rc else first | uper }}", "no filter 'uper'", "'upper'"),
    ("debug: msg={{ lookup('pipe', 'ls') }}", "not supported", ""),
    ("set_fact: {my-name: 1}", "not a variable's name", ""),
    ("push: {model: absent.tflite}", "there is no 'absent.tflite'", ""),
    ("push: {model: site.yml}", "site.yml", ""),
    ("push: {model: '{{ model }}', serial: 1}", "needs --name", ""),
    ("verify: {model: '{{ model }}', max_latncy: 3}", "no argument", "'max_latency'"),
    ("verify: {model: '{{ model }}', max-latency: soon}", "not a time", ""),
    ("verify: {model: '{{ model }}', min_delegated: 200%}", "not a share", ""),
    ("run: {model: '{{ model }}', inputs: absent.jpg}", "absent.jpg", ""),
    ("bench: {models: '{{ model }}', backend: [npu, cpuu]}", "cpuu", "'cpu'"),
    ("bench: {models: '{{ model }}', runs: 0}", "runs is 0", "above 0"),
    ("eval: {model: '{{ model }}'}", "needs `dataset`", ""),
    ("pipeline: {}", "", ""),
    ("rollback: {name: detector, to: xyz}", "not a hash", ""),
]


@pytest.fixture
def refused(play, site):
    """The error of a playbook, whose one board must not even have been connected to."""
    store = site.folder / "store"
    site.hosts["x"] = {"ansible_connection": "local", "deploy_dir": str(store), "n": 1, "work": "w"}
    site.hosts["x"] |= {"model": str(DETECTOR_TFLITE), "deploy_env": {"NPUFLEET_ROOT": str(site.folder)}}
    site.save()

    def run(*arguments, **keywords):
        error = play(*arguments, code=2, **keywords).document["error"]
        assert not store.exists()
        assert not (site.folder / "results").exists()
        return error["message"], error["hint"] or ""

    return run


@pytest.mark.parametrize(("task", "cause", "hint"), TASKS)
def test_a_faulty_task(refused, task, cause, hint):
    message, advice = refused(f"- {{ping: , register: first}}\n- {task}")
    assert message.startswith("site.yml:5: ")
    assert cause in message
    assert hint in advice


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ("{hosts: xx}", "xx"),
        ("{host: x}", "'host' is unknown in a play"),
        ("{tasks: []}", "names no boards"),
        ("{hosts: x, roles: [a]}", "Ansible's 'roles'"),
        ("{hosts: x, strategy: free}", "must be linear"),
        ("{hosts: x, serial: few}", "batch size"),
        ("{hosts: x, max_fail_percentage: 101}", "0 to 100"),
        ("{hosts: x, vars_files: [absent.yml]}", "no file absent.yml"),
        ("{hosts: x, vars_files: ['{{ ansible_facts.soc }}.yml']}", "not known until"),
        ("{hosts: x, vars: {ansible_port: none, ansible_connection: ssh}}", "ansible_port"),
        ("{hosts: x, tasks: {ping: }}", "must be a list"),
        ("{hosts: x, handlers: [ping: ]}", "nothing can notify"),
        ("{command: ls}", "is a task"),
    ],
)
def test_a_faulty_later_play(refused, second, cause):
    message, _ = refused(f"- hosts: x\n  tasks: [ping: ]\n- {second}")
    assert message.startswith("site.yml:3: ")
    assert cause in message


@pytest.mark.parametrize(("line", "cause"), [("{{ wrok }}", "'wrok'"), ("{% include 'x' %}", "load another")])
def test_a_faulty_template_file(refused, site, line, cause):
    (site.folder / "page.j2").write_text(f"{{{{ work }}}}\n{line}\n")
    message, _ = refused("- ping:\n- template: src=page.j2 dest=page")
    assert "page.j2:2: " in message
    assert cause in message


def test_a_mistyped_tag(refused):
    assert refused("- {ping: , tags: config}", "--skip-tags", "confg")[1] == "Did you mean 'config'?"


def test_what_may_never_run_or_is_yet_to_be_made_passes(play, boards):
    (work,) = boards("x")
    play(
        """
        - {copy: "src=absent dest={{ nowhere }}", when: n == 2}
        - {debug: "msg={{ optional }}", when: optional is defined}
        - {shell: echo made > made, delegate_to: localhost}
        - copy: src=made dest={{ work }}/
        """
    )
    assert (work / "made").read_text() == "made\n"


def test_syntax_check_touches_no_board(play, site):
    site.add("x", "imx8mm", deploy_dir=str(site.folder / "store"))
    assert play("- ping:", "--syntax-check").results == []
    assert not (site.folder / "store").exists()


@pytest.mark.parametrize(
    ("line", "only", "pairs", "rest"),
    [
        ("a=1 b='x y' c=\"l\\n\"", None, {"a": "1", "b": "x y", "c": "l\n"}, ""),
        (
            'a={{ b | f("x y") }}/z c="{{ d["k"] }} e"',
            None,
            {"a": '{{ b | f("x y") }}/z', "c": '{{ d["k"] }} e'},
            "",
        ),
        ("dd  if=a 'creates=b' chdir=/c", ["creates", "chdir"], {"chdir": "/c"}, "dd  if=a 'creates=b'"),
        ("echo it's\n  done\n", ["chdir"], {}, "echo it's\n  done\n"),
    ],
)
def test_pairs(line, only, pairs, rest):
    assert split_pairs(line, only) == (pairs, rest)

"""Where deploy's playbooks have what Ansible has, they agree with it; where they lack it, they say so."""

import json
import sys
from pathlib import Path

import pytest
import yaml

from npufleet import Inventory
from npufleet.playbook.facts import processors
from npufleet.playbook.tasks.lines import edited
from support.ansible import ansible

TEXT = "# top\nspeed=1\r\nname=a\nspeed=2\nlast"
EDITS = [
    ({"line": "name=a"}, TEXT),
    ({"line": "new"}, TEXT + "\nnew\n"),
    ({"line": "last"}, TEXT + "\n"),
    ({"line": "speed=9", "regexp": "^speed="}, TEXT.replace("speed=2", "speed=9")),
    ({"line": "speed=9", "regexp": "^speed=", "firstmatch": True}, TEXT.replace("speed=1\r", "speed=9")),
    ({"line": "x", "search_string": "e=a"}, TEXT.replace("name=a", "x")),
    ({"line": "x", "insertafter": "^speed"}, TEXT.replace("speed=2\n", "speed=2\nx\n")),
    ({"line": "x", "insertbefore": "^speed", "firstmatch": True}, TEXT.replace("speed=1", "x\nspeed=1")),
    ({"line": "x", "insertbefore": "BOF"}, "x\n" + TEXT),
    ({"line": "x", "insertbefore": "nowhere"}, TEXT + "\nx\n"),
    ({"line": "name=a", "regexp": "nowhere", "insertbefore": "BOF"}, TEXT),
    ({"line": r"\1=b", "regexp": "^(name)=", "backrefs": True}, TEXT.replace("name=a", "name=b")),
    ({"line": "x", "regexp": "nowhere", "backrefs": True}, TEXT),
    ({"regexp": "^speed", "state": "absent"}, "# top\nname=a\nlast"),
    ({"line": "speed=1", "state": "absent"}, TEXT.replace("speed=1\r\n", "")),
]
FACTS = ("os_family", "distribution_major_version", "processor_cores", "processor_count")
FACTS += ("processor_threads_per_core", "distribution_release")


@pytest.mark.parametrize(("given", "expected"), EDITS)
def test_lineinfile_edits(given, expected):
    assert b"".join(edited(TEXT.encode().splitlines(keepends=True), given)[0]) == expected.encode()


def test_a_line_after_an_unended_one_gets_a_line_of_its_own():
    assert edited([b"last"], {"line": "x", "insertafter": "^last"})[0] == [b"last\n", b"x\n"]


def test_lineinfile_keeps_a_files_mode_and_changes_it_once(play, boards):
    (work,) = boards("a")
    (work / "conf").write_bytes(b"caf\xe9\n")
    (work / "conf").chmod(0o640)
    edit = "- lineinfile: {path: '{{ work }}/conf', line: x=1}\n"
    assert play(edit, "--check").only["changed"]
    assert [task["changed"] for task in play(edit * 2).only["tasks"]] == [True, False]
    assert ((work / "conf").read_bytes(), (work / "conf").stat().st_mode & 0o777) == (
        b"caf\xe9\nx=1\n",
        0o640,
    )
    assert "create: true" in play(edit.replace("conf", "new/conf"), code=1).only["error"]["hint"]
    play(edit.replace("conf'", "new/conf', create: true"))
    assert (work / "new/conf").read_text() == "x=1\n"


@pytest.mark.slow
def test_edits_statuses_and_facts_are_the_real_ansibles(site):
    """One playbook runs under both, and writes down what it saw."""
    Path("link").symlink_to("site.yml")
    edits = [{"path": f"{{{{ side }}}}-{index}", **given} for index, (given, _) in enumerate(EDITS)]
    looks = [{"path": "site.yml"}, {"path": "link"}, {"path": "link", "follow": True}, {"path": "absent/x"}]
    looks = [{**look, "path": str(site.folder / look["path"])} for look in looks]
    names = [f"edit{index}" for index in range(len(edits))], [f"look{index}" for index in range(len(looks))]
    seen = {
        "changed": [f"{{{{ {name}.changed }}}}" for name in names[0]],
        "stats": [f"{{{{ {name}.stat }}}}" for name in names[1]],
        "facts": {name: f"{{{{ ansible_{name} }}}}" for name in FACTS},
        "date_time": "{{ ansible_date_time.keys() | sort }}",
    }
    tasks = [
        *({"lineinfile": edit, "register": name} for edit, name in zip(edits, names[0], strict=True)),
        *({"stat": look, "register": name} for look, name in zip(looks, names[1], strict=True)),
        {"copy": {"content": "{{ seen | to_json }}", "dest": "{{ side }}.json"}, "vars": {"seen": seen}},
    ]
    Path("site.yml").write_text(yaml.safe_dump([{"hosts": "localhost", "tasks": tasks}]))
    for side in ("ours", "theirs"):
        for index in range(len(EDITS)):
            Path(f"{side}-{index}").write_bytes(TEXT.encode())
    site.json("play", "site.yml", "-e", "side=ours")
    ansible(
        site, "ansible-playbook", "site.yml", "-e", f"side=theirs ansible_python_interpreter={sys.executable}"
    )
    for side in ("ours", "theirs"):
        assert [Path(f"{side}-{index}").read_bytes().decode() for index in range(len(EDITS))] == [
            expected for _, expected in EDITS
        ]
    ours, theirs = (json.loads(Path(f"{side}.json").read_text()) for side in ("ours", "theirs"))
    for our_stat, their_stat in zip(ours.pop("stats"), theirs.pop("stats"), strict=True):
        assert their_stat.keys() - our_stat.keys() <= {
            "mimetype",
            "charset",
            "version",
            "attributes",
            "attr_flags",
        }
        shared = our_stat.keys() - {"atime"}
        assert {key: our_stat[key] for key in shared} == {key: their_stat[key] for key in shared}
    assert ours == theirs


def test_an_arm_board_counts_each_core_as_a_processor():
    cpuinfo = "".join(f"processor\t: {number}\nBogoMIPS\t: 16.00\n\n" for number in range(4))
    assert processors(cpuinfo) == {
        "processor_count": 4,
        "processor_cores": 1,
        "processor_threads_per_core": 1,
    }


@pytest.mark.parametrize(
    ("task", "name"),
    [
        ("{debug: , when: ansible_default_ipv4 is defined}", "ansible_default_ipv4"),
        ("debug: msg={{ ansible_facts['mounts'] | default([]) }}", "ansible_mounts"),
        ("debug: msg={{ hostvars.a.ansible_eth0 | default('') }}", "ansible_eth0"),
        ("{debug: {msg: '{{ own | default(1) }}'}, vars: {own: '{{ role_path }}'}}", "role_path"),
        ("template: {src: motd.j2, dest: motd}", "ansible_fqdn"),
    ],
)
def test_a_name_that_only_ansible_has_is_a_warning(play, boards, task, name):
    boards("a")
    Path("motd.j2").write_text("ansible_mounts {% if ansible_fqdn is defined %}x{% endif %}")
    (finding,) = play(f"- {task}", "--syntax-check").document["findings"]
    assert (finding["severity"], f"'{name}'" in finding["message"]) == ("warning", True)


def test_a_variable_of_the_users_own_is_no_warning(play, boards):
    boards("a", role_name="camera")
    assert play("- debug: msg={{ role_name }}").document["findings"] == []


@pytest.mark.parametrize("module", ["apt", "ansible.builtin.blockinfile", "community.docker.docker_network"])
def test_a_module_that_only_ansible_has_points_to_the_collection(play, boards, module):
    boards("a")
    error = play(f"- {module}: {{}}", code=2).document["error"]
    assert "is not supported" in error["message"] and "npufleet.deploy" in error["hint"]


def test_a_skipped_result_has_not_failed_and_an_environment_may_be_a_list(play, boards):
    boards("a", settings=[{"A": "1", "B": "1"}, {"B": "2"}])
    play("""
        - {shell: "true", when: false, register: skipped}
        - {shell: echo $A$B, environment: "{{ settings }}", register: shown}
        - assert: {that: [not skipped.failed, shown.stdout == '12']}
    """)


def test_the_inventory_that_ansible_cfg_names_is_the_last_resort(site, monkeypatch):
    Path("site").mkdir()
    Path("site/hosts").write_text("[imx]\none\n")
    Path("site/more").write_text("two\n")
    Path("site/ansible.cfg").write_text("[defaults]\nlog_path = 100%\ninventory = hosts, ./more ; ours\n")
    monkeypatch.setenv("ANSIBLE_CONFIG", "site/ansible.cfg")
    assert sorted(board.name for board in Inventory.load().boards) == ["one", "two"]
    monkeypatch.delenv("ANSIBLE_CONFIG")
    monkeypatch.chdir("site")
    assert sorted(board.name for board in Inventory.load().boards) == ["one", "two"]
    Path("inventory.yml").write_text("boards: {three: }\n")
    assert [board.name for board in Inventory.load().boards] == ["three"]

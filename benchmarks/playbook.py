"""20 commands on 8 boards, against ansible-playbook with pipelining, which is taken from PATH.

Both run the same playbook and inventory as whole commands, after a first run that is not timed. Ansible
has a fork for each board, is told where Python is, and keeps its connections open between the runs.
"""

import json
import shlex
import shutil
import sys

from rig import DEPLOY, ROUND_TRIP_MS, SSH_ARGS, medians, report, rig, servers

BOARDS = 8
COMMANDS = 20
LEAST = 10


def main():
    ansible = shutil.which("ansible-playbook")
    if ansible is None:
        sys.exit("ansible-playbook is not on PATH; `make bench` installs it")
    with rig() as bench:
        for _ in range(BOARDS):
            bench.add(servers.openssh(), ansible_python_interpreter=sys.executable)
        tasks = [{"command": f"echo {number}"} for number in range(COMMANDS)]
        playbook = bench.folder / "commands.yml"
        playbook.write_text(json.dumps([{"hosts": "all", "gather_facts": False, "tasks": tasks}]))
        bench.env |= {
            "ANSIBLE_PIPELINING": "1",
            "ANSIBLE_FORKS": str(BOARDS),
            "ANSIBLE_SSH_COMMON_ARGS": shlex.join(SSH_ARGS),
            "ANSIBLE_HOME": str(bench.folder / "ansible"),
        }
        commands = {
            "deploy": [DEPLOY, "play", "-i", "inventory.yml", playbook],
            "ansible": [ansible, "-i", "inventory.yml", playbook],
        }
        for name, command in commands.items():
            if bench.cost(command).stdout.count(f"changed={COMMANDS} ") != BOARDS:
                sys.exit(f"{name} did not run every command on every board")
        times = medians(
            {name: lambda command=command: bench.seconds(command) for name, command in commands.items()}, 3
        )
    ratio = times["ansible"] / times["deploy"]
    report(
        f"{COMMANDS} commands on {BOARDS} boards at {ROUND_TRIP_MS} ms round trip",
        f"{times['deploy']:.2f} s against {times['ansible']:.1f} s for ansible-playbook, {ratio:.1f}x",
        f"{LEAST}x",
        ratio >= LEAST,
    )


if __name__ == "__main__":
    main()

"""The main job, repeated: a model and a photo to 8 OpenSSH boards, one inference, timing and picture back.

The peers are scp and ssh in parallel, and ansible-playbook with pipelining, each running by_hand.py.
"""

import json
import shlex
import shutil
import sys
from pathlib import Path

from rig import DEPLOY, SSH_ARGS, medians, needs, report, rig, servers

BOARDS = 8
MODEL = needs.KIT / "models/mobilenet_v2_1.0_224_quant.tflite"
PHOTO = needs.KIT / "images/burger.jpg"
SCRIPT = Path(__file__).with_name("by_hand.py")
INFER = f"python3 {SCRIPT.name} {MODEL.name} {PHOTO.name}"


def scp_and_ssh(board):
    steps = [
        ["scp", *board.ssh_args, str(SCRIPT), str(MODEL), str(PHOTO), f"{board.login}:"],
        ["ssh", *board.ssh_args, board.login, INFER],
        ["scp", *board.ssh_args, f"{board.login}:img_vis.jpg", f"{board.name}.jpg"],
    ]
    return ["sh", "-c", " && ".join(map(shlex.join, steps))]


def ansible(bench, program):
    tasks = [
        {"copy": {"src": "{{ item }}", "dest": "./"}, "loop": [str(SCRIPT), str(MODEL), str(PHOTO)]},
        {"command": INFER},
        {"fetch": {"src": "img_vis.jpg", "dest": "fetched"}},
    ]
    (bench.folder / "job.yml").write_text(
        json.dumps([{"hosts": "all", "gather_facts": False, "tasks": tasks}])
    )
    shared = ["-o", "ControlMaster=auto", "-o", "ControlPersist=10s"]
    variables = {"ansible_pipelining": True, "ansible_ssh_args": shlex.join([*SSH_ARGS, *shared])}
    return [program, "-i", "inventory.yml", "-f", BOARDS, "-e", json.dumps(variables), "job.yml"]


def main():
    if not MODEL.exists():
        sys.exit("This needs the model kit: set NPUFLEET_KIT to its folder.")
    python = needs.board_python("tflite")
    with rig() as bench:
        for _ in range(BOARDS):
            bench.add(servers.openssh(python=python), ansible_python_interpreter=python)
        contenders = {
            "deploy": lambda: bench.seconds([DEPLOY, "run", MODEL, PHOTO]),
            "scp and ssh": lambda: bench.seconds(*map(scp_and_ssh, bench.boards)),
        }
        program = shutil.which("ansible-playbook")
        if program:
            contenders["Ansible"] = lambda: bench.seconds(ansible(bench, program))
        else:
            print("ansible-playbook is not on PATH, so it is left out.")
        first = medians(contenders, 1)
        print("The first time:", ", ".join(f"{name} {seconds:.2f} s" for name, seconds in first.items()))
        times = medians(contenders, 5)
    for peer, least in (("scp and ssh", 1), ("Ansible", 6)):
        if peer in times:
            ratio = times[peer] / times["deploy"]
            figure = f"{times['deploy']:.2f} s against {times[peer]:.2f} s for {peer}, {ratio:.2f}x"
            report("The main job, repeated", figure, f"over {least}x", ratio > least)


if __name__ == "__main__":
    main()

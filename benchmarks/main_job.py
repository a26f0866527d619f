"""The main job, repeated: a model and a photo to OpenSSH boards, inference, timing and picture back.

The peers are scp and ssh in parallel, and ansible-playbook with pipelining, each running by_hand.py.
It runs on 1 board and on 8, or on the one of these counts that is given.
"""

import json
import shlex
import shutil
import sys
from pathlib import Path

from rig import DEPLOY, SSH_ARGS, medians, needs, report, rig, servers

# By the count of boards: the peer, and how many times as fast deploy should be.
TARGETS = {"1": ("scp and ssh", 1.5), "8": ("Ansible", 6)}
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
    return [program, "-i", "inventory.yml", "-f", len(bench.boards), "-e", json.dumps(variables), "job.yml"]


def measure(boards, peer, least):
    python = needs.board_python("tflite")
    with rig() as bench:
        for _ in range(boards):
            bench.add(servers.openssh(python=python), ansible_python_interpreter=python)
        contenders = {
            "deploy": lambda: bench.seconds([DEPLOY, "run", MODEL, PHOTO]),
            "scp and ssh": lambda: bench.seconds(*map(scp_and_ssh, bench.boards)),
        }
        if peer == "Ansible":
            if program := shutil.which("ansible-playbook"):
                contenders[peer] = lambda: bench.seconds(ansible(bench, program))
            else:
                print("ansible-playbook is not on PATH, so it is left out.")
        first = medians(contenders, 1)
        print("The first time:", ", ".join(f"{name} {seconds:.2f} s" for name, seconds in first.items()))
        times = medians(contenders, 5 if boards > 1 else 15)
    ours = times.pop("deploy")
    for name, seconds in times.items():
        figure = f"{ours:.2f} s against {seconds:.2f} s for {name}, {seconds / ours:.2f}x"
        wanted = least if name == peer else 1
        report(f"The main job on {boards}, repeated", figure, f"over {wanted}x", seconds / ours > wanted)


if __name__ == "__main__":
    if not MODEL.exists():
        sys.exit("This needs the model kit: set NPUFLEET_KIT to its folder.")
    for count in sys.argv[1:] or TARGETS:
        measure(int(count), *TARGETS[count])

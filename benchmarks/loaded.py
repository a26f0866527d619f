"""A model that stays loaded, on one OpenSSH board: a new photo, `invoke`, and a video's frames.

The peers are scp and ssh with by_hand.py, a byte's echo through ssh, and a loop around `npufleet_board` on
the board.
"""

import itertools
import shlex
import subprocess
import sys
import time

import numpy as np
from main_job import SCRIPT
from PIL import Image
from rig import belt, medians, needs, report, rig, servers

from npufleet import Fleet
from npufleet.lab import build_board
from npufleet.models import load_model
from support import clips

CLASSIFIER = needs.KIT / "models/mobilenet_v1_0.25_224_quant.tflite"
KEYWORD_SPOTTER = needs.KIT / "models/kws_micro_speech_int8.tflite"
PHOTO = needs.KIT / "images/burger.jpg"
FRAMES = 100
# The lab's delegate waits so long in each inference, as a CPU does for an NPU.
NPU_MS = 20
ALONE = """
import sys, time
import npufleet_board

model = npufleet_board.load("parts")
model.predict(sys.argv[1])
started = time.perf_counter()
for _ in range(int(sys.argv[2])):
    model.predict(sys.argv[1])
print(int(sys.argv[2]) / (time.perf_counter() - started))
"""


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def checked(run):
    if not run.ok:
        sys.exit(run.results[0].error.message)
    return run.results[0]


def new_photo(bench, board, fleet):
    numbers = itertools.count()

    def photo():
        path = bench.folder / f"photo-{next(numbers)}.jpg"
        path.write_bytes(PHOTO.read_bytes() + path.name.encode())
        return path

    def by_hand(path):
        steps = [
            ["scp", *board.ssh_args, str(path), f"{board.login}:"],
            ["ssh", *board.ssh_args, board.login, f"python3 {SCRIPT.name} {CLASSIFIER.name} {path.name}"],
            ["scp", *board.ssh_args, f"{board.login}:img_vis.jpg", "."],
        ]
        return bench.seconds(["sh", "-c", " && ".join(map(shlex.join, steps))])

    def ours(path):
        return seconds(lambda: checked(model.run(path, out=path.with_suffix(""))))

    bench.seconds(["scp", *board.ssh_args, SCRIPT, CLASSIFIER, f"{board.login}:"])
    with fleet.load(CLASSIFIER) as model:
        times = medians({"ours": lambda: ours(photo()), "peer": lambda: by_hand(photo())}, 7)
    ratio = times["peer"] / times["ours"]
    figure = (
        f"{times['ours'] * 1000:.0f} ms against {times['peer'] * 1000:.0f} ms for scp and ssh, {ratio:.1f}x"
    )
    report("A new photo through a loaded model", figure, "over 10x", ratio > 10)


def invoke(bench, board, fleet):
    (spec,) = load_model(KEYWORD_SPOTTER).layout["inputs"]
    tensor = np.zeros(spec["shape"], spec["dtype"])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with (
        subprocess.Popen(["ssh", *board.ssh_args, board.login, "cat"], **pipes) as echo,
        fleet.load(KEYWORD_SPOTTER, threads=1) as model,
    ):
        contenders = {
            "ours": lambda: seconds(lambda: model.invoke(tensor)),
            "peer": lambda: seconds(lambda: echo.stdin.write(b".") and echo.stdout.read(1)),
        }
        ours, peer = (1000 * taken for taken in medians(contenders, 200).values())
        np.save(bench.folder / "tensor.npy", tensor)
        inference = checked(model.run(bench.folder / "tensor.npy", runs=200)).timing.p50_ms
    more = ours - peer - inference
    parts = f"{peer:.1f} ms for a byte's echo through ssh and {inference:.1f} ms of inference"
    report(
        "invoke on a small tensor",
        f"{ours:.1f} ms against {parts}, {more:.1f} ms more",
        "under 3 ms more",
        more < 3,
    )


def frames(bench, board, fleet):
    pictures = [np.roll(pixels, 2 * number, 1) for number, pixels in enumerate(clips.belt_frames(FRAMES))]
    clip = clips.write(bench.folder / "clip.mp4", pictures)
    Image.fromarray(pictures[0]).save(bench.folder / "frame.jpg", quality=92)
    checked(fleet.push(belt.MODEL, name="parts", threads=1))
    script = shlex.join(["python3", "-c", ALONE, str(bench.folder / "frame.jpg"), str(FRAMES)])
    alone = f". {shlex.quote(bench.hosts[board.name]['deploy_dir'])}/current/parts/env.sh && {script}"
    numbers = itertools.count()
    with fleet.load("parts") as model:
        contenders = {
            "ours": lambda: checked(model.run(clip, out=bench.folder / f"run-{next(numbers)}")).timing.fps,
            "peer": lambda: float(checked(fleet.exec(alone)).stdout.split()[-1]),
        }
        ours, peer = medians(contenders, 3).values()
    figure = f"{ours:.1f} a second against {peer:.1f} on the board alone, {ours / peer:.0%} (simulated NPU)"
    report("Frames of a video, annotated", figure, "over 90%", ours / peer > 0.9)


def main():
    if not CLASSIFIER.exists():
        sys.exit("This needs the model kit: set NPUFLEET_KIT to its folder.")
    python = needs.board_python("tflite")
    with rig() as bench, bench.as_home():
        board = bench.add(servers.openssh(python=python), ansible_python_interpreter=python)
        simulated = build_board("imx8mp", bench.folder / "imx8mp")
        simulated.behave(invoke_ms=NPU_MS)
        with_npu = bench.add(
            servers.openssh(python=sys.executable),
            ansible_python_interpreter=sys.executable,
            deploy_dir=str(bench.folder / "store"),
            deploy_env=simulated.env,
        )
        with Fleet(bench.folder / "inventory.yml", board.name) as fleet:
            new_photo(bench, board, fleet)
            invoke(bench, board, fleet)
        with Fleet(bench.folder / "inventory.yml", with_npu.name) as fleet:
            frames(bench, with_npu, fleet)


if __name__ == "__main__":
    main()

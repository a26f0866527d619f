"""`deploy run` of 48 photos on a Dropbear board at 200 ms, pictures back, against scp's upload alone.

The model is small, so that the link sets the pace, as it does with an NPU. An argument names another.
"""

import sys

from rig import DEPLOY, medians, needs, report, rig, servers

PHOTOS = needs.KIT / "coco/images"
MODEL = needs.KIT / "models/mobilenet_v1_0.25_224_quant.tflite"


def main(model=MODEL):
    if not PHOTOS.exists():
        sys.exit("This needs the model kit: set NPUFLEET_KIT to its folder.")
    with rig(round_trip_ms=200) as bench:
        board = bench.add(servers.dropbear(python=needs.board_python("tflite")))
        run = [DEPLOY, "run", model, PHOTOS]
        print(f"The first time, with the agent and the model: {bench.seconds(run):.1f} s")
        contenders = {
            "deploy": lambda: bench.seconds(run),
            "scp": lambda: bench.seconds(["scp", "-O", "-r", *board.ssh_args, PHOTOS, f"{board.login}:"]),
        }
        times = medians(contenders, 1)
    ratio = times["scp"] / times["deploy"]
    figure = f"{times['deploy']:.1f} s against {times['scp']:.1f} s for scp -O, {ratio:.1f}x"
    report("48 photos on Dropbear at 200 ms", figure, "over 5x", ratio > 5)


if __name__ == "__main__":
    main(*sys.argv[1:])

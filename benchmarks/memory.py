"""Whether the memory of `deploy eval` stays flat over 5,000 photos, and of `run` over 10,000 frames.

    python benchmarks/memory.py [--photos 5000] [--frames 10000] [--conf 0.001]

It runs the sample detector on drawn scenes through the command, with this computer as the board, and reads
each process's peak memory from Linux's /proc. The peer is the same command on a tenth as many. A count of 0
leaves that part out.
"""

import argparse
import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

from npufleet import samples
from npufleet.inference.video.writing import VideoWriter
from npufleet.lab.scenes import draw_scene

TARGET = 1.15
SCENES = 20
SIZE = (320, 240)


def write_dataset(folder, count, scenes):
    (folder / "images").mkdir(parents=True)
    images, annotations = [], []
    for number in range(count):
        original, parts = scenes[number % len(scenes)]
        os.link(original, folder / "images" / f"{number}.jpg")
        images.append({"id": number, "file_name": f"{number}.jpg", "width": SIZE[0], "height": SIZE[1]})
        for part in parts:
            x, y, right, bottom = part.box
            box = [x, y, right - x, bottom - y]
            annotations.append({"image_id": number, "category_id": part.class_id, "bbox": box})
    names = {part.class_id: part.label for _, parts in scenes for part in parts}
    categories = [{"id": class_id, "name": name} for class_id, name in names.items()]
    path = folder / "instances.json"
    path.write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))
    return path


def write_video(folder, count, scenes):
    folder.mkdir()
    images = [Image.open(path).convert("RGB") for path, _ in scenes]
    with contextlib.closing(VideoWriter(folder / "clip.mp4")) as writer:
        for number in range(count):
            writer.add(images[number // 25 % len(images)], number / 25)
    return folder / "clip.mp4"


def family(pid):
    """A process and its descendants."""
    children = []
    with contextlib.suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            children += (task / "children").read_text().split()
    return [pid, *(member for child in children for member in family(int(child)))]


def peaks_mb(folder, command, source, *options):
    """The peak of the command, and that of the largest process on the board; and the run's result."""
    out = source.parent / "run"
    words = [command, samples.DETECTOR_TFLITE, source, *options, "--threads", "1", "--out", out]
    peaks = {}
    with (source.parent / "log").open("w+") as log:
        process = subprocess.Popen(
            [sys.executable, "-m", "npufleet", *map(str, words)], cwd=folder, stdout=log, stderr=log
        )
        while process.poll() is None:
            for pid in family(process.pid):
                with contextlib.suppress(OSError, TypeError):
                    status = Path(f"/proc/{pid}/status").read_text()
                    peaks[pid] = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024
            time.sleep(0.05)
        if process.returncode:
            log.seek(0)
            sys.exit(log.read())
    (result,) = json.loads((out / "result.json").read_text())["results"]
    return peaks.pop(process.pid), max(peaks.values()), result


def is_flat(unit, most, measure):
    print(f"{unit:>8} {'host MB':>8} {'board MB':>9}")
    rows = []
    for count in (most // 10, most):
        host, board, result = measure(count)
        print(f"{result.get('photos') or len(result['inputs']):>8} {host:>8.1f} {board:>9.1f}", flush=True)
        rows.append((host, board))
    ratios = [many / few for few, many in zip(*rows, strict=True)]
    print(f"{'ratio':>8} {ratios[0]:>8.2f} {ratios[1]:>9.2f}   (target: at most {TARGET})")
    return max(ratios) <= TARGET


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--photos", type=int, default=5000)
    parser.add_argument("--frames", type=int, default=10_000)
    parser.add_argument("--conf", type=float, default=0.001)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        board = {"ansible_connection": "local", "python": sys.executable, "deploy_dir": str(folder / "store")}
        (folder / "inventory.yml").write_text(json.dumps({"boards": {"here": board}}))
        # The first contact probes the board's packages, in a process that would count as the largest.
        subprocess.run(
            [sys.executable, "-m", "npufleet", "facts"], cwd=folder, check=True, capture_output=True
        )
        scenes = []
        for number in range(SCENES):
            scene = draw_scene(900_000 + number, SIZE)
            scene.image.save(folder / f"{number}.jpg", quality=90)
            scenes.append((folder / f"{number}.jpg", scene.parts))

        def photos(count):
            dataset = write_dataset(folder / f"photos-{count}", count, scenes)
            return peaks_mb(folder, "eval", dataset, "--conf", arguments.conf)

        def frames(count):
            return peaks_mb(folder, "run", write_video(folder / f"frames-{count}", count, scenes))

        parts = [("photos", arguments.photos, photos), ("frames", arguments.frames, frames)]
        verdicts = [is_flat(unit, most, measure) for unit, most, measure in parts if most]
    return not all(verdicts)


if __name__ == "__main__":
    sys.exit(main())

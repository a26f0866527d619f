"""Whether the memory of `deploy eval` stays flat over 5,000 photos. Linux only.

    python benchmarks/memory.py [--photos 5000] [--conf 0.001]

It scores the sample detector on drawn scenes through the command, with this computer as the board, and reads
each process's peak memory from /proc. The peer is the same command on a tenth of the photos.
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

from npufleet import samples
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


def family(pid):
    """A process and its descendants."""
    children = []
    with contextlib.suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            children += (task / "children").read_text().split()
    return [pid, *(member for child in children for member in family(int(child)))]


def peaks_mb(folder, dataset, conf):
    """The peak of the command, and that of the largest process on the board; and the run's result."""
    out = dataset.parent / "run"
    words = ["eval", samples.DETECTOR_TFLITE, dataset, "--conf", conf, "--threads", "1", "--out", out]
    peaks = {}
    with (dataset.parent / "log").open("w+") as log:
        command = [sys.executable, "-m", "npufleet", *map(str, words)]
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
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


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--photos", type=int, default=5000)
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
        print(f"{'photos':>8} {'host MB':>8} {'board MB':>9} {'mAP':>6}")
        rows = []
        for count in (arguments.photos // 10, arguments.photos):
            host, board, result = peaks_mb(
                folder, write_dataset(folder / str(count), count, scenes), arguments.conf
            )
            print(f"{result['photos']:>8} {host:>8.1f} {board:>9.1f} {result['metrics']['map50_95']:>6.3f}")
            rows.append((host, board))
    ratios = [many / few for few, many in zip(*rows, strict=True)]
    print(f"{'ratio':>8} {ratios[0]:>8.2f} {ratios[1]:>9.2f}   (target: at most {TARGET})")
    return max(ratios) > TARGET


if __name__ == "__main__":
    sys.exit(main())

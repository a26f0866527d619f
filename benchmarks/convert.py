"""What `deploy convert` keeps of each model's accuracy, how long it takes, and what vela makes of it.

    python benchmarks/convert.py [NAME...]

Each model is given every third photo and scored on the others, the int8 file in tflite-runtime 2.14. The
COCO photos have no faces or ImageNet classes marked, so for those models the source's answers are the truth.
All but `parts` need the kit of third-party models.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

from rig import needs, report

from npufleet import Fleet, Inventory, samples
from npufleet.conversion.converters import ONNX2TF, QUANTIZER, install
from npufleet.lab.scenes import draw_scene

CONF = 0.25
LEAST_POSE_SHARE, MOST_SECONDS = 0.95, 120
MODELS = {
    "pose": needs.KIT / "models/yolo11n-pose_rebuilt.onnx",
    "yolox": needs.KIT / "field/yolox_nano.onnx",
    "nanodet": needs.KIT / "field/nanodet_m_320.onnx",
    "ultraface": needs.KIT / "field/version-RFB-320.onnx",
    "resnet18": needs.KIT / "models/resnet18_qdq.onnx",
    "mobilenet": needs.KIT / "models/mobilenet_v1_0.25_224_float.tflite",
    "parts": samples.DETECTOR_ONNX,
}


def computer(python, folder):
    here = {"ansible_connection": "local", "python": python, "deploy_dir": str(folder / "store")}
    return Fleet(Inventory.from_mapping({"boards": {"here": here}}))


def only(run):
    (result,) = run.results
    if result.error:
        sys.exit(result.error.message)
    return result


def coco_truth(objects):
    """A COCO document, from each photo's size and its list of a label and a box."""
    labels = sorted({label for _, found in objects.values() for label, _ in found})
    boxes = [
        {"image_id": number, "category_id": labels.index(label) + 1, "bbox": [x1, y1, x2 - x1, y2 - y1]}
        for number, (_, found) in enumerate(objects.values())
        for label, (x1, y1, x2, y2) in found
    ]
    return {
        "images": [
            {"id": number, "file_name": Path(photo).name, "width": width, "height": height}
            for number, (photo, ((width, height), _)) in enumerate(objects.items())
        ],
        "annotations": [{"id": number, **box} for number, box in enumerate(boxes, 1)],
        "categories": [{"id": number, "name": label} for number, label in enumerate(labels, 1)],
    }


def belt_scenes(folder):
    objects = {}
    for seed in range(48):
        scene, path = draw_scene(10**6 + seed), folder / f"{seed:02}.jpg"
        scene.image.save(path, quality=92)
        objects[path] = scene.image.size, [(part.label, part.box) for part in scene.parts]
    return list(objects), coco_truth(objects)


def box_map(fleet, model, truth, photos, folder):
    names = {photo.name for photo in photos}
    images = [image for image in truth["images"] if Path(image["file_name"]).name in names]
    ids = {image["id"] for image in images}
    boxes = [box for box in truth["annotations"] if box["image_id"] in ids]
    path = folder / "truth.json"
    path.write_text(json.dumps({**truth, "images": images, "annotations": boxes}))
    run = fleet.eval(
        model, path, images=photos[0].parent, conf=CONF, cpu=False, out=folder / f"on{model.suffix}"
    )
    return only(run).metrics["map50_95"]


def accuracy(name, floats, integers, output, photos, truth, folder):
    """Give the share that was kept, and the figures in words."""
    source = MODELS[name]
    if name in ("resnet18", "mobilenet"):
        before, after = (
            only(fleet.run(model, photos, out=folder / side)).inputs
            for side, fleet, model in (("before", floats, source), ("after", integers, output))
        )
        pairs = [
            (old.classes[0], [one.class_id for one in new.classes])
            for old, new in zip(before, after, strict=True)
        ]
        same, near = (
            sum(best.class_id == top[0] for best, top in pairs),
            sum(best.class_id in top for best, top in pairs),
        )
        return same / len(
            pairs
        ), f"the same best class on {same} of {len(pairs)} photos, and in the top 5 on {near}"
    if name == "ultraface":
        entries = only(floats.run(source, photos, out=folder / "truth")).inputs
        truth = coco_truth(
            {
                one.input: ((one.width, one.height), [(d.label, d.box) for d in one.detections])
                for one in entries
            }
        )
    before, after = (
        box_map(floats, source, truth, photos, folder),
        box_map(integers, output, truth, photos, folder),
    )
    return after / before, f"box mAP50-95 {before:.3f} to {after:.3f}, which keeps {after / before:.1%}"


def measure(name, folder):
    """Print one model's figures, and say whether they meet the targets."""
    if name == "parts":
        photos, truth = belt_scenes(folder)
    else:
        photos = sorted((needs.KIT / "coco/images").iterdir())
        truth = json.loads((needs.KIT / "coco/instances.json").read_text())
    output = folder / "int8.tflite"
    floats, integers = computer(sys.executable, folder), computer(needs.board_python("tflite"), folder)
    started = time.perf_counter()
    run = floats.convert(MODELS[name], output, calibrate=photos[::3], targets="imx93", out=folder / "convert")
    seconds, (result,) = time.perf_counter() - started, run.results
    if result.path is None:
        sys.exit(result.error.message)
    # Or `eval` would score the source once more.
    description = output.with_suffix(".yaml")
    description.write_text(description.read_text().replace("\nsource:", "\n#source:"))
    scored = [photo for photo in photos if photo not in photos[::3]]
    share, figures = accuracy(name, floats, integers, output, scored, truth, folder)
    on_cpu = result.targets[0].after.forecast.cpu_ops
    figures += f"; {result.conversion.verdict}; vela leaves {on_cpu or 'no op'} to the CPU; {seconds:.0f} s"
    target, met = f"no op on the CPU, under {MOST_SECONDS} s", not on_cpu and seconds < MOST_SECONDS
    if name == "pose":
        target, met = f"{LEAST_POSE_SHARE:.0%} kept, {target}", met and share >= LEAST_POSE_SHARE
    report(name, figures, target, met)
    return met


def main():
    install([ONNX2TF, QUANTIZER], lambda event: print(event.text))
    outcomes = []
    for name in sys.argv[1:] or MODELS:
        if not MODELS[name].exists():
            print(f"{name}: skipped, since the kit is absent; set NPUFLEET_KIT to its folder")
            continue
        with tempfile.TemporaryDirectory() as folder:
            outcomes.append(measure(name, Path(folder)))
    return not all(outcomes)


if __name__ == "__main__":
    sys.exit(main())

"""Put the files of the manual's examples in the working folder."""

import json
import shutil
from pathlib import Path

from npufleet import samples
from npufleet.lab.scenes import LABELS, draw_scene

shutil.copy(samples.DETECTOR_ONNX, "parts.onnx")
shutil.copy(samples.DETECTOR_TFLITE, "detector.tflite")
shutil.copy(samples.PHOTO, "belt.jpg")
shutil.copy(Path(__file__).with_name("follow.py"), "follow.py")

Path("photos").mkdir(exist_ok=True)
images, objects = [], []
for number in range(40):
    scene, name = draw_scene(number), f"photos/{number:02}.jpg"
    scene.image.save(name)
    images.append({"id": number, "file_name": name, "width": scene.image.width, "height": scene.image.height})
    for part in scene.parts:
        x1, y1, x2, y2 = part.box
        box = [x1, y1, x2 - x1, y2 - y1]
        objects.append({"id": len(objects), "image_id": number, "category_id": part.class_id, "bbox": box})
classes = [{"id": index, "name": label} for index, label in enumerate(LABELS)]
Path("truth.json").write_text(json.dumps({"images": images, "annotations": objects, "categories": classes}))

"""Put the tutorial's files in the working folder: a float detector, drawn photos, and an application."""

import shutil
from pathlib import Path

from npufleet import samples
from npufleet.lab.scenes import draw_scene

shutil.copy(samples.DETECTOR_ONNX, "parts.onnx")
shutil.copy(samples.PHOTO, "belt.jpg")
shutil.copy(Path(__file__).with_name("follow.py"), "follow.py")
Path("photos").mkdir(exist_ok=True)
for number in range(40):
    draw_scene(number).image.save(f"photos/{number:02}.jpg")

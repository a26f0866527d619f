"""The project's own detector of machine parts, and a photo for it.

tools/train_detector.py writes them. The classes are bolt, nut, washer and gear.

`coffee.jpg` is the photo that `verify` uses when given none. It is by Rachel Michetti, courtesy of Pikolo
Espresso Bar, under CC0, from scikit-image's sample data.
"""

from pathlib import Path

_FOLDER = Path(__file__).parent

DETECTOR_TFLITE = _FOLDER / "parts.tflite"
DETECTOR_ONNX = _FOLDER / "parts.onnx"
PHOTO = _FOLDER / "belt.jpg"
EVERYDAY_PHOTO = _FOLDER / "coffee.jpg"
PHOTO_TRUTH = _FOLDER / "belt.json"

"""The project's own detector of machine parts, and a photo for it.

tools/train_detector.py writes every file here. The classes are bolt, nut, washer and gear.
"""

from pathlib import Path

_FOLDER = Path(__file__).parent

DETECTOR_TFLITE = _FOLDER / "parts.tflite"
DETECTOR_ONNX = _FOLDER / "parts.onnx"
PHOTO = _FOLDER / "belt.jpg"
PHOTO_TRUTH = _FOLDER / "belt.json"

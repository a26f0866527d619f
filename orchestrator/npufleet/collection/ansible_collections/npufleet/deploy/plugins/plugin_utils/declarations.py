"""What the collection must know of deploy's options. tools/write_collection.py derives the file."""

import json
from pathlib import Path

DECLARED = json.loads(Path(__file__).with_suffix(".json").read_text(encoding="utf-8"))

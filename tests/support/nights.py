"""Made-up nightly runs, with regressions at known nights, for the trend's example and benchmark."""

import json
import random
from datetime import date, timedelta

from npufleet.results.encoding import to_data
from support.sweeps import cell


def write_nights(folder, boards, nights, models=("detector",)):
    """Write a `bench` and an `eval` for each night.

    Half-way, a new BSP slows the detector on the first board. After three quarters, a new detector is less
    accurate on every board.
    """
    generator = random.Random(0)
    swept = [(model, backend) for model in models for backend in ("auto", "cpu")]
    template = to_data(cell())
    samples_ms = [round(ms, 4) for ms in template["timing"]["samples_ms"]]

    def measured(night, board, model, backend):
        is_upgraded = board == 1 and night >= nights // 2
        is_retrained = model == "detector" and night >= nights * 3 // 4
        usual_ms = 60 if backend == "cpu" else 10.4 if is_upgraded and model == "detector" else 8
        return {
            **template,
            "board": f"imx8mp-{board:02}",
            "cell": {"model": model, "backend": backend},
            "model": {"name": model, "sha256": ("cd" if is_retrained else "ab") * 32},
            "npu": {"verdict": "cpu" if backend == "cpu" else "proven"},
            "timing": {"p50_ms": usual_ms * generator.lognormvariate(0, 0.02), "samples_ms": samples_ms},
            "conditions": {**template["conditions"], "bsp": "6.12.3" if is_upgraded else "6.6.52"},
        }

    def scored(night, board):
        result = measured(night, board, "detector", "auto")
        score = 0.33 if night >= nights * 3 // 4 else 0.37
        return {**result, "cell": None, "timing": None, "metrics": {"map50_95": score}}

    for night in range(nights):
        day, numbers = date(2026, 1, 1) + timedelta(night), range(1, boards + 1)
        envelope = {"format": 1, "started": f"{day}T02:00:00Z", "tags": {"build": str(night + 1)}}
        runs = {
            "bench": {"results": [measured(night, board, *what) for board in numbers for what in swept]},
            "eval": {
                "results": [scored(night, board) for board in numbers],
                "options": {"dataset": "val.json"},
            },
        }
        for command, fields in runs.items():
            run = folder / f"{day:%Y%m%d}-{command}"
            run.mkdir(parents=True)
            (run / "result.json").write_text(json.dumps({**envelope, "command": command, **fields}))

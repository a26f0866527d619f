"""A simulated board's vela: Arm's real one, whose output also gets the source model for chip.py."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

import graphs
import lab_files
import op_faults

# NXP's fork has these built in.
_DEFAULTS = (
    "--accelerator-config ethos-u65-256 --config Arm/vela.ini --system-config Ethos_U65_High_End "
    "--memory-mode Dedicated_Sram --arena-cache-size 393216"
)


def main(arguments: list[str]) -> int:
    if "--version" in arguments:
        from importlib.metadata import version

        # The suffix keeps the lab's output apart from a real board's in the host's cache.
        print(version("ethos-u-vela") + "+lab")
        return 0
    from ethosu.vela import vela

    lab_files.record("vela", arguments)
    source = Path(next(word for word in arguments if word.endswith(".tflite")))
    carried = op_faults.miscompiled(source.read_bytes())
    status = vela.main([*_DEFAULTS.split(), *arguments])
    if status:
        return int(status)
    parser = argparse.ArgumentParser()
    parser.add_argument("--output-dir", type=Path, default=Path("output"))
    output = parser.parse_known_args(arguments)[0].output_dir / f"{source.stem}_vela.tflite"
    model = graphs.unpacked(output.read_bytes())
    output.write_bytes(graphs.packed_with(model, {graphs.SOURCE_TENSOR: carried}))
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

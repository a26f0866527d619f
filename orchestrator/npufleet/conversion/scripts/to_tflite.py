"""Float ONNX to float TFLite. It runs in onnx2tf's environment, and cannot import npufleet."""

import json
import sys
from pathlib import Path

import onnx
import onnx2tf
import onnxsim


def main() -> None:
    job = json.loads(Path(sys.argv[1]).read_text())
    # onnx2tf would look for onnxsim on the PATH, and go on without it.
    model, _ = onnxsim.simplify(onnx.load(job["model"]))
    onnx.save(model, "simplified.onnx")
    onnx2tf.convert(
        input_onnx_file_path="simplified.onnx",
        output_folder_path="onnx2tf",
        not_use_onnxsim=True,
        not_use_opname_auto_generate=True,
        keep_shape_absolutely_input_names=job["unmoved_inputs"] or None,
        verbosity="warn",
    )
    Path("onnx2tf", "simplified_float32.tflite").replace(job["output"])


if __name__ == "__main__":
    main()

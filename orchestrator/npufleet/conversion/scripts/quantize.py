"""Float TFLite to int8. It runs in litert-quantizer's environment, and cannot import npufleet."""

import json
import sys
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from ai_edge_litert.schema_py_generated import BuiltinOperator
from ai_edge_litert.tools import flatbuffer_utils
from litert_quantizer import qtyping, quantizer

# The quantizer would leave these in float, although TFLite has int8 kernels for them. While it works, each
# goes by the name of an op that it knows, with the same inputs and the same rule for its scales.
STAND_INS = {
    **dict.fromkeys(("LEAKY_RELU", "RELU6", "RELU_N1_TO_1", "ELU", "ABS", "EXP"), "HARD_SWISH"),
    **dict.fromkeys(("SQUEEZE", "DEPTH_TO_SPACE"), "SPACE_TO_DEPTH"),
    **dict.fromkeys(("SPLIT_V", "SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"), "SLICE"),
    **dict.fromkeys(("EXPAND_DIMS", "TILE"), "TRANSPOSE"),
    "PRELU": "MUL",
    "MINIMUM": "MAXIMUM",
    "REDUCE_MAX": "REDUCE_MIN",
}


def main() -> None:
    job = json.loads(Path(sys.argv[1]).read_text())
    tool = quantizer.Quantizer(Path(job["model"]).read_bytes())
    granularity = qtyping.QuantGranularity["TENSORWISE" if job["per_tensor"] else "CHANNELWISE"]
    tool.add_static_config(".*", qtyping.TFLOperationName.ALL_SUPPORTED, 8, 8, granularity)
    stand_ins = {getattr(BuiltinOperator, op): getattr(BuiltinOperator, by) for op, by in STAND_INS.items()}
    codes = tool._float_model.operatorCodes
    real = [max(code.builtinCode, code.deprecatedBuiltinCode) for code in codes]
    for code, number in zip(codes, real, strict=True):
        code.builtinCode = stand_ins.get(number, number)
    ranges = {
        name: {"min": np.array([low], np.float32), "max": np.array([high], np.float32)}
        for name, (low, high) in job["ranges"].items()
    }
    result = tool.quantize(ranges, enable_progress_bar=False, enable_progress_report=False)
    model = flatbuffer_utils.read_model_from_bytearray(bytearray(result.quantized_model))
    for code, number in zip(model.operatorCodes, real, strict=False):
        code.builtinCode = number
    flatbuffer_utils.write_model(model, job["output"])
    # A kernel that dislikes its scales may abort, which must not take deploy with it.
    interpreter = Interpreter(job["output"])
    interpreter.allocate_tensors()
    interpreter.invoke()


if __name__ == "__main__":
    main()

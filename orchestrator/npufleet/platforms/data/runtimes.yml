# What each version of a runtime can load.

# For a release of TFLite, the op versions that it was the first to run. From TFLite's runtime_version.cc,
# back to 2.6, the oldest release on a supported BSP.
tflite:
  "2.6": {ADD: 4, MUL: 5, PAD: 4, PADV2: 4, REDUCE_PROD: 2, STRIDED_SLICE: 6, ABS: 4, REDUCE_ALL: 1,
          CONV_3D_TRANSPOSE: 1, VAR_HANDLE: 1, READ_VARIABLE: 1, ASSIGN_VARIABLE: 1, BROADCAST_ARGS: 1}
  "2.7": {CAST: 2, DEQUANTIZE: 5, QUANTIZE: 3}
  "2.8": {CAST: 3, TILE: 3, WHERE: 2, BUCKETIZE: 1, MULTINOMIAL: 1, RANDOM_STANDARD_NORMAL: 1,
          RANDOM_UNIFORM: 1}
  "2.9": {CONV_2D: 6, CAST: 4, ARG_MAX: 3, ARG_MIN: 3, GELU: 1, DYNAMIC_UPDATE_SLICE: 1}
  "2.10": {RELU_0_TO_1: 1, ATAN2: 1, UNSORTED_SEGMENT_MAX: 1, UNSORTED_SEGMENT_PROD: 1,
           UNSORTED_SEGMENT_SUM: 1}
  "2.11": {CONV_2D: 7, DEPTHWISE_CONV_2D: 7, FULLY_CONNECTED: 10, MUL: 6, SIGN: 1, UNSORTED_SEGMENT_MIN: 1}
  "2.12": {ABS: 5, BATCH_TO_SPACE_ND: 4, SPACE_TO_BATCH_ND: 4, CAST: 5, EXP: 2, FILL: 4, MIRROR_PAD: 3,
           SELECT: 3, SELECT_V2: 2, SIGN: 2, TRANSPOSE: 6, UNIDIRECTIONAL_SEQUENCE_LSTM: 4}
  "2.13": {ADD: 5, MUL: 7, GATHER: 6, GATHER_ND: 4, TOPK_V2: 3, TRANSPOSE_CONV: 4, PACK: 4, EQUAL: 4,
           GREATER_EQUAL: 3, LESS: 3, FLOOR_DIV: 3, FLOOR_MOD: 2, BITCAST: 1, BITWISE_XOR: 1, RIGHT_SHIFT: 1}
  "2.14": {CONCATENATION: 4, STRIDED_SLICE: 7, SLICE: 6, RANGE: 2}
  "2.15": {CONV_2D: 8, FULLY_CONNECTED: 11, TRANSPOSE_CONV: 5, TRANSPOSE: 7, CAST: 6, GATHER: 7, LOG: 2,
           RSQRT: 3, DILATE: 1, REDUCE_WINDOW: 1, STABLEHLO_SCATTER: 1, STABLEHLO_RNG_BIT_GENERATOR: 1}
  "2.16": {GATHER_ND: 5, STABLEHLO_ADD: 1, STABLEHLO_GATHER: 1, STABLEHLO_MAXIMUM: 1, STABLEHLO_MINIMUM: 1,
           STABLEHLO_MULTIPLY: 1, STABLEHLO_PAD: 1, STABLEHLO_REDUCE_WINDOW: 1}
  "2.17": {FULLY_CONNECTED: 12, CAST: 7, DYNAMIC_UPDATE_SLICE: 2, STABLEHLO_AND: 1,
           STABLEHLO_CBRT: 1, STABLEHLO_COMPOSITE: 1, STABLEHLO_SHIFT_LEFT: 1}
  "2.18": {FULLY_CONNECTED: 13, DEQUANTIZE: 6, EMBEDDING_LOOKUP: 4}
  # "BUILTIN" stands for any op that the schema of 2.18 has no name for.
  "2.19": {DYNAMIC_UPDATE_SLICE: 3, STABLEHLO_CASE: 1, BUILTIN: 1}
  "2.20": {PAD: 5, PADV2: 5, DYNAMIC_UPDATE_SLICE: 4}

# A converter gives all ops of a kind the highest version that any of them needs. These are the versions that
# a plain one needs, in float32 or uint8 and in int8. From TFLite's op_version.cc; some are a step above the
# least, to cover dilation, or a MUL that scales up.
tflite_plain: {ADD: [1, 2], CONCATENATION: [1, 2], CONV_2D: [1, 3], DEPTHWISE_CONV_2D: [2, 3], MUL: [3, 3],
               PACK: [1, 2], PAD: [1, 2], PADV2: [1, 2], SLICE: [1, 2], STRIDED_SLICE: [1, 2], TRANSPOSE: [1, 2]}

# Ops that fail with int8 weights and float activations, though their version passes: the last release
# that was seen to fail. Which release mended each is not known.
tflite_dynamic_range: {TRANSPOSE_CONV: "2.14"}

# For a release of ONNX Runtime, the newest opset and IR version that it loads. Each was found by giving
# that release's own wheel a model of every version.
onnxruntime:
  "1.8": {opset: 14, ir: 7}
  "1.10": {opset: 15, ir: 8}
  "1.11": {opset: 16, ir: 8}
  "1.12": {opset: 17, ir: 8}
  "1.13": {opset: 17, ir: 8}
  "1.14": {opset: 18, ir: 8}
  "1.15": {opset: 19, ir: 9}
  "1.16": {opset: 19, ir: 9}
  "1.17": {opset: 20, ir: 9}
  "1.18": {opset: 21, ir: 10}
  "1.19": {opset: 21, ir: 10}
  "1.20": {opset: 21, ir: 10}
  "1.21": {opset: 22, ir: 10}
  "1.22": {opset: 22, ir: 10}
  "1.23": {opset: 23, ir: 11}
  "1.24": {opset: 25, ir: 13}

# What each accelerator takes. The fields are those of `op_support.OpSupport`. The first entry that names the
# backend, and the board's NPU if it names any, applies; a backend with no entry gets no such checks.

- name: the VX delegate
  backends: [vx, vx-gpu]
  repairs: &integer-npu [fix-shapes, strip-float-edges]
  floats: slow
  dynamic_range: refused
  slow_per_channel: true
  warms_up: true
  # From op_map.cc of nxp-imx/tflite-vx-delegate-imx, at each release up to lf-6.6.3.
  ops: [
    ABS, ADD, ADD_N, ARG_MAX, ARG_MIN, AVERAGE_POOL_2D, BATCH_MATMUL, BATCH_TO_SPACE_ND,
    BIDIRECTIONAL_SEQUENCE_LSTM, BIDIRECTIONAL_SEQUENCE_RNN, BROADCAST_TO, CAST, CONCATENATION, CONV_2D,
    CONV_3D, DEPTHWISE_CONV_2D, DEPTH_TO_SPACE, DEQUANTIZE, DIV, ELU, EMBEDDING_LOOKUP, EQUAL, EXP,
    EXPAND_DIMS, FLOOR, FLOOR_DIV, FULLY_CONNECTED, GATHER, GATHER_ND, GELU, GREATER, GREATER_EQUAL,
    HARD_SWISH, HASHTABLE_LOOKUP, L2_NORMALIZATION, LEAKY_RELU, LESS, LESS_EQUAL,
    LOCAL_RESPONSE_NORMALIZATION, LOG, LOGICAL_AND, LOGICAL_NOT, LOGICAL_OR, LOGISTIC, MAXIMUM, MAX_POOL_2D,
    MEAN, MINIMUM, MIRROR_PAD, MUL, NEG, NOT_EQUAL, ONE_HOT, PACK, PAD, POW, PRELU, QUANTIZE, REDUCE_ANY,
    REDUCE_MAX, REDUCE_MIN, REDUCE_PROD, RELU, RELU6, RELU_N1_TO_1, RESHAPE, RESIZE_BILINEAR,
    RESIZE_NEAREST_NEIGHBOR, REVERSE_V2, RNN, RSQRT, SCATTER_ND, SELECT, SELECT_V2, SHAPE, SIN, SLICE,
    SOFTMAX, SPACE_TO_BATCH_ND, SPACE_TO_DEPTH, SPLIT, SPLIT_V, SQRT, SQUARE, SQUARED_DIFFERENCE, SQUEEZE,
    STRIDED_SLICE, SUB, SUM, TANH, TRANSPOSE, TRANSPOSE_CONV, UNIDIRECTIONAL_SEQUENCE_LSTM,
    UNIDIRECTIONAL_SEQUENCE_RNN, UNPACK]
  custom_ops: [vsi-npu, WRNN_BIDI_SEQGRU]
  complete_until: 6.6.3
  lacked_until:
    5.15.5: [BATCH_MATMUL, CONV_3D, EQUAL, FLOOR, FLOOR_DIV, GREATER, GREATER_EQUAL, LESS, LESS_EQUAL,
             NOT_EQUAL, ONE_HOT, REVERSE_V2, RNN, SPLIT_V, UNIDIRECTIONAL_SEQUENCE_LSTM, UNPACK]
    5.15.71: [BIDIRECTIONAL_SEQUENCE_LSTM, BIDIRECTIONAL_SEQUENCE_RNN, HASHTABLE_LOOKUP, SHAPE,
              UNIDIRECTIONAL_SEQUENCE_RNN]
    6.1.1: [BROADCAST_TO, CAST, EMBEDDING_LOOKUP]
    6.1.22: [GELU, MIRROR_PAD, SCATTER_ND, SQUARED_DIFFERENCE]
  refused_types: [int64, string]
  refused_inputs:
    - {ops: [PACK], types: [int8], until: 5.10.72}
    - {ops: [PACK], types: [int8, uint8], rank: 1}
    - {ops: [PACK, POW, SPACE_TO_DEPTH, DEPTH_TO_SPACE], types: [int32]}
    - {ops: [UNIDIRECTIONAL_SEQUENCE_LSTM], types: [float32]}
  dynamic_range_ops: [TRANSPOSE_CONV]
  constant_operand_ops: [
    EXPAND_DIMS, MEAN, REDUCE_ANY, REDUCE_MAX, REDUCE_MIN, REDUCE_PROD, RESHAPE, RESIZE_BILINEAR,
    RESIZE_NEAREST_NEIGHBOR, REVERSE_V2, SLICE, STRIDED_SLICE, SUM]
  max_rank: 6

- name: the Ethos-U65
  backends: [ethosu]
  repairs: *integer-npu
  floats: refused
  dynamic_range: refused

- name: the Neutron NPU
  backends: [neutron]
  repairs: *integer-npu
  floats: refused
  dynamic_range: refused

# MediaTek's guide lists more ops than these, but only its start was available.
- &mdla3
  name: MDLA 3.0
  backends: [neuron, neuronrt]
  npu: MDLA 3.0
  repairs: [fix-shapes, strip-float-edges, cut-postprocess, ungroup-convolutions, replace-batch-matmul,
            lower-versions]
  whole_graph: true
  floats: fp16
  dynamic_range: unknown
  large_tensor_bytes: 40000000
  ops: [
    ABS, ADD, AVERAGE_POOL_2D, BATCH_TO_SPACE_ND, CONCATENATION, CONV_2D, DEPTHWISE_CONV_2D, DEPTH_TO_SPACE,
    DEQUANTIZE, DIV, ELU, FULLY_CONNECTED, HARD_SWISH, L2_POOL_2D, LOGISTIC, MAXIMUM, MAX_POOL_2D, MEAN,
    MINIMUM, MIRROR_PAD, MUL, NEG, PACK, PAD, POW, SUB]
  # From `ncc-tflite --show-builtin-ops`, version 6.2.3. That it reads an op does not mean that the MDLA runs it.
  readable_versions: {
    ABS: [1, 2, 3, 4], ADD: [1, 2, 3, 4], ARG_MAX: [1, 2, 3], ARG_MIN: [1, 2, 3], AVERAGE_POOL_2D: [1, 2, 3],
    BATCH_MATMUL: [1, 2, 3, 4], BATCH_TO_SPACE_ND: [1, 2], CAST: [1, 2, 3], CEIL: [1], CONCATENATION: [1, 2, 3],
    CONV_2D: [1, 2, 3, 4, 5], DEPTH_TO_SPACE: [1, 2], DEPTHWISE_CONV_2D: [1, 2, 3, 5, 6],
    DEQUANTIZE: [1, 2, 3, 4, 5], DIV: [1, 2], ELU: [1], EQUAL: [1, 2], EXP: [1], EXPAND_DIMS: [1], FILL: [1, 3],
    FLOOR: [1], FULLY_CONNECTED: [1, 3, 4, 5, 6, 7, 9], GATHER: [1, 2, 4], GELU: [1, 2], GREATER: [1, 2],
    GREATER_EQUAL: [1, 2], HARD_SWISH: [1], IF: [1], L2_POOL_2D: [1], L2_NORMALIZATION: [1, 2],
    LEAKY_RELU: [1, 2], LESS: [1, 2], LESS_EQUAL: [1, 2], LOCAL_RESPONSE_NORMALIZATION: [1], LOG: [1],
    LOGICAL_AND: [1], LOGICAL_NOT: [1], LOGICAL_OR: [1], LOGISTIC: [1, 2, 3], LOG_SOFTMAX: [1, 2], LSTM: [1, 2],
    MAX_POOL_2D: [1, 2, 3], MAXIMUM: [1, 2, 3, 4], MEAN: [1, 2, 3], MINIMUM: [1, 2, 3, 4], MIRROR_PAD: [1, 2],
    MUL: [1, 2, 3, 4, 5], NEG: [1], NOT_EQUAL: [1, 2], PACK: [1, 2, 3], PAD: [1, 2, 3, 4], PADV2: [1, 2, 3, 4],
    POW: [1], PRELU: [1], QUANTIZE: [1, 2, 3], REDUCE_ANY: [1], REDUCE_MAX: [1, 2, 3], REDUCE_MIN: [1, 2, 3],
    RELU: [1, 2, 3], RELU_N1_TO_1: [1], RELU6: [1, 2, 3], RESIZE_BILINEAR: [1, 2, 3, 4],
    RESIZE_NEAREST_NEIGHBOR: [1, 2, 3, 4], RESHAPE: [1], REVERSE_V2: [1, 2, 3], ROUND: [1], RSQRT: [1, 2],
    SELECT: [1, 2], SELECT_V2: [1], SLICE: [1, 2, 4, 5], SOFTMAX: [1, 2, 3], SPACE_TO_BATCH_ND: [1, 2],
    SPACE_TO_DEPTH: [1, 2], SPLIT: [1, 2, 3, 4], SPLIT_V: [1, 2], SQRT: [1], SQUARE: [1],
    SQUARED_DIFFERENCE: [1, 2], SQUEEZE: [1], STRIDED_SLICE: [1, 2, 3, 4], SUB: [1, 2, 3, 4, 5], SUM: [1, 2],
    TANH: [1, 2, 3], TILE: [1, 3], TOPK_V2: [1, 2], TRANSPOSE: [1, 2, 3, 4, 5], TRANSPOSE_CONV: [1, 2, 3],
    UNPACK: [1, 2, 3, 4], WHILE: [1]}
  custom_ops: [MTK_TRANSPOSE_CONV]
  refused_ops: [MTKEXT_LOGISTIC]
  max_rank: 4
  any_rank_ops: [CONV_3D, CONV_3D_TRANSPOSE, AVERAGE_POOL_2D, MAX_POOL_2D]
  max_side: 65535
- <<: *mdla3
  name: MDLA 2.0
  npu: MDLA 2.0
  ops: [AVERAGE_POOL_2D, CONV_2D, DEPTHWISE_CONV_2D, FULLY_CONNECTED, PRELU, TRANSPOSE_CONV]
  custom_ops: []
  refused_ops: [LSTM, RNN, UNIDIRECTIONAL_SEQUENCE_LSTM, UNIDIRECTIONAL_SEQUENCE_RNN,
                BIDIRECTIONAL_SEQUENCE_LSTM, BIDIRECTIONAL_SEQUENCE_RNN]
  any_rank_ops: []
  max_kernel: {CONV_2D: 16, DEPTHWISE_CONV_2D: 8}
  ungrouped: true
# No table of MDLA 5.3 is published.
- name: the MDLA
  backends: [neuron, neuronrt]
  repairs: [fix-shapes, strip-float-edges, cut-postprocess]
  whole_graph: true
  floats: fp16
  dynamic_range: unknown
  large_tensor_bytes: 40000000

- name: the Neuron delegate
  backends: [neuron-stable]
  floats: fp16
  dynamic_range: unknown
  large_tensor_bytes: 40000000
  refused_ops: [BATCH_MATMUL]
  mediatek_ops: true

- name: the Vivante provider
  backends: [onnx-vsinpu, onnx-vsinpu-gpu]
  repairs: [fix-shapes]
  floats: slow
  dynamic_range: unknown
  warms_up: true
- name: the NNAPI provider
  backends: [onnx-nnapi]
  repairs: [fix-shapes, int8-to-uint8]
  floats: slow
  dynamic_range: unknown
  wants_uint8: true
- name: the Neutron provider
  backends: [onnx-neutron]
  repairs: [fix-shapes]
  floats: slow
  dynamic_range: unknown
  doubts_convolutions: true
- name: the Neuron provider
  backends: [onnx-neuron, onnx-neuropilot]
  repairs: [fix-shapes]
  floats: fp16
  dynamic_range: unknown
  large_tensor_bytes: 40000000

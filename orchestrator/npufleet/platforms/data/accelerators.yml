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

# What the vendors' full images hold, oldest first. It stands in for a board's facts where there is no board.
# `providers` are ONNX Runtime's, without "ExecutionProvider"; a SoC has those that its backends name.

imx:
  "5.10.72": {tflite: 2.6.0, onnxruntime: 1.8.2, providers: [Nnapi, VsiNpu]}
  # These two list VsiNpu too, but their Python binding cannot start it.
  "5.15.5": {tflite: 2.6.0, onnxruntime: 1.10.0, providers: [Nnapi]}
  "5.15.32": {tflite: 2.8.0, onnxruntime: 1.10.0, providers: [Nnapi]}
  "5.15.71": {tflite: 2.9.1, onnxruntime: 1.10.0, providers: [Nnapi, VsiNpu]}
  "6.1.1": {tflite: 2.10.0, onnxruntime: 1.10.0, providers: [Nnapi, VsiNpu]}
  "6.1.22": {tflite: 2.10.0, onnxruntime: 1.13.1, providers: [Nnapi]}
  "6.1.36": {tflite: 2.11.1, onnxruntime: 1.13.1, providers: [Nnapi]}
  "6.1.55": {tflite: 2.12.1, onnxruntime: 1.16.1}
  "6.6.3": {tflite: 2.14.0, onnxruntime: 1.16.1}
  "6.6.23": {tflite: 2.15.0, onnxruntime: 1.17.1}
  "6.6.36": {tflite: 2.16.2, onnxruntime: 1.17.1}
  "6.6.52": {tflite: 2.16.2, onnxruntime: 1.17.1}
  "6.12.3": {tflite: 2.18.0, onnxruntime: 1.17.1}
  "6.12.20": {tflite: 2.18.0, onnxruntime: 1.22.0, providers: [VSINPU, Neutron]}
  "6.12.34": {tflite: 2.19.0, onnxruntime: 1.22.0, providers: [VSINPU, Neutron]}
  "6.12.49": {tflite: 2.19.0, onnxruntime: 1.22.0, providers: [VSINPU, Neutron]}
  "6.18.2": {tflite: 2.19.0, onnxruntime: 1.23.2, providers: [VSINPU, Neutron], neutron: 2.2.1}
  "6.18.20": {tflite: 2.19.0, onnxruntime: 1.24.3, providers: [VSINPU, Neutron]}
genio:
  "24.0": {tflite: 2.14.0, onnxruntime: 1.10.0}
  "26.0": {tflite: 2.16.1, onnxruntime: 1.20.2, providers: [Neuron]}

# One entry per way to run a model. The fields are those of `catalogue.BackendSpec`.

vx: &vx
  format: tflite
  accelerator: npu
  libraries: [/usr/lib/libvx_delegate.so]
  device: /dev/galcore
  env: {USE_GPU_INFERENCE: "0"}
  cache_env: {VIV_VX_ENABLE_CACHE_GRAPH_BINARY: "1", VIV_VX_CACHE_BINARY_GRAPH_DIR: "{cache}"}
  hint: NXP's imx-image-full has the VX delegate. If it is in a container, set deploy_launcher.
vx-gpu:
  <<: *vx
  accelerator: gpu
  env: {USE_GPU_INFERENCE: "1"}
  cache_env: {}

onnx-vsinpu: &vsinpu
  format: onnx
  accelerator: npu
  providers: [VSINPUExecutionProvider, VsiNpuExecutionProvider]
  device: /dev/galcore
  env: {USE_GPU_INFERENCE: "0"}
  hint: >-
    BSPs from 6.1.55 to 6.12.3 build ONNX Runtime with no NPU provider.
    Export the model as full-integer TFLite, which every BSP runs on the NPU.
onnx-vsinpu-gpu:
  <<: *vsinpu
  accelerator: gpu
  env: {USE_GPU_INFERENCE: "1"}
onnx-nnapi:
  <<: *vsinpu
  providers: [NnapiExecutionProvider]
  hides_device: true

onnx-cuda:
  format: onnx
  accelerator: gpu
  providers: [CUDAExecutionProvider]
  hint: It needs an NVIDIA GPU and the onnxruntime-gpu package.

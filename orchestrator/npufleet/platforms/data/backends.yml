# One entry per way to run a model. The fields are those of `catalogue.BackendSpec`.

vx: &vx
  format: tflite
  accelerator: npu
  libraries: [/usr/lib/libvx_delegate.so, /usr/lib64/libvx_delegate.so]
  device: /dev/galcore
  env: {USE_GPU_INFERENCE: "0"}
  cache_env: {VIV_VX_ENABLE_CACHE_GRAPH_BINARY: "1", VIV_VX_CACHE_BINARY_GRAPH_DIR: "{cache}"}
  hint: NXP's imx-image-full has the VX delegate. If it is in a container, set deploy_launcher.
vx-gpu:
  <<: *vx
  accelerator: gpu
  env: {USE_GPU_INFERENCE: "1"}
  cache_env: {}

ethosu:
  format: tflite
  accelerator: npu
  libraries: [/usr/lib/libethosu_delegate.so, /usr/lib64/libethosu_delegate.so]
  device: /dev/ethosu0
  compiler: vela
  hint: NXP's imx-image-full has the Ethos-U delegate from BSP 6.1.1 on.

neutron:
  format: tflite
  accelerator: npu
  libraries: [/usr/lib/libneutron_delegate.so, /usr/lib64/libneutron_delegate.so]
  device: /dev/neutron0
  compiler: neutron
  # From 6.6.23 on.
  plain_on_bsp: "6.6.[2-9][0-9]"
  hint: NXP's imx-image-full has the Neutron delegate. If it is in a container, set deploy_launcher.

# The C API is bound for NeuroPilot 6 alone, whose headers are public.
neuron: &neuron
  format: tflite
  accelerator: npu
  engine: neuron
  runtime: neuron-runtime
  libraries:
    - /usr/lib/libneuronusdk_runtime.mtk.so.6*
    - /usr/lib64/libneuronusdk_runtime.mtk.so.6*
    - /usr/lib/aarch64-linux-gnu/libneuronusdk_runtime.mtk.so.6*
  device: /dev/apusys
  compiler: ncc
  hint: >-
    IoT Yocto's demo image has the Neuron Runtime and neuronrt. On Ubuntu 22.04, add ppa:mediatek-genio/genio-public.
    Its packages are not built for 24.04. Install mediatek-libneuron and mediatek-neuron-utils. Install your SoC's
    mediatek-apusys-firmware-genio510, -genio700 or -genio1200. Reboot.
neuronrt:
  <<: *neuron
  engine: neuronrt
  runtime: neuronrt
  libraries: [/usr/sbin/neuronrt, /usr/bin/neuronrt]
neuron-stable:
  format: tflite
  accelerator: npu
  engine: stable
  libraries: [/usr/lib/libneuron_stable_delegate.so, /usr/lib64/libneuron_stable_delegate.so]
  device: /dev/apusys
  experimental: true
  # As in MediaTek's own settings file. The MDLA takes no 32-bit floats.
  options: {allow_fp16: "true", operation_check_mode: "2"}
  # It lists the GPU among its devices, beside the MDLA.
  hides_device: true
  hint: IoT Yocto has the stable delegate from v24.0 on.

tflite-gpu:
  format: tflite
  accelerator: gpu
  libraries: [/usr/lib/gpu_external_delegate.so, /usr/lib64/gpu_external_delegate.so]
  hint: IoT Yocto's demo image has the GPU delegate.
armnn:
  format: tflite
  accelerator: gpu
  libraries: [/usr/lib/libarmnnDelegate.so*, /usr/lib64/libarmnnDelegate.so*]
  # With CpuAcc beside it, Arm NN would move ops to the CPU without a word.
  options: {backends: GpuAcc}
  hint: IoT Yocto v24.0 has Arm NN. For a copy elsewhere, set `delegate` in the inventory.
nnapi:
  format: tflite
  accelerator: npu
  libraries: [/usr/lib/nnapi_external_delegate.so, /usr/lib64/nnapi_external_delegate.so]
  hides_device: true
  hint: IoT Yocto's demo image for the Genio 350 has the NNAPI delegate.

onnx-vsinpu: &vsinpu
  format: onnx
  accelerator: npu
  providers: [VSINPUExecutionProvider, VsiNpuExecutionProvider]
  device: /dev/galcore
  env: {USE_GPU_INFERENCE: "0"}
  hint: >-
    BSPs from 6.1.55 to 6.12.3 build ONNX Runtime with no NPU provider, and on 5.15.5 and 5.15.32 Python
    cannot start the one that is listed.
    Export the model as full-integer TFLite, which every BSP runs on the NPU.
onnx-vsinpu-gpu:
  <<: *vsinpu
  accelerator: gpu
  env: {USE_GPU_INFERENCE: "1"}
onnx-nnapi:
  <<: *vsinpu
  providers: [NnapiExecutionProvider]
  hides_device: true

onnx-neutron:
  format: onnx
  accelerator: npu
  providers: [NeutronExecutionProvider]
  device: /dev/neutron0
  hint: >-
    BSPs before 6.12.20 have no NPU provider, and the later one is meant for language models.
    Export the model as full-integer TFLite.

# With both a library and a provider, the provider is a plugin in that library.
onnx-neuropilot:
  format: onnx
  accelerator: npu
  libraries:
    - /usr/lib/libonnxruntime_providers_neuropilot.so
    - /usr/lib/onnxruntime-neuron/lib/libonnxruntime_providers_neuropilot.so
  providers: [NeuroPilotExecutionProvider]
  device: /dev/apusys
  # Neuron chooses between the GPU and the MDLA.
  hides_device: true
  # As in MediaTek's own benchmark.
  options:
    NEURON_FLAG_USE_FP16: "1"
    NEURON_FLAG_MIN_GROUP_SIZE: "0"
    NEURON_FLAG_OPTIMIZATION_STRING: --opt=2 --num-mdla=1 --reshape-to-4d --interval-coloring-converage=1.0
  hint: MediaTek's ONNX Runtime has this plugin from 1.26 on. Or export the model as TFLite.
onnx-neuron:
  format: onnx
  accelerator: npu
  providers: [NeuronExecutionProvider]
  device: /dev/apusys
  hides_device: true
  options: {NEURON_FLAG_USE_FP16: "1"}
  hint: >-
    ONNX Runtime 1.20 of IoT Yocto v26.0 has this provider. Ubuntu's python3-onnxruntime-neuron needs
    PYTHONPATH=/usr/lib/onnxruntime-neuron/python in deploy_env. Or export the model as TFLite.

onnx-cuda:
  format: onnx
  accelerator: gpu
  providers: [CUDAExecutionProvider]
  hint: It needs an NVIDIA GPU and the onnxruntime-gpu package.

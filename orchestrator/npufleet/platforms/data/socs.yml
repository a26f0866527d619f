# One entry per SoC. The first that matches wins, so an entry stands before any that it extends.
#
# compatible   whole entries of /proc/device-tree/compatible
# soc_id       /sys/devices/soc0/soc_id
# fallback     compatible entries that it shares with a sibling, used when nothing else matches
# backends     what `auto` tries, best first, before the CPU
# on_request   what it offers only to --backend
# cores        where one driver serves an NPU and a GPU: their hardware interrupts (the device tree's SPI + 32)

imx8mp:
  name: i.MX 8M Plus
  family: imx
  compatible: ["fsl,imx8mp"]
  soc_id: i.MX8MP
  npu: Vivante NPU
  backends: [vx, onnx-vsinpu, onnx-nnapi]
  on_request: [vx-gpu]
  cores: {driver: galcore, npu: 45, gpu: 35, backends_without_npu: [vx-gpu, onnx-vsinpu-gpu]}
imx8mn: &vivante-gpu
  name: i.MX 8M Nano
  family: imx
  compatible: ["fsl,imx8mn"]
  soc_id: i.MX8MN
  backends: [vx-gpu, onnx-vsinpu-gpu]
imx8mq: {<<: *vivante-gpu, name: i.MX 8M Quad, compatible: ["fsl,imx8mq"], soc_id: i.MX8MQ}
imx8qm: {<<: *vivante-gpu, name: i.MX 8QuadMax, compatible: ["fsl,imx8qm"], soc_id: i.MX8QM}
imx8qxp: {<<: *vivante-gpu, name: i.MX 8QuadXPlus, compatible: ["fsl,imx8qxp"], soc_id: i.MX8QXP}
imx8mm: {name: i.MX 8M Mini, family: imx, compatible: ["fsl,imx8mm"], soc_id: i.MX8MM}
imx91: {name: i.MX 91, family: imx, compatible: ["fsl,imx91"], soc_id: i.MX91}
imx93:
  name: i.MX 93
  family: imx
  compatible: ["fsl,imx93"]
  soc_id: i.MX93
  npu: Ethos-U65
  compiler_target: ethos-u65-256
  backends: [ethosu]
imx95: &neutron
  name: i.MX 95
  family: imx
  compatible: ["fsl,imx95"]
  soc_id: i.MX95
  npu: Neutron
  compiler_target: imx95
  backends: [neutron, onnx-neutron]
imx943: {<<: *neutron, name: i.MX 943, compatible: ["fsl,imx94", "fsl,imx943"], soc_id: null, compiler_target: imx943}
imx952: {<<: *neutron, name: i.MX 952, compatible: ["fsl,imx952"], soc_id: i.MX952, compiler_target: imx952}

genio350:
  name: Genio 350
  family: genio
  compatible: ["mediatek,mt8365"]
  backends: [tflite-gpu, armnn]
  # The stock image's NNAPI computes on the CPU.
  on_request: [nnapi]
genio700: &neuropilot6
  name: Genio 700
  family: genio
  compatible: ["mediatek,mt8390", "mediatek,mt8390-evk"]
  fallback: ["mediatek,mt8188"]
  npu: MDLA 3.0
  compiler_target: mdla3.0
  backends: [neuron, neuronrt]
  on_request: [neuron-stable, tflite-gpu, armnn]
genio510: {<<: *neuropilot6, name: Genio 510, compatible: ["mediatek,mt8370", "mediatek,mt8370-evk"], fallback: []}
genio1200:
  <<: *neuropilot6
  name: Genio 1200
  compatible: ["mediatek,mt8395"]
  fallback: ["mediatek,mt8195"]
  npu: MDLA 2.0
  compiler_target: mdla2.0
genio720: &neuropilot8
  name: Genio 720
  family: genio
  compatible: ["mediatek,mt8391", "mediatek,mt8391-evk"]
  fallback: ["mediatek,mt8189"]
  npu: MDLA 5.3
  # With the MDLA alone, the compiler gives layout conversions to an EDPA, which this SoC lacks.
  compiler_target: mdla5.3,edma3.6
  second_try: {target: mdla5.3, flags: [--suppress-output, --disallow-bridge]}
  backends: [neuronrt, onnx-neuropilot, onnx-neuron]
  on_request: [neuron-stable, tflite-gpu, armnn]
genio520: {<<: *neuropilot8, name: Genio 520, compatible: ["mediatek,mt8371", "mediatek,mt8371-evk"], fallback: []}
genio360: {<<: *neuropilot8, name: Genio 360, compatible: ["mediatek,mt8366"], fallback: []}

# Any other Linux machine. `facts` gives its soc as null.
generic: {name: Linux, family: generic, backends: [onnx-cuda]}

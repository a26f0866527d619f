# The vendors' offline compilers. The fields are those of `catalogue.CompilerSpec`.

vela:
  name: vela
  makes: ethos-u
  npu_name: the Ethos-U NPU
  on_board: [/usr/bin/vela, /usr/local/bin/vela]
  host_module: ethosu.vela
  host_package: ethos-u-vela
  flags: [--accelerator-config, "{target}"]
  # The defaults of NXP's fork, which is the board's vela. Arm's own has others.
  host_flags: [--config, Arm/vela.ini, --system-config, Ethos_U65_High_End, --memory-mode, Dedicated_Sram,
               --arena-cache-size, "393216"]
  files: [model.tflite, --output-dir, .]
  output: model_vela.tflite
  hint: Add ethos-u-vela to the board's image, or install it on this computer with pip.

neutron:
  name: neutron-converter
  makes: neutron
  npu_name: the Neutron NPU
  setting: neutron_converter
  host_programs: [neutron-converter, neutron_compiler]
  flags: [--target, "{target}"]
  files: [--input, model.tflite, --output, model_neutron.tflite]
  output: model_neutron.tflite
  hint: >-
    Install NXP's eiq-neutron-sdk on this computer, in the version of the board's BSP. Put its converter
    on PATH, or set neutron_converter in the inventory.

ncc:
  name: ncc-tflite
  makes: mdla
  npu_name: MediaTek's MDLA
  setting: ncc_tflite
  on_board: [/usr/sbin/ncc-tflite, /usr/bin/ncc-tflite]
  host_programs: [ncc-tflite]
  flags: ["--arch={target}"]
  float_flags: [--relax-fp32]
  dispensable: {--disallow-bridge: Bridging is disallowed}
  runtime_libraries: [/usr/lib*/libneuronusdk_runtime.mtk.so.*, /usr/lib/*-gnu/libneuronusdk_runtime.mtk.so.*]
  files: [model.tflite, -o, model.dla]
  output: model.dla
  hint: >-
    Set ncc_tflite in the inventory to host/bin/ncc-tflite of MediaTek's Neuron SDK. On Ubuntu, the
    package mediatek-neuron-utils has the tools for NeuroPilot 6 boards.

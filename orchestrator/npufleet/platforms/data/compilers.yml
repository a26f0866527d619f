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
  # The zipped SDK's name, the wheel's, and that of both from 3.2.1 on.
  host_programs: [neutron-converter, neutron_converter, neutron_compiler]
  board_package: neutron
  flags: [--target, "{target}"]
  files: [--input, model.tflite, --output, model_neutron.tflite]
  output: model_neutron.tflite
  hint: >-
    Run `pip install --index-url https://eiq.nxp.com/repository eiq-neutron-sdk==VERSION` on this computer, with
    the version that `dpkg -s neutron` prints on the board. Put its converter on PATH, or set neutron_converter
    in the inventory.

ncc:
  name: ncc-tflite
  makes: mdla
  npu_name: MediaTek's MDLA
  setting: ncc_tflite
  on_board: [/usr/sbin/ncc-tflite, /usr/bin/ncc-tflite]
  host_programs: [ncc-tflite]
  flags: ["--arch={target}"]
  float_flags: [--relax-fp32]
  padding_flag: --suppress-output
  accuracy_flag: --opt-accuracy
  runtime_libraries: [/usr/lib*/libneuronusdk_runtime.mtk.so.*, /usr/lib/*-gnu/libneuronusdk_runtime.mtk.so.*]
  files: [model.tflite, -o, model.dla]
  output: model.dla
  hint: >-
    Set ncc_tflite in the inventory to host/bin/ncc-tflite of MediaTek's Neuron SDK. On Ubuntu 22.04, the package
    mediatek-neuron-utils of ppa:mediatek-genio/genio-public has it for NeuroPilot 6 boards. --backend neuron-stable
    needs no compiler.

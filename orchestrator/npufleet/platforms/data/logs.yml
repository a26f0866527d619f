# Lines that runtimes, drivers and GStreamer print. A line counts for the first kind that it fits, so a
# specific kind stands before a vaguer one. What a pattern matches is quoted to the user.
# A log may be huge or hostile: start each pattern with plain text, and bound every repeat.

# counted     its group is the number of nodes that the delegate took
# loaded      shows that this delegate was loaded
# applied_as  benchmark_model's name for its kind of delegate
delegates:
  vx:
    counted: 'Replacing ([0-9]{1,9}) (?:out of \d{1,9} )?node\(s\) with delegate \(Vx Delegate\)'
    loaded: 'Vx delegate: '
    applied_as: EXTERNAL
  ethosu:
    counted: 'EthosuDelegate(?: delegate)?: ([0-9]{1,9}) nodes delegated out of'
    loaded: 'Ethosu delegate: '
    applied_as: EXTERNAL
  neutron:
    counted: 'NeutronDelegate(?: delegate)?: ([0-9]{1,9}) nodes delegated out of'
    loaded: 'Neutron delegate version: '
    applied_as: EXTERNAL
  neuron-stable:
    loaded: 'Neuron stable delegate version: '
    applied_as: STABLE_DELEGATE

# How a line of no known kind shows that something went wrong.
alarms:
  # A logger's mark for an error, an exception, or a process's death.
  errors:
    - '\b(?:ERR|ERROR|FATAL|CRITICAL|PANIC)\b(?! ?[=:] ?[\d.]{1,20}\s{0,9}$)'
    - '(?:^|[:\]] )[EF](?: \[|\d{4} |/\w| [\w/]{1,200}\.cc?:)'
    - '\[(?:E:|E\]|(?i:error|fatal) {0,3}\])'
    - '(?:[a-zOS]Error|Exception)(?:: |\]|$)'
    - '(?:^|[:\]] ?)(?i:(?:fatal |internal )?error)(?: ?[:!]|$)(?! ?\d{1,9}\.\d)'
    - 'terminate called|Kernel panic|erroneous pipeline|double free|(?:malloc|free)\(\): '
  # Words of failure. They make an error of a line that has no level.
  failures:
    - "(?i:\\b(?:fail(?:s|ed|ure)?|cannot|can't|could not|couldn't|unable to|timed out|not found)\\b)"
    - 'No such (?:file|device)|Permission denied|(?i:out of memory)|undefined symbol|internal (?:fault|error)'
    - '(?:^|[:\]] ?)(?i:error|invalid|unsupported) (?!rate|count)|\bhang\b'
  # Levels below an error. GLib's "WARNING **" is not among them, since NNStreamer reports failures so.
  warnings: ['\b(?:WARN(?:ING)?(?! \*\*)|\w{0,30}[Ww]arning)\b', '(?:^|[:\]] )W(?: |\d{4} )', '\[W:']
  calm:
    - '\b(?:INFO|VERBOSE|DEBUG|TRACE)\b|\[(?:[IV]:|info\])|(?:^|[:\]] )[ID](?: |\d{4} )'
    - '(?i:\b(?:0|no) fail|fail\w{0,4}(?: \w{1,20})? ?[:=] ?0\b(?!x))'

# meaning       "{count}" stands for the number of lines
# consequence   the line reports a failure whose cause, if the log has one, is an earlier line
# fatal         what a harmless line means once an error of a kind in `before` follows, with no other cause
# unless        a pattern anywhere in the log that rules this reading out
kinds:
  # Loading a delegate
  log-neuron-adapter:
    severity: info
    patterns: ['NeuronApi error: unable to open library libneuron_adapter\.so']
    meaning: Neuron looks for its adapter under several names, so runs that succeed print this too
    fatal:
      before: [log-delegate-failed, log-neuron-failed, log-gave-up, log-crash, log-unexplained]
      unless: 'NeuronApi version: |Got device name: '
      meaning: Neuron's adapter library is missing, so the delegate could not start
      hint: Add NeuroPilot's libraries to the image (on Ubuntu, mediatek-libneuron), or their folder to LD_LIBRARY_PATH.
  log-cmdl-library:
    severity: info
    patterns: ['libcmdl[\w.]{0,30}\.so']
    meaning: a complaint of Neuron's tools, which runs that succeed print too
    fatal:
      before: [log-delegate-failed, log-neuron-failed, log-gave-up, log-unexplained]
      meaning: the DLA may need a unit whose library this board lacks, since the program then failed
      hint: Compile it for this SoC's units. On a Genio 520 or 720 that is --arch=mdla5.3,edma3.6.
  log-teflon-device:
    severity: error
    patterns: ["Couldn't open kernel device"]
    meaning: Mesa's Teflon delegate found no NPU that a mainline kernel driver offers
    hint: >-
      It needs a driver such as etnaviv, and access to its node in /dev/dri or /dev/accel. With NXP's galcore
      driver, use the VX delegate.
  log-stable-delegate:
    severity: error
    patterns: ['undefined symbol: tflite_plugin_create_delegate']
    meaning: the library is not an external delegate, so load_delegate cannot load it
    hint: MediaTek's libneuron_stable_delegate.so is such a library. On Genio, compile the model to a DLA.
  log-delegate-missing:
    severity: error
    patterns: ['lib\w{0,40}[dD]elegate[\w.]{0,20}: cannot open shared object file']
    meaning: the delegate's library is not there
    hint: "`deploy doctor` lists the board's delegates. In a container, the library must be inside it."
  log-library-needed:
    severity: error
    patterns:
      - 'error while loading shared libraries: [\w.+-]{1,60}'
      - '(?:Import|OS)Error: [\w./+-]{1,200}: cannot open shared object file'
    meaning: a library that the program needs is not there
    hint: Add its package to the image, or its folder to LD_LIBRARY_PATH.
  log-library-missing:
    severity: warning
    patterns: ['lib[\w.+-]{1,60}: cannot open shared object file']
    meaning: a library is not there, which matters unless the program has another to try
    hint: &add-library Add its package to the image, or its folder to LD_LIBRARY_PATH.
    fatal:
      before: [log-delegate-failed, log-neuron-failed, log-gave-up, log-crash, log-unexplained]
      meaning: a library is not there, and the program then failed
      hint: *add-library
  log-nothing-delegated:
    severity: warning
    patterns:
      - 'EthosuDelegate(?: delegate)?: 0 nodes delegated out of \d{1,9} nodes'
      - 'NeutronDelegate(?: delegate)?: 0 nodes delegated out of \d{1,9} nodes'
      - 'Though (?!XNNPACK)\w{1,30} delegate is explicitly applied, the model graph will not be executed'
    meaning: the delegate loaded and took nothing, so the CPU runs the whole model
    hint: The model must be full-integer, and compiled for an Ethos-U or a Neutron. Try `deploy inspect`.
  log-delegated:
    severity: info
    patterns:
      - 'EthosuDelegate(?: delegate)?: \d{1,9} nodes delegated out of \d{1,9} nodes'
      - 'NeutronDelegate(?: delegate)?: \d{1,9} nodes delegated out of \d{1,9} nodes'
    meaning: >-
      the delegate took part of the graph. A compiler fuses many ops into one node, so this is not a share
      of the work
  log-xnnpack:
    severity: info
    patterns:
      - 'Created TensorFlow Lite XNNPACK delegate for CPU'
      - 'with delegate \(TfLiteXNNPackDelegate\)'
      - 'Explicitly applied XNNPACK delegate'
    meaning: TFLite's own CPU kernels. They are announced in good NPU runs too, and take only what is left
  log-delegate-applied:
    severity: info
    patterns:
      - 'Replacing \d{1,9} (?:out of \d{1,9} )?node\(s\) with delegate \([\w ]{1,40}\)'
      - 'Explicitly applied \w{1,30} delegate, and the model graph will be (?:completely|partially) executed'
    meaning: a delegate holds those nodes. The line does not say which device runs them
  log-delegate-loaded:
    severity: info
    patterns:
      - 'Vx delegate:(?= [\w ]{1,40} set to )'
      - 'Ethosu delegate:(?= [\w ]{1,40} set to )'
      - 'Neutron delegate version'
      - 'Neuron stable delegate version'
      - 'EXTERNAL delegate created'
      - 'STABLE_DELEGATE delegate created'
    meaning: the delegate was loaded. That does not show that the NPU ran anything

  # Vivante: i.MX 8
  log-vx-version:
    severity: error
    patterns: ['HAL (?i:(?:user|kernel) version):? [\d.]{1,30}']
    unless: '(?i)HAL user version:? ([\d.]{1,30})\s[^\n]{0,80}\n?[^\n]{0,40}HAL kernel version:? \1(?![\d.])'
    meaning: the galcore driver and its library differ in version, so nothing can run on the NPU
    hint: Take the kernel's galcore and imx-gpu-viv from one BSP. A container's libraries must match its host's kernel.
  log-vx-device:
    severity: error
    patterns: ['Failed to open device: [\w ]{1,40}, Try again']
    meaning: the Vivante library could not open /dev/galcore
    hint: Load galcore, and let this login open the node. A container needs --device /dev/galcore.
  log-vx-layout:
    severity: info
    patterns: ['HandleLayoutInfer']
    meaning: >-
      VX has no layout rule for that op. That is harmless to answers, but it may add transposes around the op,
      which cost time
  log-vx-outputs:
    severity: info
    patterns: ['warning at CreateOutputsTensor']
    meaning: a remark of the VX graph compiler, which good runs print too
  log-vx-hybrid-convolution:
    severity: warning
    patterns: ['hybrid data type is not supported in (?:Depthwise)?[cC]onv[23]d']
    meaning: >-
      {count} convolutions stay on the CPU. This is a dynamic-range model: its weights are int8, and its
      activations are float
    hint: &full-integer Quantize it to full integer, with calibration photos. Ultralytics names that file *_full_integer_quant.tflite.
  log-vx-hybrid:
    severity: warning
    patterns: ['hybrid data type is not supported in \w{1,30}']
    meaning: "{count} ops stay on the CPU, since this is a dynamic-range model"
    hint: *full-integer
  log-vx-node-failed:
    severity: error
    patterns:
      - '(?:Setup|Check|Create) node\[\d{1,9}\] \w{1,60} fail'
      - 'vsi_nn_op_\w{1,60}\.c:\w{1,30}:\d{1,6}\].{0,9}(?:Error|Invalid|Unsupported).{0,100}'
      - 'Inputs/Outputs data type not support.{0,100}'
    meaning: the VX driver cannot build that node. The number is the driver's own, not the model's
    hint: Export the model without that op or with other shapes around it, or try a newer BSP.
  log-vx-tensor:
    severity: error
    consequence: true
    patterns: ['Create (?:vx )?tensor fail']
    meaning: the VX driver could not make a tensor
    hint: Check that galcore and its library are of one BSP, and that the NPU has memory left.
  log-vx-custom-op:
    severity: info
    patterns: ['Fallback unsupported op 32 to TfLite']
    meaning: a custom op stays on the CPU. It is usually a detector's post-processing, which is harmless
  log-vx-fallback:
    severity: info
    patterns: ['Fallback unsupported op \d{1,9} to TfLite']
    meaning: VX does not know the op of that builtin code, so the CPU runs it. The answer is not affected
  log-vx-graph-failed:
    severity: error
    consequence: true
    patterns: ['Failed to verify graph', 'compile to binary failed']
    meaning: the VX driver could not compile the graph
    hint: >-
      Some models with several outputs fail only with the graph cache: unset
      VIV_VX_ENABLE_CACHE_GRAPH_BINARY and allowed_cache_mode. Otherwise try a newer BSP.
  log-vx-run-failed:
    severity: error
    consequence: true
    patterns: ['Failed to run graph']
    meaning: the VX driver could not run the graph
    hint: Look in `dmesg` for galcore. If `deploy doctor` passes, the fault lies with this model.
  log-vx-axis:
    severity: error
    patterns: ['Map axis failed']
    meaning: the VX graph compiler could not convert an op's axis, and may abort the process
    hint: Try a newer BSP, or another export of the model. Send the vendor the model and this log.
  log-too-hot:
    severity: warning
    patterns: ['System is too hot']
    meaning: the Vivante driver slowed its cores, so timings are not typical
    hint: Cool the board, and repeat.

  # Ethos-U: i.MX 93
  log-ethosu-device:
    severity: error
    patterns: ['Failed to create ethos_u driver']
    meaning: /dev/ethosu0 could not be opened
    hint: Only root may open it on a stock image, so use --become. If it is absent, enable the NPU in the device tree.
  log-ethosu-model:
    severity: error
    patterns: ['Failed to build model, .{0,120}', 'Unsupported vela compiled model']
    meaning: the Ethos-U delegate cannot use this model
    hint: Compile the full-integer source with the board's own vela. The one on PyPI defaults to another NPU.
  log-ethosu-failed:
    severity: error
    consequence: true
    patterns: ['Ethos_u inference failed', 'Failed to invoke ethos_u op']
    meaning: the Ethos-U did not finish its job
    hint: Check that the model was compiled for ethos-u65-256, and look in `dmesg` for ethosu_firmware.
  log-ethosu-running:
    severity: info
    patterns: ["can't change firmware (?:while running|or remote processor is running)"]
    meaning: the Ethos-U's firmware was running already, which does no harm
  log-ethosu-cycles:
    severity: info
    patterns: ['Ethos-u cycle counter(?=: [1-9])']
    meaning: the NPU's own count of cycles for a job. It is above zero, so the NPU ran when this was printed

  # Neutron: i.MX 95
  log-neutron-job:
    severity: error
    patterns: ['fail to create neutron inference job']
    meaning: the Neutron driver refused the job, and a crash may follow
    hint: Take the converter, the driver and the firmware from one SDK version, then convert again.
  log-neutron-init:
    severity: warning
    patterns: ['Neutron hardware init failed']
    meaning: ONNX Runtime's Neutron provider did not start, so the CPU runs the whole model
    hint: It asks for 2 GiB of contiguous memory. Compare CmaFree in /proc/meminfo.
  log-compiler-mismatch:
    severity: error
    patterns: ['[Mm]icrocode version mismatch.{0,140}', 'Incompatible Neuron SDK major version']
    meaning: the model's compiler and the board's driver are of different versions
    hint: Compile again with the SDK that matches the board's BSP.

  # Memory, before the vaguer errors that follow from it
  log-npu-memory:
    severity: error
    patterns:
      - 'Failed to alloc ethos_u buffer'
      - '\[apusys\]\[error\]mem(?:Alloc|Import)(?=.{0,200}Cannot allocate memory)'
    meaning: the NPU ran out of memory
    hint: Shrink the model's input, and stop the NPU's other users. On Genio, try a DLA compiled offline.

  # Neuron: Genio
  log-neuron-buffer:
    severity: error
    patterns: ['memImport: dup fd fail']
    meaning: Neuron Runtime was given a buffer with a wrong file descriptor
    hint: Set `fd` to -1 in each IOBuffer.
  log-neuron-driver:
    severity: error
    patterns: ['memAlloc: alloc mem\([\w/]{1,60}\) fail\(Bad address\)']
    meaning: the APU's driver refused the library's request, as happens when they are of different NeuroPilots
    hint: Install the NeuroPilot of the board's kernel. On a Genio 510, 700 or 1200 that is version 6.
  log-neuron-temp:
    severity: error
    patterns: ['temp_directory_path: .{0,100}']
    meaning: Neuron's compiler looks for Android's temporary folder
    hint: Set TMPDIR to a folder that can be written, such as /tmp.
  log-ncc-import:
    severity: error
    patterns: ['Fail to create tflite context']
    meaning: ncc-tflite cannot read the model, usually for an op or an op's version that it does not know
    hint: "`deploy inspect --target` names such ops, and `ncc-tflite --show-builtin-ops` lists the known ones."
  log-mdla-float:
    severity: error
    patterns: ['MDLA: Cannot support Float32 (?:input|output)']
    meaning: the MDLA has no 32-bit floats
    hint: >-
      Quantize the model. Or allow FP16: --relax-fp32 for ncc-tflite, allow_fp16 for the stable delegate,
      NEURON_FLAG_USE_FP16=1 for ONNX Runtime.
  log-mdla-target:
    severity: error
    patterns: ['unsupported target(?! name)(?:: \w{1,30})?']
    meaning: the DLA needs a unit that this SoC lacks
    hint: Compile it for this SoC's units. On a Genio 520 or 720 that is --arch=mdla5.3,edma3.6.
  log-neuron-session:
    severity: info
    patterns: ['\[apusys\]\[info\](?:apusysSession|construct)']
    meaning: the process opened a session with the NPU's driver, or built a command for it
  log-mtkext-op:
    severity: error
    patterns: ['CUSTOM: MTK(?:EXT)?_\w{1,60}', 'unresolved custom op: MTK(?:EXT)?_\w{1,60}']
    meaning: the model has one of MediaTek's own ops, which this compiler or runtime cannot run
    hint: Convert again with tflite_op_export_spec='builtin_ignore_version'.
  log-mdla-bridge:
    severity: error
    patterns: ['Bridging is disallowed but gap is detected']
    meaning: the model needs a layout conversion, which --disallow-bridge forbids
    hint: Leave that flag out. On a Genio 520 or 720, also name the unit that converts, with --arch=mdla5.3,edma3.6.
  log-mdla-unsupported:
    severity: error
    patterns:
      - 'Cannot find an execution plan'
      - 'MDLA: unsupported operation'
      - 'MDLA: Dimension should be <= \d{1,9}'
      - 'the rank of shape should be in range \[0, 4\]'
    meaning: the MDLA cannot run an op, and a DLA has no CPU to fall back on
    hint: The OP[n] line above names it. A float model needs --relax-fp32. `deploy inspect --target` checks the rest.
  log-neuron-inputs:
    severity: error
    patterns: ['The number of input files should be \d{1,9}', 'The size of input\[\d{1,9}\] should be \d{1,15}']
    meaning: neuronrt's input files do not fit the model
    hint: Give one raw file per tensor. `neuronrt -a MODEL.dla -d` prints the sizes.
  log-mdla-timeout:
    severity: error
    patterns: ['MDLA timeout']
    meaning: the NPU hung
    hint: Reboot the board.
  log-neuron-failed:
    severity: error
    consequence: true
    patterns: ['NEURON_BAD_(?:STATE|DATA)', 'There is a runtime error during inference', 'Inference fail\b']
    meaning: Neuron failed. The cause is usually on an earlier line
    hint: Look above for [apusys][error]. A DLA must be compiled for this MDLA and this major version of Neuron.
  log-firmware-crash:
    severity: error
    patterns: ['Unhandled Exception in EL3']
    meaning: the secure firmware crashed
    hint: Reset the board, and send the vendor this log with `deploy doctor --bundle`.

  # TFLite
  log-needs-delegate:
    severity: error
    patterns: ['unresolved custom op: (?:ethos-u|NeutronGraph|NeutronOp)']
    meaning: the model is compiled for an NPU whose delegate is not loaded
    hint: Load that delegate. The CPU needs the uncompiled model.
  log-custom-op:
    severity: error
    patterns: ['unresolved custom op: [\w-]{1,60}']
    meaning: the runtime has no kernel for that op
    hint: Export the model with builtin ops only.
  log-op-too-new:
    severity: error
    patterns: ["Didn't find op for builtin opcode '\\w{1,60}' version '\\d{1,9}'"]
    meaning: the op is newer than the board's TFLite
    hint: Convert with a TensorFlow of the board's version, or update the BSP.
  log-dynamic-shape:
    severity: warning
    patterns: ['only supports static-sized tensors', 'Dynamic shape is not supported for now']
    meaning: the accelerator refuses a tensor that has no fixed size
    hint: &fixed-shape Export the model with a fixed shape and a batch of 1.
    fatal:
      before: [log-delegate-failed, log-fallback-disallowed]
      meaning: the accelerator refused a tensor that has no fixed size, and the program then failed
      hint: *fixed-shape
  log-fallback-disallowed:
    severity: error
    patterns: ['Disallowed CPU fallback detected', 'contains graph nodes that are assigned to the default CPU EP']
    meaning: the whole graph was required on the accelerator, and some of it stayed on the CPU
    hint: "`deploy verify` names the ops that stay."
  log-delegate-failed:
    severity: error
    consequence: true
    patterns: ['Failed to apply (?:\w{1,40} )?delegate', 'Restored original execution plan', 'Failed to load delegate']
    meaning: the delegate could not start, or could not prepare the graph
    hint: The lines above say why. `deploy doctor` shows whether it works with another model.
  log-invoke-failed:
    severity: error
    consequence: true
    patterns: ['Node number \d{1,9} \([\w -]{1,60}\) failed to (?:invoke|prepare)']
    meaning: that node failed. A delegate's whole partition counts as one node
    hint: The lines above say why. Try --backend cpu, to tell the model's fault from the delegate's.
  log-op-refused:
    severity: info
    patterns:
      - 'OP \w{1,60} \(v\d{1,3}\) is not supported.{0,160}'
      - 'Operator \w{1,60} \(v\d{1,3}\) refused by NNAPI delegate.{0,160}'
      - 'refused by NNAPI delegate'
      # The VX delegate's reasons.
      - 'ERROR: [\w /]{1,60} (?:inputs?|outputs?|quantization|weights?)(?: type)? (?:is|are) not supported(?: in \w{1,30})?'
      - 'ERROR: (?:batch|ellipsis_mask > 0|new_axis_mask > 0) is not supported.{0,30}'
      - "ERROR: (?:vx-delegate doesn't|Does not|conv3d could not) support .{1,100}"
      - 'ERROR: [\w ]{0,30}(?:dele|dela)gate only support .{1,100}'
      - 'ERROR: [\w ,]{1,50}tensor (?:must be const|is only supported).{0,30}'
    meaning: the delegate refused an op, so the CPU runs it. This is not fatal, even where it says ERROR
  log-cpuinfo:
    severity: info
    patterns: ['Error in cpuinfo: prctl\(PR_SVE_GET_VL\) failed']
    meaning: noise from a test for a CPU feature, which good runs print too

  # ONNX Runtime
  log-provider-missing:
    severity: warning
    patterns: ["Specified provider '\\w{1,60}' is not in available provider names", 'Unknown Provider Type']
    meaning: this build of ONNX Runtime lacks the provider, and goes on without it
    hint: >-
      NXP's BSPs from 6.1.55 to 6.12.3 have no NPU provider, and later ones spell it VSINPUExecutionProvider.
      `deploy facts` lists the board's.
  log-nnapi-types:
    severity: warning
    patterns: ['\[\w{1,40}\] (?:A )?Input type: \[3\](?: B Input type: \[\d{1,2}\])? is not supported for now']
    meaning: the NNAPI provider wants uint8 activations, and type 3 is int8, so that op stays on the CPU
    hint: Quantize with activation_type=QuantType.QUInt8, or export the model as full-integer TFLite.
  log-provider-refused:
    severity: info
    patterns: ['\[\w{1,40}\] .{0,120} is not supported for now']
    meaning: the provider refused that op, so the CPU runs it
  log-provider-fallback:
    severity: warning
    patterns: ["Falling back to \\['CPUExecutionProvider'\\]"]
    meaning: the provider failed, and the CPU runs the whole model
    hint: The "EP Error" above says why.
  log-all-on-cpu:
    severity: info
    patterns: ['All nodes placed on \[CPUExecutionProvider\]']
    meaning: no accelerator has any part of this session
  log-provider-placed:
    severity: info
    patterns: ['placed on \[\w{1,60}\]\. Number of nodes: \d{1,9}']
    meaning: where ONNX Runtime put the nodes. A compiled partition counts as one
  log-onnx-too-new:
    severity: error
    patterns: ['Unsupported model IR version: \d{1,9}, max supported IR version: \d{1,9}', 'is till opset \d{1,9}']
    meaning: the model is newer than the board's ONNX Runtime
    hint: Export it again with an IR version and an opset within that limit.
  log-cuda-copies:
    severity: info
    patterns: ['Memcpy nodes are added to the graph']
    meaning: tensors are copied between the CPU and an NVIDIA GPU, which costs time. No i.MX or Genio has CUDA

  # GStreamer and NNStreamer
  log-accl-cpu:
    severity: info
    patterns: ['accl = cpu']
    meaning: >-
      this does not mean that the CPU ran the model. NNStreamer prints its `accelerator` property, whose
      default is cpu, before the model loads; the delegate is chosen by `custom=`, which never changes it
    hint: "`deploy pipeline --launch 'PIPELINE'` reads the NPU's own counter around your pipeline."
  log-accl-other:
    severity: info
    patterns: ['accl = \w{1,20}']
    meaning: NNStreamer repeats its `accelerator` property. That selects no delegate, and proves nothing
    hint: The delegate is chosen by `custom=`. `deploy pipeline MODEL --print` shows how.
  log-nnstreamer-no-library:
    severity: error
    patterns: ['No shared lib for external delegate']
    meaning: tensor_filter was told to use an external delegate, but not which
    hint: Add ExtDelegateLib:LIBRARY to `custom=`. `deploy pipeline MODEL --print` shows how.
  log-nnstreamer-no-delegates:
    severity: error
    patterns: ['NNStreamer was built without external delegate']
    meaning: this NNStreamer cannot load an NPU's delegate
    hint: Use the NNStreamer of the vendor's BSP.
  log-nnstreamer-framework:
    severity: error
    patterns: ['Cannot identify the given neural network framework, [\w-]{1,40}']
    meaning: the image lacks NNStreamer's sub-plugin for that framework, or its name is misspelt
    hint: Add the sub-plugin's package, such as nnstreamer-tensorflow-lite. `nnstreamer-check` lists the board's.
  log-no-display:
    severity: error
    patterns: ['Could not initialise Wayland output', 'Failed to (?:connect to the wayland display|create GstWlDisplay)']
    meaning: waylandsink found no compositor
    hint: Start Weston, and set WAYLAND_DISPLAY to its socket, such as /run/wayland-0. Or end in fakesink.
  log-caps-after-filter:
    severity: error
    consequence: true
    patterns: ["could not link tensor_?filter\\w{0,9} to [\\w-]{1,60}"]
    meaning: the caps or the element after tensor_filter differ from the model's output
    hint: Give them the output's type and dimensions, innermost first, or leave the caps out. `deploy inspect` shows both.
  log-element-missing:
    severity: error
    patterns: ['no element "[\w-]{1,60}"']
    meaning: GStreamer lacks the plugin of that element
    hint: "`deploy pipeline --launch 'PIPELINE'` names each missing plugin."
  log-caps-before-filter:
    severity: error
    consequence: true
    patterns: ['could not link [\w-]{1,60} to tensor_?filter\w{0,9}']
    meaning: the tensors before tensor_filter differ from the model's input
    hint: Check their size, format and type against `deploy inspect`.
  log-caps-mismatch:
    severity: error
    consequence: true
    patterns: ['reason not-negotiated', 'could not link [\w-]{1,60} to [\w-]{1,60}']
    meaning: two elements of the pipeline have no format in common
    hint: Check the caps between them. Those before tensor_filter must fit the model's input, and those after it its output.
  log-nnshark-command:
    severity: warning
    patterns: ['nnshark: (?:command )?not found']
    meaning: NNShark has no executable. It is a set of GStreamer tracers, which GST_TRACERS turns on
    hint: "`deploy pipeline` runs a pipeline under them."

  # Any program
  log-numpy-mismatch:
    severity: error
    patterns: ['A module that was compiled using NumPy 1\.x cannot be run in', '_ARRAY_API not found']
    meaning: the runtime was built for numpy 1, and numpy 2 is installed
    hint: Install 'numpy<2'.
  log-crash:
    severity: error
    consequence: true
    patterns: ['Segmentation fault', 'Caught SIGSEGV', 'Bus error', 'Illegal instruction', 'Aborted(?: \(core dumped\)|\s{0,9}$)']
    meaning: native code crashed
    hint: If the model runs on the CPU, suspect the delegate. Send the vendor this log with `deploy doctor --bundle`.
  log-killed:
    severity: error
    patterns: ['Out of memory: Killed process.{0,60}', '^Killed\s{0,9}$']
    meaning: the process was killed, usually by the kernel for want of memory
    hint: Look in `dmesg`. Use a smaller model or input, or stop other programs.
  log-gave-up:
    severity: error
    consequence: true
    patterns:
      - 'Benchmarking failed'
      - 'Failed to (?:allocate tensors|invoke)'
      - 'Fail to compile'
      - 'Internal data stream error'
      - "pipeline doesn't want to preroll"
      - 'Failed to set pipeline to PAUSED'
    meaning: the program gave up
    hint: The lines above say why.

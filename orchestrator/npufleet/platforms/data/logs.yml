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
    counted: 'EthosuDelegate: ([0-9]{1,9}) nodes delegated out of'
    loaded: 'Ethosu delegate: '
    applied_as: EXTERNAL
  neutron:
    counted: 'NeutronDelegate(?: delegate)?: ([0-9]{1,9}) nodes delegated out of'
    loaded: 'Neutron delegate version: '
    applied_as: EXTERNAL
  neuron-stable:
    loaded: 'Neuron stable delegate version: '
    applied_as: STABLE_DELEGATE

kinds:
  # Loading a delegate
  log-neuron-adapter:
    severity: info
    patterns: ['NeuronApi error: unable to open library libneuron_adapter\.so']
    meaning: noise, which also appears in runs that succeed
  log-cmdl-library:
    severity: info
    patterns: ['libcmdl[\w.]{0,30}\.so']
    meaning: a complaint of Neuron's tools that does no harm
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
  log-library-missing:
    severity: warning
    patterns: ['lib[\w.+-]{1,60}: cannot open shared object file']
    meaning: a library is not there, which matters unless the program has another to try
    hint: Add its package to the image, or its folder to LD_LIBRARY_PATH.
  log-nothing-delegated:
    severity: warning
    patterns:
      - 'EthosuDelegate: 0 nodes delegated out of \d{1,9} nodes'
      - 'NeutronDelegate(?: delegate)?: 0 nodes delegated out of \d{1,9} nodes'
      - 'Though (?!XNNPACK)\w{1,30} delegate is explicitly applied, the model graph will not be executed'
    meaning: the delegate loaded and took nothing, so the CPU runs the whole model
    hint: The model must be full-integer, and compiled for an Ethos-U or a Neutron. Try `deploy inspect`.
  log-delegated:
    severity: info
    patterns:
      - 'EthosuDelegate: \d{1,9} nodes delegated out of \d{1,9} nodes'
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
  log-vx-layout:
    severity: info
    patterns: ['HandleLayoutInfer', 'warning at CreateOutputsTensor']
    meaning: noise from the VX graph compiler, which good runs print too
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
    patterns: ['Failed to verify graph', 'compile to binary failed']
    meaning: the VX driver could not compile the graph
    hint: >-
      Some models with several outputs fail only with the graph cache: unset
      VIV_VX_ENABLE_CACHE_GRAPH_BINARY and allowed_cache_mode. Otherwise try a newer BSP.
  log-vx-run-failed:
    severity: error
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
    patterns: ['Ethos_u inference failed', 'Failed to invoke ethos_u op']
    meaning: the Ethos-U did not finish its job
    hint: Check that the model was compiled for ethos-u65-256, and look in `dmesg` for ethosu_firmware.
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
    patterns: ['Microcode version mismatch.{0,140}', 'Incompatible Neuron SDK major version']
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
    hint: Leave that flag out, or take the device's padded layout with --suppress-output.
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
    hint: Export the model with a fixed shape and a batch of 1.
  log-fallback-disallowed:
    severity: error
    patterns: ['Disallowed CPU fallback detected', 'contains graph nodes that are assigned to the default CPU EP']
    meaning: the whole graph was required on the accelerator, and some of it stayed on the CPU
    hint: "`deploy verify` names the ops that stay."
  log-delegate-failed:
    severity: error
    patterns: ['Failed to apply delegate', 'Restored original execution plan']
    meaning: the delegate could not prepare the graph
    hint: The lines above say why. `deploy doctor` shows whether it works with another model.
  log-invoke-failed:
    severity: error
    patterns: ['Node number \d{1,9} \([\w -]{1,60}\) failed to (?:invoke|prepare)']
    meaning: that node failed. A delegate's whole partition counts as one node
    hint: The lines above say why. Try --backend cpu, to tell the model's fault from the delegate's.
  log-op-refused:
    severity: info
    patterns:
      - 'OP \w{1,60} \(v\d{1,3}\) is not supported'
      - 'ERROR: \w{1,20} (?:input|output) is not supported'
      - 'refused by NNAPI delegate'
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
  log-element-missing:
    severity: error
    patterns: ['no element "[\w-]{1,60}"']
    meaning: GStreamer lacks the plugin of that element
    hint: "`deploy pipeline --launch 'PIPELINE'` names each missing plugin."
  log-caps-mismatch:
    severity: error
    patterns: ['reason not-negotiated', 'could not link [\w-]{1,60} to [\w-]{1,60}']
    meaning: two elements of the pipeline have no format in common
    hint: Check the size, format and type before tensor_filter against the model's input.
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
    patterns: ['Segmentation fault', 'Caught SIGSEGV']
    meaning: native code crashed
    hint: If the model runs on the CPU, suspect the delegate. Send the vendor this log with `deploy doctor --bundle`.

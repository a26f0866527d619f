# What the simulated delegate calls itself, prints and counts in each vendor's place.
# Every log line is one that the vendor's delegate prints. delegate.py explains the keys.

vx-gpu: &vx
  name: Vx Delegate
  options:
    allowed_cache_mode: 0
    device_id: 0
    allowed_builtin_code: 0
    error_during_init: 0
    error_during_prepare: 0
    error_during_invoke: 0
  load_lines:
    - "INFO: Vx delegate: allowed_cache_mode set to {option.allowed_cache_mode}."
    - "INFO: Vx delegate: device num set to {option.device_id}."
    - "INFO: Vx delegate: allowed_builtin_code set to {option.allowed_builtin_code}."
    - "INFO: Vx delegate: error_during_init set to {option.error_during_init}."
    - "INFO: Vx delegate: error_during_prepare set to {option.error_during_prepare}."
    - "INFO: Vx delegate: error_during_invoke set to {option.error_during_invoke}."
  fallback_line: "WARNING: Fallback unsupported op {0} to TfLite"
  noise_lines:
    - "W [HandleLayoutInfer:332]Op 162: default layout inference pass."
  invoke_failure_line: "ERROR: Failed to run graph"
  interrupt: "galcore:0"
  gpu_interrupt: "galcore:0"

vx:
  <<: *vx
  interrupt: "galcore:3d-1"
  gpu_variable: USE_GPU_INFERENCE
  cache_variable: VIV_VX_ENABLE_CACHE_GRAPH_BINARY
  cache_folder_variable: VIV_VX_CACHE_BINARY_GRAPH_DIR
  cache_failure_line: "ERROR: Failed to verify graph"

ethosu:
  name: EthosuDelegate
  compiled_op: ethos-u
  options:
    device_name: /dev/ethosu0
  load_lines:
    - "INFO: Ethosu delegate: device_name set to {option.device_name}."
  partition_line: "INFO: EthosuDelegate: {0} nodes delegated out of {1} nodes with {2} partitions."
  invoke_failure_line: Ethos_u inference failed
  cycle_switch: option.enable_cycle_counter
  cycle_line: "Ethos-u cycle counter: {0}"

# As on BSP 6.18, where a plain model gets no nodes.
neutron:
  name: NeutronDelegate
  compiled_op: NeutronGraph
  compiled_only: true
  partition_line: "INFO: NeutronDelegate delegate: {0} nodes delegated out of {1} nodes with {2} partitions."
  invoke_failure_line: fail to create neutron inference job
  interrupt: imx-neutron-mailbox

# The Neuron Runtime's C API.
neuron:
  name: Simulated runtime
  source: neuron.c
  interrupt: apu_ipi

neuron-stable:
  name: Simulated delegate
  source: neuron.c
  interrupt: apu_ipi
  load_lines:
    - "INFO: Got device name: mtk-gpu"
    - "INFO: Got device name: mtk-mdla"

# For delegates whose log lines and counters are not known: Genio's GPU, Arm NN and NNAPI.
silent:
  name: Simulated delegate

# The hardware signals that count as proof, by SoC. A SoC that is not listed has none.
#
# counter        the NPU's line in /proc/interrupts
# gpu_counter    the GPU's, to tell which of the two the driver used
# job_count      a line that the delegate prints for each job, once `options` ask for it
# whole_apu      `counter` is shared with other units, and proves only a model compiled for the NPU alone
# when_flat      what a counter that does not move may mean

imx8mp:
  counter: galcore:3d-1
  gpu_counter: galcore:0
  when_flat: Check that the device tree enables the NPU, and that the application does not set USE_GPU_INFERENCE=1.
# Its second Vivante core is a GPU too.
imx8qm: {gpu_counter: "galcore:3d-1"}
imx93:
  job_count:
    backend: ethosu
    options: {enable_cycle_counter: "true"}
    pattern: 'Ethos-u cycle counter: (\d{1,20})'
    unit: cycles
imx95:
  counter: imx-neutron-mailbox
  when_flat: Some versions of the Neutron driver poll and raise no interrupt, so this is no disproof.
# The mailbox interrupt by which the APU answers each job, from the source of MediaTek's apusys driver.
genio700: &apu
  counter: apu_ipi
  whole_apu: true
  when_flat: Some versions of the APU's firmware are polled and raise no interrupt, so this is no disproof.
genio510: *apu
genio1200: *apu
genio720: *apu
genio520: *apu
genio360: *apu

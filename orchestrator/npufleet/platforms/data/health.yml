# What `doctor` expects of a SoC, beyond the libraries and device nodes of its backends.
#
# firmware     the file that the NPU's driver loads
# debugfs      a file of the driver's that shows its load
# no_device    what to do when the NPU's device node is absent
# extra        further files for a support bundle

imx8mp:
  debugfs: /sys/kernel/debug/gc/clients
  no_device: >-
    Check that the device tree enables the NPU and that galcore is loaded. A mainline kernel has etnaviv
    in its place, which the VX delegate cannot use.
  extra: [/sys/kernel/debug/gc/version, /sys/kernel/debug/gc/info]
imx93:
  firmware: /lib/firmware/ethosu_firmware
  no_device: >-
    The NPU is optional on the i.MX 93, and some vendors ship it turned off. Enable it in the device tree;
    on PHYTEC's boards, with the overlay imx93-phycore-npu.dtbo.
  extra: [/sys/devices/platform/imx93-lpm/mode]
imx95:
  firmware: /lib/firmware/NeutronFirmware.elf
  extra: [/sys/module/neutron/parameters/use_irq]

genio700: &apusys
  no_device: Boot with the device tree overlay apusys.dtbo, which adds the NPU.
genio510: *apusys
genio1200: *apusys
genio720: *apusys
genio520: *apusys

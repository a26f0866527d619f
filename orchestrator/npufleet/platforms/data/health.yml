# What `doctor` expects of a SoC, beyond the libraries and device nodes of its backends.
#
# firmware     the file that the NPU's driver loads
# debugfs      a file of the driver's that shows its load
# no_device    what to do when the NPU's device node is absent
# files        further files of the firmware's package, and in `no_files` what to do without them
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

genio720: &apusys
  no_device: Boot with the device tree overlay apusys.dtbo, which adds the NPU.
  extra: [/sys/class/misc/apusys/queue/dla_task_num]
genio520: *apusys
genio360: *apusys
# ncc-tflite learns from /etc/nhw which MDLA the board has.
genio510: &neuropilot6
  <<: *apusys
  no_device: >-
    On IoT Yocto, boot with the device tree overlay apusys.dtbo, which adds the NPU. On Ubuntu, install your SoC's
    mediatek-apusys-firmware package, and reboot.
  files: [/etc/nhw]
  no_files: >-
    On Ubuntu 22.04, install mediatek-apusys-firmware-genio510, -genio700 or -genio1200 from
    ppa:mediatek-genio/genio-public, and reboot.
genio700: {<<: *neuropilot6, files: [/etc/nhw, /lib/firmware/mediatek/mt8390/apusys.sig.img]}
genio1200: {<<: *neuropilot6, files: [/etc/nhw, /lib/firmware/mediatek/mt8395/apusys.sig.img]}

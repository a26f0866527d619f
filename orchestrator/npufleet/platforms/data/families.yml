# bsp            how its version is read: the first rule whose `os` matches ID in /etc/os-release
# gpu_counters   globs of the counters that a GPU moves. But for the SoC's own NPU line, none is proof

imx:
  # VERSION_ID lacks the patch level, and features change within a kernel series.
  bsp: [{os: "*", source: kernel, pattern: '\d+\.\d+\.\d+'}]
  gpu_counters: ["galcore:0", "galcore:2d*", "/sys/kernel/debug/gc/*", "*.gpu*", "*mali*"]
genio:
  gpu_counters: ["*.gpu*", "*mali*", "panfrost*"]
  bsp: [{os: "*", source: os_version, pattern: '\d+(\.\d+)*'}]
generic:
  bsp: []

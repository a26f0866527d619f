# How a family's BSP version is read: the first rule whose `os` matches ID in /etc/os-release.

imx:
  # VERSION_ID lacks the patch level, and features change within a kernel series.
  bsp: [{os: "*", source: kernel, pattern: '\d+\.\d+\.\d+'}]
genio:
  bsp: [{os: "*", source: os_version, pattern: '\d+(\.\d+)*'}]
generic:
  bsp: []

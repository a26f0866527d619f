"""Build an aarch64 guest for QEMU from Debian's packages: BusyBox, Dropbear, Python and the runtimes.

It is shaped like a stock board: root has no password, there is no SFTP, and the disk is ext4. It needs no
root rights here, and leaves this computer's own packages and architectures as they are.
"""

from __future__ import annotations

import lzma
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

FOLDER = Path(__file__).resolve().parent.parent / ".envs" / "guest"

_PACKAGES = ("busybox-static", "dropbear-bin", "python3", "libstdc++6")
_KERNEL = "linux-image-cloud-arm64"
_MODULES = ("virtio_mmio", "virtio_blk", "virtio_net", "ext4")
_PLATFORMS = ("manylinux_2_34", "manylinux_2_28", "manylinux_2_27", "manylinux2014")

_EARLY_INIT = """#!/bin/busybox sh
for module in /modules/*; do /bin/busybox insmod $module; done
/bin/busybox mount -t devtmpfs dev /dev
/bin/busybox mount -t ext4 /dev/vda /disk
exec /bin/busybox switch_root /disk /bin/busybox init
"""
_FILES = {
    "etc/passwd": "root::0:0:root:/root:/bin/sh\n",
    "etc/group": "root:x:0:\n",
    "etc/os-release": 'NAME="Test guest"\nVERSION_ID=1\n',
    "etc/inittab": "::sysinit:/bin/busybox sh /etc/start\n::respawn:/usr/sbin/dropbear -F -E -B\n"
    "::shutdown:/bin/busybox umount -a -r\n",
    "etc/start": """/bin/busybox mount -t proc proc /proc
/bin/busybox --install -s
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
mount -t tmpfs tmp /tmp
hostname guest
ifconfig lo 127.0.0.1
# QEMU's own network gives its guest this address.
ifconfig eth0 10.0.2.15 netmask 255.255.255.0
key=/etc/dropbear/dropbear_ed25519_host_key
[ -e $key ] || dropbearkey -t ed25519 -f $key
sync
""",
}


def run(*command: str | Path, **options: object) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def unpack_packages(work: Path, root: Path, kernel: Path) -> None:
    """Download for arm64 with an apt state of our own."""
    for folder in ("lists/partial", "archives/partial"):
        (work / folder).mkdir(parents=True)
    (work / "status").touch()
    settings = {
        **dict.fromkeys(("APT::Architecture", "APT::Architectures"), "arm64"),
        "Dir::State::Lists": work / "lists",
        "Dir::State::Status": work / "status",
        "Dir::Cache": work,
        "Debug::NoLocking": 1,
        "APT::Sandbox::User": "root",
    }
    apt = [f"-o{name}={value}" for name, value in settings.items()]
    # A third party's repository may have nothing for arm64, which does not matter.
    subprocess.run(["apt-get", *apt, "-qq", "update"], check=False)
    run("apt-get", *apt, "-qqy", "install", "--download-only", "--no-install-recommends", *_PACKAGES)
    for package in (work / "archives").glob("*.deb"):
        run("dpkg", "-x", package, root)
    (image,) = re.findall(r"Depends: (linux-image\S+)", run("apt-cache", *apt, "depends", _KERNEL))
    run("apt-get", *apt, "-qq", "download", image, cwd=work)
    run("dpkg", "-x", next(work.glob("linux-image*.deb")), kernel)


def install_wheels(root: Path) -> None:
    version = (root / "usr/bin/python3").resolve().name.removeprefix("python")
    has_tflite_runtime = tuple(map(int, version.split("."))) < (3, 12)
    wheels = ["tflite-runtime==2.14.0", "numpy<2"] if has_tflite_runtime else ["ai-edge-litert", "numpy"]
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "-q",
        "--only-binary=:all:",
        "--no-warn-conflicts",
        f"--python-version={version}",
    ]
    pip += [f"--platform={platform}_aarch64" for platform in _PLATFORMS]
    run(*pip, "--target", root / "usr/lib/python3/dist-packages", *wheels, "pillow")
    if version == f"{sys.version_info.major}.{sys.version_info.minor}":
        # An emulated processor would take half a minute over this.
        run(sys.executable, "-m", "compileall", "-qq", root / f"usr/lib/python{version}")


def write_initrd(work: Path, root: Path, kernel: Path) -> None:
    """It loads the drivers that this kernel has as modules, each after those that it needs."""
    early = work / "early"
    for folder in ("bin", "dev", "disk", "modules"):
        (early / folder).mkdir(parents=True)
    shutil.copy(root / "bin/busybox", early / "bin")
    files = {path.name.partition(".")[0].replace("-", "_"): path for path in kernel.rglob("*.ko*")}
    modules: dict[str, bytes] = {}
    order: list[str] = []

    def add(name: str) -> None:
        if name in files and name not in order:
            data = files[name].read_bytes()
            modules[name] = lzma.decompress(data) if files[name].suffix == ".xz" else data
            needs = re.search(rb"\0depends=([\w,-]*)\0", modules[name])
            for needed in needs[1].decode().split(",") if needs else ():
                add(needed.replace("-", "_"))
            order.append(name)

    for name in _MODULES:
        add(name)
    for number, name in enumerate(order):
        (early / "modules" / f"{number:02}-{name}.ko").write_bytes(modules[name])
    (early / "init").write_text(_EARLY_INIT)
    (early / "init").chmod(0o755)
    names = "\n".join(str(path.relative_to(early)) for path in sorted(early.rglob("*")))
    run("busybox", "cpio", "-o", "-H", "newc", "-F", FOLDER / "initrd", input=names, cwd=early)


def write_disk(root: Path) -> None:
    for folder in ("proc", "sys", "dev", "tmp", "root", "sbin", "etc/dropbear"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    for path, text in _FILES.items():
        (root / path).write_text(text)
    run("mke2fs", "-qF", "-t", "ext4", "-d", root, FOLDER / "disk.img", "700M")


def main() -> None:
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    stamp, recipe = FOLDER / "ready", Path(__file__).read_text()
    if stamp.exists() and stamp.read_text() == recipe:
        return
    print("Building the aarch64 guest", flush=True)
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        root, kernel = work / "root", work / "kernel"
        unpack_packages(work, root, kernel)
        if not (root / "bin/busybox").exists():
            # Newer releases keep everything under /usr.
            for name in ("bin", "sbin", "lib"):
                (root / name).symlink_to(f"usr/{name}")
        install_wheels(root)
        shutil.copy(next(kernel.rglob("vmlinuz*")), FOLDER / "kernel")
        write_initrd(work, root, kernel)
        write_disk(root)
    stamp.write_text(recipe)


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.CalledProcessError) as fault:
        print(f"The aarch64 guest could not be built, so its tests will skip: {fault}")

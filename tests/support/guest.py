"""The aarch64 guest under QEMU. It has a kernel of its own, so it is the one board that a test may reboot."""

import contextlib
import socket
import subprocess
import time

from support import needs
from support.servers import free_port

IMAGES = needs.PROJECT / ".envs" / "guest"
_BOOT_S = 180


class Guest:
    """It can reach nothing, and only its SSH port can be reached, on loopback."""

    def __init__(self, folder):
        if not (IMAGES / "ready").exists():
            needs.missing("the aarch64 guest", "make test-slow, on Debian")
        self.folder, self.port, self._process = folder, free_port(), None
        subprocess.run(["cp", "--sparse=always", IMAGES / "disk.img", folder], check=True)

    def inventory_vars(self):
        return {"ansible_host": "127.0.0.1", "ansible_port": self.port, "ansible_user": "root"}

    def power_on(self):
        command = [
            needs.program("qemu-system-aarch64", "qemu-system-arm"),
            *("-M", "virt", "-cpu", "cortex-a53", "-m", "384", "-nodefaults", "-display", "none"),
            *("-kernel", IMAGES / "kernel", "-initrd", IMAGES / "initrd", "-append", "console=ttyAMA0 quiet"),
            *("-serial", f"file:{self.folder / 'console.log'}"),
            *("-drive", f"file={self.folder / 'disk.img'},format=raw,if=none,id=disk"),
            *("-netdev", f"user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:{self.port}-:22"),
            *("-device", "virtio-blk-device,drive=disk", "-device", "virtio-net-device,netdev=net"),
        ]
        self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        deadline = time.monotonic() + _BOOT_S
        while not self._answers():
            alive = self._process.poll() is None and time.monotonic() < deadline
            assert alive, (self.folder / "console.log").read_text(errors="replace")
            time.sleep(0.5)

    def cut_power(self):
        """Whatever the guest's kernel had not written to its disk is lost."""
        if self._process:
            self._process.kill()
            self._process.wait()

    def _answers(self):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 2) as link:
            return link.recv(4) == b"SSH-"
        return False

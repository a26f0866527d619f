"""A path's status, with the fields of Ansible's `stat`."""

from __future__ import annotations

import contextlib
import os
import stat

from npufleet_agent.calls import call
from npufleet_agent.hashes import stream_hash
from npufleet_agent.protocol import Message
from npufleet_agent.session import Session
from npufleet_agent.system.paths import explained, resolved

_KINDS = ("dir", "chr", "blk", "reg", "fifo", "lnk", "sock")
_BITS = [f"{right}{who}" for who in ("usr", "grp", "oth") for right in "rwx"] + ["suid", "sgid"]
_ACCESS = {"readable": os.R_OK, "writeable": os.W_OK, "executable": os.X_OK}


@call
def describe(session: Session, path: str, follow: bool, checksum: str | None) -> Message:
    """`checksum` names the hash to take of a regular file."""
    path = resolved(path, variables=True)
    with explained(path):
        try:
            status = os.stat(path, follow_symlinks=follow)
        except (FileNotFoundError, NotADirectoryError):
            return {"exists": False}
        found: Message = {"exists": True, "path": path, "mode": f"{stat.S_IMODE(status.st_mode):04o}"}
        for name in ("uid", "gid", "size", "dev", "nlink", "atime", "mtime", "ctime", "blocks"):
            found[name] = getattr(status, f"st_{name}")
        found.update(inode=status.st_ino, block_size=status.st_blksize, device_type=status.st_rdev)
        found.update({f"is{kind}": getattr(stat, f"S_IS{kind.upper()}")(status.st_mode) for kind in _KINDS})
        for bit in _BITS:
            found["i" * (bit[0] == "s") + bit] = bool(status.st_mode & getattr(stat, f"S_I{bit.upper()}"))
        found.update({name: os.access(path, right) for name, right in _ACCESS.items()})
        if found["islnk"]:
            found.update(lnk_source=os.path.realpath(path), lnk_target=os.readlink(path))
        if checksum and found["isreg"] and found["readable"]:
            with open(path, "rb") as file:
                found["checksum"] = stream_hash(file, checksum)[0]
    with contextlib.suppress(KeyError, ImportError):
        import pwd

        found["pw_name"] = pwd.getpwuid(status.st_uid).pw_name
    with contextlib.suppress(KeyError, ImportError):
        import grp

        found["gr_name"] = grp.getgrgid(status.st_gid).gr_name
    return found

"""The user's own files, folders and links: bring one to a wanted state, and say whether that changed it.

These paths are those that commands see, so a simulated board's prefix does not apply.
"""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from typing import Iterator

from npufleet_agent.calls import Failure, call
from npufleet_agent.protocol import Message
from npufleet_agent.session import Session
from npufleet_agent.store import disk
from npufleet_agent.system.modes import apply_mode

_BECOME = "To work as root, use --become, or `become: true` in a playbook."
_HINTS = {
    errno.EACCES: _BECOME,
    errno.EPERM: _BECOME,
    errno.ENOSPC: "Free some space on the board.",
    errno.EROFS: "Choose a folder on a writable disk, or remount this one.",
}


@contextlib.contextmanager
def explained(path: str) -> Iterator[None]:
    """Name the user's path in a failure, rather than a temporary one or the store."""
    try:
        yield
    except OSError as fault:
        raise Failure(f"{path}: {fault.strerror or fault}", _HINTS.get(fault.errno or 0)) from None


def resolved(path: str, variables: bool) -> str:
    """An absolute path, with `~` and, if asked, `$NAME` expanded."""
    path = os.path.expanduser(os.path.expandvars(path) if variables else path)
    if not path:
        raise Failure("the path is empty")
    return os.path.abspath(path)


def umask() -> int:
    mask = os.umask(0o077)
    os.umask(mask)
    return mask


def kind_of(path: str) -> str:
    if os.path.islink(path):
        return "link"
    return "directory" if os.path.isdir(path) else "file" if os.path.exists(path) else "absent"


def set_attributes(path: str, wanted: Message, check: bool = False, follow: bool = True) -> bool:
    """Apply `mode`, `owner` and `group`, where given. Return whether any differed."""
    status = os.stat(path, follow_symlinks=follow)
    mode = before = stat.S_IMODE(status.st_mode)
    if wanted.get("mode") and not stat.S_ISLNK(status.st_mode):
        mode = apply_mode(wanted["mode"], before, stat.S_ISDIR(status.st_mode), umask())
    ids = _id("owner", wanted, status.st_uid), _id("group", wanted, status.st_gid)
    new_owner = ids != (status.st_uid, status.st_gid)
    if new_owner and not check:
        os.chown(path, *ids, follow_symlinks=follow)
    # chown clears the set-user-ID bit.
    if (
        (mode != before or (new_owner and wanted.get("mode")))
        and not check
        and not stat.S_ISLNK(status.st_mode)
    ):
        os.chmod(path, mode)
    return new_owner or mode != before


def make_folders(path: str, wanted: Message, check: bool) -> bool:
    """Make a folder and its missing parents, each with the attributes. Return whether any was missing."""
    if os.path.isdir(path):
        return False
    if os.path.lexists(path):
        raise Failure(f"{path} exists and is not a folder", "Remove it first, or choose another path.")
    make_folders(os.path.dirname(path), wanted, check)
    if not check:
        os.makedirs(path, exist_ok=True)
        set_attributes(path, wanted)
    return True


@call
def ensure(
    session: Session,
    path: str,
    state: str | None,
    attributes: Message,
    source: str | None,
    force: bool,
    recurse: bool,
    follow: bool,
    keep_times: bool,
    check: bool,
) -> Message:
    """The states are those of Ansible's `file`. None keeps what is there."""
    path = resolved(path, variables=True)
    state = state or ("directory" if recurse or os.path.isdir(path) else "file")
    with explained(path):
        if state == "absent":
            changed = _remove(path, check)
        elif state == "directory":
            changed = make_folders(path, attributes, check)
        elif state == "touch":
            changed = _touch(path, keep_times, check)
        elif state == "file":
            changed = _require_file(path)
        else:
            changed = _link(path, os.path.expanduser(os.path.expandvars(source or "")), state, force, check)
        if state != "absent" and (os.path.exists(path) if follow else os.path.lexists(path)):
            changed |= set_attributes(path, attributes, check, follow)
            for folder, folders, files in os.walk(path) if recurse else ():
                for name in folders + files:
                    changed |= set_attributes(os.path.join(folder, name), attributes, check, follow=False)
        return {"path": path, "changed": changed, "state": kind_of(path)}


def _id(role: str, wanted: Message, current: int) -> int:
    name = wanted.get(role)
    if not name or name.isdigit():
        return int(name or current)
    import grp
    import pwd

    try:
        return pwd.getpwnam(name).pw_uid if role == "owner" else grp.getgrnam(name).gr_gid
    except KeyError:
        kind = "user" if role == "owner" else "group"
        raise Failure(f"the board has no {kind} '{name}'", f"Check `{role}`, or give a number.") from None


def _remove(path: str, check: bool) -> bool:
    import shutil

    kind = kind_of(path)
    # What "{{ folder }}/" or "~/{{ name }}" comes to when the variable is empty.
    if kind == "directory" and os.path.realpath(path) in ("/", os.path.realpath(os.path.expanduser("~"))):
        raise Failure(
            f"{path} is the root or the home folder, which is never removed", "Is a variable empty?"
        )
    if kind != "absent" and not check:
        shutil.rmtree(path) if kind == "directory" else os.unlink(path)
    return kind != "absent"


def _touch(path: str, keep_times: bool, check: bool) -> bool:
    existed = os.path.exists(path)
    if not check and not existed:
        open(path, "ab").close()
    elif not check and not keep_times:
        os.utime(path)
    return not (existed and keep_times)


def _require_file(path: str) -> bool:
    if os.path.isdir(path):
        raise Failure(f"{path} is a folder, not a file", "Use state: directory.")
    if not os.path.lexists(path):
        raise Failure(f"{path} does not exist", "Make it with state: touch, or with copy.")
    return False


def _link(path: str, source: str, state: str, force: bool, check: bool) -> bool:
    kind, pointee = kind_of(path), os.path.join(os.path.dirname(path), source)
    if state == "link" and kind == "link" and os.readlink(path) == source:
        return False
    if not os.path.exists(pointee) and not check and not (force and state == "link"):
        raise Failure(f"{pointee} does not exist", "With force: true, a symbolic link may point at nothing.")
    if state == "hard" and kind == "file" and os.path.exists(pointee) and os.path.samefile(path, pointee):
        return False
    if kind in ("file", "directory") and not force:
        raise Failure(
            f"{path} exists and is not such a link", "force: true replaces a file or an empty folder."
        )
    if not check:
        if kind == "directory":
            os.rmdir(path)
        part = os.path.join(os.path.dirname(path), f".{os.urandom(6).hex()}.part")
        os.symlink(source, part) if state == "link" else os.link(pointee, part)
        disk.move_durably(part, path)
    return True

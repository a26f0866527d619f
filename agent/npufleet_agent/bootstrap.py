"""Runs as `python -c`: starts the stored agent, first taking it from the host if it is absent or damaged."""

import hashlib
import os
import signal
import sys

HAVE = b"\n\0npufleet:have\n"
NEED = b"\n\0npufleet:need\n"


def save(path: str, data: bytes) -> str:
    part = f"{path}.{os.getpid()}"
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(part, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(part, path)
    except OSError:
        if os.path.exists(part):
            os.unlink(part)
        # With no room in the store, the agent still runs, from memory, and can say what is wrong.
        memory = os.memfd_create("agent")
        os.write(memory, data)
        return f"/proc/{os.getpid()}/fd/{memory}"
    return path


def main(digest: str, size: str, folder: str, home: str = "") -> None:
    # Until the agent watches the link, this ends a start whose host has gone silent.
    signal.alarm(120)
    folder = home + folder[1:] if home and folder[:2] in ("~", "~/") else os.path.expanduser(folder)
    folder = os.path.abspath(folder)
    path = f"{folder}/agents/{digest}.pyz"
    try:
        with open(path, "rb") as file:
            have = hashlib.sha256(file.read()).hexdigest() == digest
    except OSError:
        have = False
    os.write(1, HAVE if have else NEED)
    if not have:
        data = sys.stdin.buffer.read(int(size))
        if hashlib.sha256(data).hexdigest() != digest:
            sys.exit("the agent arrived damaged")
        path = save(path, data)
    # Without the working folder, where a script of the user's could stand in for a module.
    sys.path[:] = [path, *filter(None, sys.path)]
    from npufleet_agent.bytecode import install

    install(path)
    from npufleet_agent.server import serve

    serve(folder, path, home)


if __name__ == "__main__":
    main(*sys.argv[1:])

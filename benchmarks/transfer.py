"""Moving models: against scp, an unchanged model, and a 1 GB file across re-keys."""

import shutil
import time

from rig import DEPLOY, belt, medians, needs, report, rig, servers

from npufleet import Fleet


def cold(bench):
    """Remove the models, and keep the agent and its probe: the board has been used before."""
    for board in bench.boards:
        for name in ("files", "releases", "current", "history", "incoming"):
            shutil.rmtree(board.server.home / ".deploy" / name, ignore_errors=True)


def push(bench, model):
    cold(bench)
    return bench.seconds([DEPLOY, "push", "-b", "all", model])


def scp(bench, model, *flags):
    return bench.seconds(
        *(["scp", *flags, *board.ssh_args, model, f"{board.login}:"] for board in bench.boards)
    )


def to_dropbear(count, least):
    with rig() as bench:
        for _ in range(count):
            bench.add(servers.dropbear(python=needs.board_python("tflite")))
        model = belt.padded(bench.folder, 32)
        bench.seconds([DEPLOY, "facts"])
        ours = medians({"deploy": lambda: push(bench, model)}, 3)["deploy"]
        theirs = scp(bench, model, "-O")
        figure = f"{ours:.2f} s against {theirs:.1f} s for scp -O, {theirs / ours:.1f}x"
        report(f"32 MB to {count} Dropbear, the whole command", figure, f"{least}x", theirs / ours >= least)
        if count == 1:
            relay = bench.boards[0].relay
            relay.reset_counts()
            bench.seconds([DEPLOY, "push", "-b", "all", model])
            figure = f"{relay.bytes_total / 1000:.1f} kB both ways, {relay.connections} connection"
            report(
                "An unchanged model",
                figure,
                "20 kB, 1",
                relay.bytes_total < 20_000 and relay.connections == 1,
            )


def to_openssh():
    """The transfer alone. For scp that is its time less that for an empty file; we also hash and fsync."""
    with rig() as bench:
        bench.add(servers.openssh(python=needs.board_python("tflite")))
        model, empty = belt.padded(bench.folder, 32), bench.folder / "empty"
        empty.touch()
        stages = {}

        def transfer():
            cold(bench)
            stages.clear()
            assert fleet.push(model).ok
            return stages["installing"] - stages["uploading"]

        with (
            bench.as_home(),
            Fleet(
                bench.folder / "inventory.yml",
                on_event=lambda event: stages.setdefault(event.text, time.perf_counter()),
            ) as fleet,
        ):
            times = medians(
                {
                    "ours": transfer,
                    "scp": lambda: scp(bench, model) - scp(bench, empty),
                    "our command": lambda: push(bench, model),
                    "scp's command": lambda: scp(bench, model),
                },
                7,
            )
    ours, theirs, our_command, their_command = times.values()
    figure = f"{ours:.2f} s against {theirs:.2f} s for scp, {theirs / ours:.2f}x"
    figure += f" (whole commands: {our_command:.2f} s and {their_command:.2f} s)"
    report("32 MB to OpenSSH, the transfer", figure, "over 1x", ours < theirs)


def large(name, server):
    with rig() as bench:
        bench.add(server)
        model = belt.padded(bench.folder, 1100)
        cost = bench.cost([DEPLOY, "push", "-b", "all", model])
    figure = f"{cost.seconds:.0f} s, {cost.host_mb:.0f} MB on the host, {cost.agent_mb:.0f} MB in the agent"
    report(
        f"1.1 GB to {name}, across a re-key", figure, "150 MB each", max(cost.host_mb, cost.agent_mb) < 150
    )


if __name__ == "__main__":
    to_dropbear(1, least=10)
    to_dropbear(8, least=6)
    to_openssh()
    large("OpenSSH", servers.openssh(options=("RekeyLimit 256M",)))
    # Dropbear re-keys by itself after 1 GB.
    large("Dropbear", servers.dropbear())

"""`ping` and `push` on 20 and 200 boards, and on 40 behind a stock OpenSSH jump host, in 256 descriptors."""

import json
import shlex

from rig import DEPLOY, belt, needs, report, rig, servers

COMMANDS = {"ping": ["ping"], "push": ["push", "-b", "all", belt.MODEL]}


def measure(count, jump=False):
    """The boards' Python has no packages, since all of them share this machine's cores."""
    with rig() as bench:
        variables = {}
        if jump:
            gate = bench.start(servers.openssh())
            proxy = shlex.join(
                [
                    "ssh",
                    "-W",
                    "%h:%p",
                    "-i",
                    str(gate.server.key_file),
                    "-p",
                    str(gate.relay.port),
                    gate.login,
                ]
            )
            variables["ansible_ssh_common_args"] = shlex.join(["-o", f"ProxyCommand={proxy}"])
        for _ in range(count):
            bench.add(servers.dropbear(python=needs.board_python("bare")), **variables)
        costs = {
            name: bench.cost([DEPLOY, *words, "--json"], descriptors=256) for name, words in COMMANDS.items()
        }
    for name, cost in costs.items():
        reached = sum(result["status"] == "ok" for result in json.loads(cost.stdout)["results"])
        figure = f"{reached} reached in {cost.seconds:.1f} s, {cost.host_mb:.0f} MB"
        where = " behind a jump host" if jump else ""
        report(
            f"{name}, {count} boards{where}", figure, "all, 200 MB", reached == count and cost.host_mb < 200
        )
    return costs


if __name__ == "__main__":
    few, many = measure(20), measure(200)
    for name in COMMANDS:
        growth = many[name].seconds / few[name].seconds
        report(f"{name}, 10 times the boards", f"{growth:.1f} times the time", "10", growth <= 10)
    measure(40, jump=True)

"""The board's temperatures, clocks, power and load, read from the kernel's standard files."""

from __future__ import annotations

import os
import threading
import time
from posixpath import basename, dirname

from npufleet_agent import sysroot
from npufleet_agent.calls import call
from npufleet_agent.protocol import Message
from npufleet_agent.session import Session
from npufleet_agent.worker.child import Child

POLICIES = "/sys/devices/system/cpu/cpufreq/policy*"
_DEVFREQ = "/sys/class/devfreq/*"
_KEY = "watch"
_INTERVAL_S = 0.5
# The kernel counts CPU time in ticks of 10 ms, which says little about a shorter span.
_LEAST_LOAD_S = 0.4


class Sensors:
    """Finds the files once, so that a reading beside a measurement costs little."""

    def __init__(self) -> None:
        zones = _named(sysroot.matches("/sys/class/thermal/thermal_zone*"), "type")
        coolers = _named(sysroot.matches("/sys/class/thermal/cooling_device*"), "type")
        policies = {basename(path): path for path in sysroot.matches(POLICIES)}
        devices = {basename(path): path for path in sysroot.matches(_DEVFREQ)}
        self._zones = zones
        self._governed = {
            **{name: f"{path}/scaling_governor" for name, path in policies.items()},
            **{name: f"{path}/governor" for name, path in devices.items()},
        }
        self._files: dict[str, dict[str, tuple[str, float]]] = {
            "temperatures_c": _each(zones, "temp", 1e3),
            "clocks_mhz": {**_each(policies, "scaling_cur_freq", 1e3), **_each(devices, "cur_freq", 1e6)},
            "limits_mhz": _each(policies, "scaling_max_freq", 1e3),
            "cooling": _each(coolers, "cur_state", 1),
            "power_w": _power_files(),
        }

    def read(self) -> Message:
        return {
            kind: {name: value for name, file in files.items() if (value := _number(*file)) is not None}
            for kind, files in self._files.items()
        }

    def governors(self) -> dict[str, str]:
        return {name: text for name, path in self._governed.items() if (text := _word(path))}

    def passive_trips_c(self) -> dict[str, float]:
        """For each zone, the temperature at which the kernel starts to throttle."""
        trips = {}
        for name, zone in self._zones.items():
            kinds = [
                path for path in sysroot.matches(zone + "/trip_point_*_type") if _word(path) == "passive"
            ]
            values = [_number(path[: -len("type")] + "temp", 1e3) for path in kinds]
            trips[name] = min((value for value in values if value and value > 0), default=0)
        return {name: value for name, value in trips.items() if value}


class SensorMonitor:
    """Takes readings on a thread of the agent's, so that they show the board under load."""

    def __init__(self, worker_pid: int | None) -> None:
        self._sensors = Sensors()
        self._pids = [os.getpid(), *([worker_pid] if worker_pid else [])]
        self._readings: list[Message] = []
        self._stop = threading.Event()
        self._started = time.monotonic()
        self._ticks = self._others_ticks()
        self._read()
        self._thread = threading.Thread(target=self._repeat, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stop.set()

    def finish(self) -> Message:
        self.stop()
        self._thread.join(5)
        ticks, elapsed_s = self._others_ticks(), time.monotonic() - self._started
        self._read()
        load = None
        if ticks is not None and self._ticks is not None and elapsed_s >= _LEAST_LOAD_S:
            load = round(max(0, ticks - self._ticks) / os.sysconf("SC_CLK_TCK") / elapsed_s, 2)
        return {
            "governors": self._sensors.governors(),
            "passive_trips_c": self._sensors.passive_trips_c(),
            "other_load_cores": load,
            "readings": self._readings,
        }

    def _repeat(self) -> None:
        while not self._stop.wait(max(_INTERVAL_S, (time.monotonic() - self._started) / 100)):
            self._read()

    def _read(self) -> None:
        self._readings.append({"at_s": round(time.monotonic() - self._started, 3), **self._sensors.read()})

    def _others_ticks(self) -> int | None:
        """All CPU time but that of the agent, the worker and their children, which are real on any board."""
        try:
            user, nice, kernel, _, _, _, _, stolen = map(
                int, (sysroot.read("/proc/stat", 256) or "").split()[1:9]
            )
            ours = 0
            for pid in self._pids:
                with open(f"/proc/{pid}/stat", "rb") as file:
                    ours += sum(map(int, file.read().rpartition(b")")[2].split()[11:15]))
        except (OSError, ValueError):
            return None
        return user + nice + kernel + stolen - ours


@call
def temperatures(session: Session) -> dict[str, float]:
    found: dict[str, float] = Sensors().read()["temperatures_c"]
    return found


@call
def watch(session: Session) -> None:
    session.settle(_KEY)
    worker = session.held(Child)
    monitor = SensorMonitor(worker.process.pid if worker else None)
    session.hold(monitor)
    session.defer(_KEY, monitor.stop)


@call
def finish(session: Session) -> Message:
    """End the watch and return what it saw. With no watch, as after a failed load, take one look."""
    ended = session.drop(SensorMonitor) or SensorMonitor(None)
    session.settle(_KEY)
    return ended.finish()


def _named(folders: list[str], name_file: str) -> dict[str, str]:
    named: dict[str, str] = {}
    for folder in folders:
        name = _word(f"{folder}/{name_file}") or basename(folder)
        named[f"{name} ({basename(folder)})" if name in named else name] = folder
    return named


def _each(folders: dict[str, str], file: str, divisor: float) -> dict[str, tuple[str, float]]:
    return {name: (f"{folder}/{file}", divisor) for name, folder in folders.items()}


def _power_files() -> dict[str, tuple[str, float]]:
    chips = {folder: name for name, folder in _named(sysroot.matches("/sys/class/hwmon/*"), "name").items()}
    files = {}
    for path in sysroot.matches("/sys/class/hwmon/*/power*_input"):
        channel = path[: -len("_input")]
        files[f"{chips.get(dirname(path))}/{_word(channel + '_label') or basename(channel)}"] = (path, 1e6)
    return files


def _word(path: str) -> str:
    return (sysroot.read(path, 256) or "").strip()


def _number(path: str, divisor: float) -> float | None:
    try:
        return int(_word(path)) / divisor
    except ValueError:
        return None

"""A simulated board's /proc/interrupts. delegate.c changes the same file under the same lock."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from npufleet.errors import UsageError, suggestion


@dataclass(frozen=True)
class Interrupts:
    root: Path

    @property
    def _table(self) -> Path:
        return self.root / "proc/interrupts"

    @property
    def _lock(self) -> Path:
        return self.root / "lab/interrupts.lock"

    def create(self, hardware_irqs: Mapping[str, int], cpus: int) -> None:
        lines = [" " * 11 + "".join(f"CPU{cpu:<8}" for cpu in range(cpus))]
        for number, (name, irq) in enumerate({"arch_timer": 30, **hardware_irqs}.items(), start=11):
            lines.append(f"{number:3}:{f' {0:10}' * cpus}     GICv3 {irq:3} Level     {name}")
        self._table.write_text("\n".join(lines) + "\n")
        self._lock.touch()

    def counts(self) -> dict[str, int]:
        """Each line's count, by name. All of it is in the first CPU's column."""
        rows = [line.split() for line in self._table.read_text().splitlines()[1:]]
        return {row[-1]: int(row[1]) for row in rows}

    def add(self, name: str, count: int = 1) -> None:
        import fcntl

        with self._lock.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            counts = self.counts()
            if name not in counts:
                raise UsageError(f"the board has no interrupt '{name}'", suggestion(name, counts))
            old, new = f": {counts[name]:10}", f": {counts[name] + count:10}"
            lines = self._table.read_text().splitlines(keepends=True)
            draft = self._lock.with_suffix(".new")
            draft.write_text("".join(s.replace(old, new, 1) if s.split()[-1] == name else s for s in lines))
            draft.replace(self._table)

    @contextlib.contextmanager
    def busy(self, name: str, every_s: float = 0.002) -> Iterator[None]:
        """Keep raising a line, as another process on the accelerator would."""
        done = threading.Event()

        def keep_raising() -> None:
            while not done.wait(every_s):
                self.add(name)

        self.add(name)
        thread = threading.Thread(target=keep_raising, name="busy-interrupt", daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

"""A sweep's document, which holds one result for each cell, over a first run and any resumed ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from npufleet.errors import DeployError
from npufleet.operations.bench.measure import unmeasured
from npufleet.operations.bench.plan import BenchPlan, Job
from npufleet.operations.bench.request import BenchRequest
from npufleet.results import codes
from npufleet.results.bench import BenchResult
from npufleet.results.document import Interrupted, Run, exit_code_of
from npufleet.results.encoding import to_data
from npufleet.results.findings import Finding
from npufleet.results.folder import RunFolder
from npufleet.results.recorder import Recorder
from npufleet.results.sweep import with_speedups, with_twin_findings


class SweepRecorder(Recorder[BenchResult]):
    """Keeps one result for each cell, in the plan's request: the newest of this run and an earlier one."""

    def __init__(
        self,
        request: BenchRequest,
        plan: BenchPlan,
        folder: RunFolder,
        earlier: Run[BenchResult] | None = None,
    ) -> None:
        self.plan = plan
        self._boards = request.boards
        self._earlier = earlier
        self._kept = {(result.board, result.cell): result for result in (earlier.results if earlier else ())}
        # Why the cells with no result have none; while the sweep goes on, they are only left out.
        self._unfinished: str | None = None
        super().__init__("bench", BenchResult, request.boards, folder, to_data(request), plan.findings)
        self.tag(earlier.tags if earlier else {})

    @property
    def results(self) -> tuple[BenchResult, ...]:
        added = {(result.board, result.cell): result for result in super().results}
        cells = (self._result(board, job, added) for board in self._boards for job in self.plan.jobs)
        return tuple(with_speedups([result for result in cells if result]))

    def missing(self, board: str) -> tuple[Job, ...]:
        """List the cells that never began or lost their link. One that crashed is not measured again."""
        return tuple(job for job in self.plan.jobs if not _answered(self._kept.get((board, job.cell))))

    def interrupt(self, partial: Sequence[BenchResult] = ()) -> Interrupted:
        self._unfinished = "interrupted"
        return super().interrupt(partial)

    def conclude(self, allow_unreachable: int) -> Run[BenchResult]:
        self._unfinished = "not measured yet"
        results = with_twin_findings(self.results)
        absent = list(
            dict.fromkeys(str(result.board) for result in results if result.status == "unreachable")
        )
        counted = results
        if 0 < len(absent) <= allow_unreachable and any(result.status == "ok" for result in results):
            message = f"{len(absent)} of {len(self._boards)} boards could not be reached: {', '.join(absent)}"
            self.findings.append(
                Finding(codes.BOARDS_ABSENT, "warning", message, "--resume measures them later.")
            )
            counted = [result for result in results if result.status != "unreachable"]
        return self.finish(exit_code_of(counted), results)

    def _result(self, board: str, job: Job, added: dict[Any, BenchResult]) -> BenchResult | None:
        """A failure of the whole board stands for each cell that it cost."""
        kept, whole = self._kept.get((board, job.cell)), added.get((board, None))
        if (board, job.cell) in added:
            return added[board, job.cell]
        if kept and (_answered(kept) or whole is None or whole.status == "skipped"):
            return kept
        if whole is None and self._unfinished is None:
            return None
        blank = unmeasured(board, job, DeployError(self._unfinished or ""))
        return replace(whole, cell=job.cell, model=blank.model) if whole else replace(blank, status="skipped")

    def _snapshot(self, **changes: Any) -> Run[BenchResult]:
        run = super()._snapshot(**changes)
        return replace(
            run,
            started=self._earlier.started if self._earlier else run.started,
            complete=run.complete and all(result.status != "skipped" for result in run.results),
        )


def _answered(result: BenchResult | None) -> bool:
    return result is not None and result.status in ("ok", "failed") and result.conditions is not None

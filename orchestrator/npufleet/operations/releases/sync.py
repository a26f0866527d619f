"""`sync`: give a board the releases that the other boards with its SoC have."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from npufleet.board.target import Target
from npufleet.errors import BoardError, DeployError, UnreachableError, UsageError, as_deploy_error
from npufleet.inventory import Board, Inventory
from npufleet.operations import parsers
from npufleet.operations.base import Batches, Operation
from npufleet.operations.options import several, switch
from npufleet.operations.parsers import PathLike
from npufleet.operations.releases import store
from npufleet.operations.releases.copies import ReleaseCopy, fetch_release, install_copy
from npufleet.results.document import Run
from npufleet.results.findings import Finding
from npufleet.results.folder import RunFolder
from npufleet.results.recorder import Recorder
from npufleet.results.records import ModelId, failure
from npufleet.results.releases import Release, SyncResult
from npufleet.text.words import short_list


@dataclass(frozen=True)
class _Holdings:
    soc: str | None
    releases: dict[str, Release]


class Sync(Operation[SyncResult]):
    """Give each board the releases that most other boards with its SoC have, as after a reflash.

    Each is built anew from its source file, for this board's BSP. Nothing is removed.
    """

    command_name, result_type, changes_boards, has_cells = "sync", SyncResult, True, True

    peers = several(
        parsers.texts, "The boards to follow (all the others).", metavar="PATTERN", flags=("--from",)
    )
    check = switch("Only say what would change.")
    force = switch("Go on although a check finds an error.")

    # What the current batch does on each of its boards.
    _step: Callable[[Target], Iterable[SyncResult]]

    def select(self, inventory: Inventory | None, boards: Sequence[Board]) -> Sequence[Board]:
        self._chosen = [board.name for board in boards]
        others = inventory.select(*self.peers, allow_empty=not self.peers) if inventory else []
        peers = [board for board in others if board.name not in self._chosen]
        if not peers:
            raise UsageError(
                "there is no other board to follow", "Give --board only those that lack releases."
            )
        return [*boards, *peers]

    def begin(self, targets: Sequence[Target], out: PathLike | None) -> Recorder[SyncResult]:
        self._held: dict[str, _Holdings] = {}
        self._copies: dict[tuple[str, str], ReleaseCopy | DeployError] = {}
        return super().begin([target for target in targets if target.name in self._chosen], out)

    def batches(self, targets: Sequence[Target]) -> Batches:
        """Read every board, then fetch from the peers, then install."""
        self._step = self._survey
        yield targets
        reached = [target for target in targets if target.name in self._chosen and target.name in self._held]
        self._wanted = {
            (donor, name)
            for target in reached
            for name, donor in self._donors(target.name).items()
            if donor and not self.check and not self._has(target.name, donor, name)
        }
        self._step = self._fetch
        yield [target for target in targets if any(donor == target.name for donor, _ in self._wanted)]
        self._step = self._install
        yield reached

    def on_board(self, target: Target, folder: RunFolder | None) -> Iterable[SyncResult]:
        return self._step(target)

    def finish(self, recorder: Recorder[SyncResult]) -> Run[SyncResult]:
        """A peer has a result only if it failed, which is no failure of the boards that were named."""
        unread = [result for result in recorder.results if result.board not in self._chosen and result.error]
        if unread and (error := unread[0].error):
            names = short_list(result.board for result in unread)
            cause = error.message if len(unread) == 1 else f"on {unread[0].board}, {error.message}"
            recorder.findings.append(Finding("peer-unread", "warning", f"{names} could not be read: {cause}"))
        return recorder.finish(
            results=[result for result in recorder.results if result.board in self._chosen]
        )

    def _survey(self, target: Target) -> Iterable[SyncResult]:
        releases = {release.name: release for release in store.status(target).models if release.intact}
        self._held[target.name] = _Holdings(target.facts().soc, releases)
        return ()

    def _fetch(self, target: Target) -> Iterable[SyncResult]:
        for name, release in self._held[target.name].releases.items():
            if (target.name, name) in self._wanted:
                try:
                    self._copies[target.name, name] = fetch_release(target, release)
                except DeployError as fault:
                    self._copies[target.name, name] = fault
        return ()

    def _install(self, target: Target) -> Iterator[SyncResult]:
        donors = self._donors(target.name)
        if not donors:
            soc = self._held[target.name].soc
            if soc is None and not self.peers:
                raise BoardError("its SoC is not known, so nor is its kind", "Name its peers with --from.")
            message = f"no release is on most of the other {soc or 'unrecognised'} boards that answered"
            raise BoardError(message, "Name a board to follow with --from, or use `deploy push`.")
        for name, donor in donors.items():
            result = SyncResult(
                board=target.name, model=ModelId(name, None), peer=donor, check=self.check or None
            )
            try:
                yield self._synced(target, name, result)
            except UnreachableError:
                raise
            except Exception as fault:
                yield replace(result, **failure(as_deploy_error(fault)))

    def _synced(self, target: Target, name: str, result: SyncResult) -> SyncResult:
        donor = result.peer
        if donor is None:
            raise BoardError(f"the other boards agree on no version of '{name}'", "Name one with --from.")
        lacks = not self._has(target.name, donor, name)
        if self.check or not lacks:
            return replace(
                result, changed=lacks, model=ModelId(name, self._held[donor].releases[name].sha256)
            )
        copy = self._copies.get((donor, name), BoardError("it stopped answering"))
        if isinstance(copy, DeployError):
            raise BoardError(f"'{name}' could not be fetched from {donor}: {copy.message}", copy.hint)
        return SyncResult(**vars(install_copy(target, copy, self.force)), peer=donor)

    def _has(self, board: str, donor: str, name: str) -> bool:
        own = self._held[board].releases.get(name)
        return own is not None and _version(own) == _version(self._held[donor].releases[name])

    def _donors(self, board: str) -> dict[str, str | None]:
        """For each name that most peers have, find one with its commonest version. A tie gives None."""
        soc = self._held[board].soc
        # A peer with no release may have been reflashed too, and has no say.
        peers = {
            name: held.releases
            for name, held in sorted(self._held.items())
            if name not in self._chosen and held.releases and held.soc == soc and (soc or self.peers)
        }
        donors: dict[str, str | None] = {}
        for name in sorted({name for releases in peers.values() for name in releases}):
            holders: dict[object, list[str]] = {}
            for peer, releases in peers.items():
                if name in releases:
                    holders.setdefault(_version(releases[name]), []).append(peer)
            most, *others = sorted(holders.values(), key=len, reverse=True)
            if 2 * sum(map(len, holders.values())) > len(peers):
                donors[name] = None if others and len(others[0]) == len(most) else most[0]
        return donors


def _version(release: Release) -> tuple[str | None, str | None]:
    return release.pushed_sha256, release.sha256

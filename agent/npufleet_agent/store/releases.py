"""Releases: immutable folders, and the symlinks that make one current."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os

from npufleet_agent.calls import Failure, call
from npufleet_agent.protocol import Message
from npufleet_agent.session import Session
from npufleet_agent.store import collection, disk, environment, origins, switches
from npufleet_agent.store.history import current_release, read_history, write_history

FORMAT = 1


def read_manifest(session: Session, release: str) -> Message:
    path = session.path("releases", release, "manifest.json")
    try:
        with open(path, encoding="utf-8") as file:
            text = file.read()
        manifest: Message = json.loads(text)
    except (OSError, ValueError):
        text = ""
    if _release_id(text) != release:
        raise Failure(f"{path} is missing or damaged", "Push the model again.", "damaged")
    if manifest["format"] > FORMAT:
        raise Failure(f"{path} was written by a newer deploy", "Upgrade npufleet on this computer.")
    return manifest


def switch(session: Session, name: str, release: str) -> None:
    # An older deploy's release lacks these. A full disk must not stand in the way of a rollback.
    with contextlib.suppress(OSError, Failure):
        _equip(session, release)
    disk.point(session.path("current", name), os.path.join("..", "releases", release))


def damaged_files(session: Session, release: str, files: dict[str, str]) -> list[str]:
    folder = session.path("releases", release)
    return [name for name, digest in files.items() if disk.digest_of(os.path.join(folder, name)) != digest]


@call
def stage(session: Session, name: str, manifest: Message, labels: str, hooks: str = "") -> Message:
    """Build a release from stored files, or mend it, without making it current."""
    text = _manifest_text(manifest)
    release = _release_id(text)
    with disk.locked(session):
        history = read_history(session, name)
        if release not in history["line"] + history["aside"]:
            # Listed first, or another agent would collect it.
            write_history(session, name, history["line"], [*history["aside"], release])
        texts = {"manifest.json": text, "labels.txt": labels, "hooks.py": hooks}
        mended = _build(session, release, manifest["files"], texts)
        _link_agent(session)
        _equip(session, release)
    return {"release": release, "written": mended}


@call
def is_current(session: Session, name: str, manifest: Message) -> bool:
    release = _release_id(_manifest_text(manifest))
    files = {**manifest["files"], "manifest.json": release}
    return current_release(session, name) == release and not damaged_files(session, release, files)


@call
def current_task(session: Session, name: str) -> str | None:
    """The task of the model that a push would replace, if there is one and it can be read."""
    release = current_release(session, name)
    try:
        return read_manifest(session, release)["layout"].get("task") if release else None
    except Failure:
        return None


@call
def activate(
    session: Session, name: str, release: str, token: str | None = None, origin: Message | None = None
) -> Message:
    """Make a staged release current. With a token, `undo` can take that back."""
    with disk.locked(session):
        previous = current_release(session, name)
        read_manifest(session, release)
        note = {"token": token, "previous": previous, "release": release, **read_history(session, name)}
        notes = switches.read(session, name)
        if notes and notes[-1].get("unwell") and notes[-1]["previous"]:
            # An undo passes over a release that has failed its health check.
            unwell = notes.pop()
            note.update(previous=unwell["previous"], line=unwell["line"])
        switches.write(session, name, [*notes, note] if token else [])
        if previous != release:
            _advance(session, name, release, previous)
            origins.record_switch(session, name, release, origin)
            if not token:
                collection.collect(session)
    return {"previous": previous}


@call
def note_health(session: Session, name: str, well: bool) -> None:
    """Record a later check of the release that the last rollout made current."""
    with disk.locked(session):
        notes = switches.read(session, name)
        if notes and notes[-1].get("unwell", False) == well:
            notes[-1]["unwell"] = not well
            switches.write(session, name, notes)


@call
def undoable(session: Session, name: str, token: str) -> bool:
    """Whether the last change to this name was the switch that bore this token."""
    return [note["token"] for note in switches.read(session, name)[-1:]] == [token]


@call
def undo(session: Session, name: str, token: str) -> bool:
    """Put back the link and the history as they were before that switch."""
    with disk.locked(session):
        if not undoable(session, name, token):
            return False
        *earlier, note = switches.read(session, name)
        # A rollout that waits for its turn may have staged a release since.
        aside = note["aside"] + read_history(session, name)["aside"]
        if note["previous"]:
            switch(session, name, note["previous"])
        elif current_release(session, name):
            os.unlink(session.path("current", name))
            disk.sync(session.path("current"))
        kept = set(disk.listing(session.path("releases")))
        write_history(session, name, [release for release in note["line"] if release in kept], aside)
        switches.write(session, name, earlier)
    return True


@call
def withdraw(session: Session, name: str, token: str) -> None:
    """Take back a switch that later rollouts have covered, so that no undo or rollback returns to it."""
    with disk.locked(session):
        notes = switches.read(session, name)
        place = next((index for index, note in enumerate(notes[:-1]) if note["token"] == token), None)
        if place is None:
            return
        ours = notes.pop(place)
        notes[place].update(previous=ours["previous"], line=ours["line"])
        release, history = ours["release"], read_history(session, name)
        if release not in [*ours["line"], *(note.get("release") for note in notes[place:])]:
            for record in [history, *notes[place:]]:
                record["line"] = [other for other in record["line"] if other != release]
            write_history(session, name, history["line"], [*history["aside"], release])
        switches.write(session, name, notes)


@call
def rollback(session: Session, name: str, to: str | None, check: bool = False) -> Message:
    """Step back one release, or go to the newest whose model's hash starts with `to`.

    With `check` it answers alike, and changes nothing.
    """
    disk.check_format(session.folder)
    # Taking the lock would make the store, on a board that has none.
    with contextlib.nullcontext() if check else disk.locked(session):
        current = _require(session, name)
        history = read_history(session, name)
        earlier = history["line"][: history["line"].index(current)]
        if to:
            target = _by_hash(session, name, [*history["aside"], *history["line"], *earlier, current], to)
        elif earlier:
            target = earlier[-1]
        else:
            raise Failure(f"'{name}' has no earlier release", "`deploy status` lists what the board keeps.")
        manifest = _checked_manifest(session, target)
        if not check:
            switches.write(session, name, [])
            if target in history["line"]:
                switch(session, name, target)
            else:
                _advance(session, name, target, current)
    return {"previous": current, "release": target, "manifest": manifest}


@call
def describe(session: Session, name: str) -> Message:
    """The current release of that name, with its manifest, labels and origin. Its files are checked first."""
    disk.check_format(session.folder)
    release = _require(session, name)
    manifest = _checked_manifest(session, release)
    with open(session.path("releases", release, "labels.txt"), encoding="utf-8") as file:
        labels = file.read().split("\n")[:-1]
    origin = origins.read(session, name).get(release)
    return {"release": release, "manifest": manifest, "labels": labels, "origin": origin}


@call
def status(session: Session) -> list[Message]:
    disk.check_format(session.folder)
    return [_summary(session, name) for name in _names(session)]


def _names(session: Session) -> list[str]:
    return [name for name in disk.listing(session.path("current")) if not name.startswith(".")]


def _require(session: Session, name: str) -> str:
    release = current_release(session, name)
    if release is None:
        known = ", ".join(_names(session))
        raise Failure(
            f"this board has no release named '{name}'",
            f"It has: {known}." if known else "Push one with `deploy push`, or name a model file.",
            "no-release",
        )
    return release


def _checked_manifest(session: Session, release: str) -> Message:
    manifest = read_manifest(session, release)
    damaged = damaged_files(session, release, manifest["files"])
    if damaged:
        path = session.path("releases", release, damaged[0])
        raise Failure(f"{path} is damaged", "Push that model again, which mends it.", "damaged")
    return manifest


def _summary(session: Session, name: str) -> Message:
    release = _require(session, name)
    history = read_history(session, name)
    summary: Message = {"name": name, "release": release, "intact": False, "history": []}
    summary["origin"] = origins.read(session, name).get(release)
    with contextlib.suppress(Failure):
        manifest = read_manifest(session, release)
        summary.update(
            sha256=manifest["sha256"],
            compiled_sha256=manifest["compiled_sha256"],
            pushed_sha256=manifest["pushed_sha256"],
            backend=manifest["plan"]["backend"],
            path=session.path("current", name, manifest["model"]),
            intact=not damaged_files(session, release, manifest["files"]),
        )
    for earlier in reversed(history["line"][: history["line"].index(release)]):
        with contextlib.suppress(Failure):
            summary["history"].append(read_manifest(session, earlier)["sha256"])
    return summary


def _by_hash(session: Session, name: str, releases: list[str], prefix: str) -> str:
    """Later entries of `releases` win."""
    kept = {}
    for release in releases:
        with contextlib.suppress(Failure):
            kept[read_manifest(session, release)["sha256"]] = release
    found = [digest for digest in kept if digest.startswith(prefix)]
    if len(found) != 1:
        raise Failure(
            f"{'several releases' if found else 'no release'} of '{name}' on this board match {prefix}",
            "It keeps: " + ", ".join(digest[:12] for digest in kept) + ".",
        )
    return kept[found[0]]


def _advance(session: Session, name: str, release: str, previous: str | None) -> None:
    history = read_history(session, name)
    cut = history["line"].index(previous) + 1 if previous else 0
    line = [earlier for earlier in history["line"][:cut] if earlier != release]
    # The history is right whether or not the switch follows, so the power may fail between the two.
    write_history(session, name, [*line, release], history["aside"] + history["line"][cut:])
    switch(session, name, release)


def _manifest_text(manifest: Message) -> str:
    return json.dumps(dict(manifest, format=FORMAT), indent=1, sort_keys=True)


def _release_id(manifest_text: str) -> str:
    return hashlib.sha256(manifest_text.encode()).hexdigest()


def _build(session: Session, release: str, files: dict[str, str], texts: dict[str, str]) -> bool:
    """Write what is absent or damaged, and say whether anything was."""
    folder = session.path("releases", release)
    wrong = damaged_files(session, release, {**files, "manifest.json": release})
    # The manifest goes last: with it, the release counts as whole.
    for name in wrong:
        path = os.path.join(folder, name)
        if name in texts:
            disk.write_atomically(path, texts[name])
        else:
            disk.link_or_copy(session.path("files", files[name]), path)
    if wrong:
        disk.sync(session.path("releases"))
    return bool(wrong)


def _equip(session: Session, release: str) -> None:
    environment.install_library(session)
    environment.write_script(session, release, read_manifest(session, release))


def _link_agent(session: Session) -> None:
    link = session.path("agent.pyz")
    stored = os.path.dirname(session.agent_path) == session.path("agents")
    if stored and os.path.realpath(link) != os.path.realpath(session.agent_path):
        disk.point(link, os.path.relpath(session.agent_path, session.folder))

"""Writes a set of files atomically, and spares those of the user's that are in the way."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeAlias

from netc.support.diagnostics import error, listing
from netc.support.files import drafts, reading, signals, stamps
from netc.support.files.paths import STANDARD_STREAM, check_distinct
from netc.support.files.reading import Read

Chunk: TypeAlias = bytes | memoryview
Files: TypeAlias = Mapping[Path, Iterable[Chunk]]

_BATCH = 4 << 20  # bytes
_IN_USE = (5, 32, 1224)  # Windows: access denied, a sharing violation, a mapped file


class _Draft(NamedTuple):
    path: Path  # as the caller named it
    place: Path  # where that leads
    file: Path
    sha256: str


def save(
    files: Files,
    *,
    sources: Iterable[Path] = (),
    typed: Collection[Path] = (),
    force: bool = False,
    reads: Iterable[Read] | None = None,
) -> None:
    """Writes all of `files`, or leaves every one as it was. The path `-` is standard output.

    A file that exists is replaced only if it is `typed`, or is as netc wrote it, or with `force`.
    None of `sources` is ever replaced, and none of `reads`, by default theirs, may have changed.
    """
    sources = list(sources)
    reads = reading.reads(sources) if reads is None else list(reads)
    reading.check_unchanged(reads)
    if STANDARD_STREAM in files:
        with _unchanged(reads):
            _print(files)
        return
    check_distinct(files)
    for path in files:
        with _writing(path):
            _check_place(path, sources)
    with signals.unwinding_on_kill(), ExitStack() as undo:
        with _unchanged(reads):
            written = _draft_all(files, undo)
        if not force:
            _check_none_spared([draft for draft in written if draft.path not in typed])
        with signals.uninterrupted(), ExitStack() as cleanup:
            unstamped = [draft for draft in written if not stamps.attach(draft.file, draft.sha256)]
            for draft in written:
                with _writing(draft.path):
                    _swap(draft, undo, cleanup, last=draft is written[-1])
            undo.pop_all()
            for draft in unstamped:
                stamps.keep_in_cache(draft.place, draft.sha256)


def save_scratch(files: Files) -> None:
    """Writes into a temporary folder, where there is nothing to spare or to stamp."""
    for path, chunks in files.items():
        with _writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as stream:
                stream.writelines(chunks)


def json_bytes(document: object) -> list[bytes]:
    return [json.dumps(document, indent=2).encode(), b"\n"]


def _print(files: Files) -> None:
    if len(files) > 1:
        raise error("bad-option", "there are several files to write, so `-o` cannot be `-`")
    sys.stdout.flush()
    sys.stdout.buffer.writelines(files[STANDARD_STREAM])
    sys.stdout.flush()


@contextmanager
def _unchanged(reads: Iterable[Read]) -> Iterator[None]:
    """Reports a source that changed during the block, in place of any failure that it caused."""
    try:
        yield
    finally:
        reading.check_unchanged(reads)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as fault:
        message = f"cannot write `{path}`: {fault.strerror}"
        raise error("cannot-write", message, help=_holder(path, fault)) from None


def _holder(path: Path, fault: OSError) -> str:
    """Says who keeps a file from being replaced. Windows replaces none that is open or mapped."""
    if getattr(fault, "winerror", None) not in _IN_USE or not os.access(path, os.W_OK):
        return ""
    if any(read.is_in_use for read in reading.reads([path])):
        return "a model that this program loaded still maps it: delete that model, then save"
    return "another program has it open, such as one that loaded the model: close that first"


def _check_place(path: Path, sources: Iterable[Path]) -> None:
    with suppress(FileNotFoundError):
        path.stat()  # a loop of links is an error here, and would be none for `exists`
    if path.exists() and any(source.exists() and path.samefile(source) for source in sources):
        message = f"`{path}` is an input, and netc does not overwrite those"
        raise error("overwrites-input", message, help="name another output with `-o`")
    if path.is_dir():
        advice = f"to write into it, end its name with a slash: `{path}/`"
        raise error("cannot-write", f"cannot write `{path}`: it is a folder", help=advice)


def _check_none_spared(written: Iterable[_Draft]) -> None:
    if spared := [str(draft.path) for draft in written if _is_spared(draft)]:
        message = f"this would replace {listing(spared)}, which netc did not write"
        message += " or which changed since"
        advice = "name another output with `-o`, or pass `--force`"
        raise error("overwrites-file", message, help=advice)


def _is_spared(draft: _Draft) -> bool:
    """Whether replacing the file would lose bytes that netc did not write."""
    with _writing(draft.path):
        if not draft.place.exists():
            return False
        found = reading.sha256(draft.place)
    return found != draft.sha256 and not stamps.matches(draft.place, found)


def _draft_all(files: Files, undo: ExitStack) -> list[_Draft]:
    written = []
    for path, chunks in files.items():
        with _writing(path):
            if path.exists() and not path.is_file():  # `/dev/null` or a pipe has no draft
                with path.open("wb") as stream:
                    stream.writelines(chunks)
                continue
            _make_folder(path.parent, undo)
            drafts.clear_abandoned(place := path.resolve())
            undo.callback(drafts.discard, file := drafts.sibling(place, "new"))
            with file.open("wb") as stream:
                written.append(_Draft(path, place, file, _write(stream, chunks)))
    return written


def _write(stream: BinaryIO, chunks: Iterable[Chunk]) -> str:
    """Writes `chunks` and returns their hash.

    Hashing takes as long as writing, so a thread does it, a batch behind. A batch is written
    first because a write reports a mapped source that has shrunk, where a read would crash.
    """
    import hashlib
    from concurrent.futures import ThreadPoolExecutor

    digest = hashlib.sha256()

    def absorb(batch: list[Chunk]) -> None:
        for piece in batch:
            digest.update(piece)

    with ThreadPoolExecutor(1) as hashing:
        behind = hashing.submit(absorb, [])
        for batch in _batches(chunks):
            stream.writelines(batch)
            behind.result()
            behind = hashing.submit(absorb, batch)
        behind.result()
    return digest.hexdigest()


def _batches(chunks: Iterable[Chunk]) -> Iterator[list[Chunk]]:
    """Regroups chunks into batches of about `_BATCH` bytes."""
    batch, size = list[Chunk](), 0
    for chunk in chunks:
        for start in range(0, len(chunk), _BATCH):
            batch.append(memoryview(chunk)[start : start + _BATCH])
            size += len(batch[-1])
            if size >= _BATCH:
                yield batch
                batch, size = [], 0
    yield batch


def _make_folder(folder: Path, undo: ExitStack) -> None:
    if not folder.exists():
        _make_folder(folder.parent, undo)
        folder.mkdir(exist_ok=True)
        undo.callback(drafts.discard, folder)


def _swap(draft: _Draft, undo: ExitStack, cleanup: ExitStack, *, last: bool) -> None:
    """Puts a draft in place. The old file is kept aside for as long as a later swap can fail."""
    place = draft.place
    if place.exists():
        draft.file.chmod(place.stat().st_mode)
        if not last:
            old = place.replace(drafts.sibling(place, "old"))
            undo.callback(old.replace, place)
            cleanup.push(lambda failure, *_: None if failure else old.unlink())
    elif not last:
        undo.callback(drafts.discard, place)
    draft.file.replace(place)

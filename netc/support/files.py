"""Reading files without copying them, and replacing them whole or not at all."""

from __future__ import annotations

import json
import mmap
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

from netc.support.diagnostics import error

Chunk: TypeAlias = bytes | memoryview
Files: TypeAlias = Mapping[Path, Iterable[Chunk]]


def view(path: Path) -> memoryview:
    """The bytes of a file. Pages are read when they are touched."""
    try:
        with path.open("rb") as file:
            if not os.fstat(file.fileno()).st_size:  # a pipe or an empty file cannot be mapped
                return memoryview(file.read())
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    except OSError as fault:
        raise error("cannot-read", f"cannot read `{path}`: {fault.strerror}") from None


def save(files: Files, *, sources: Iterable[Path] = ()) -> None:
    """Writes all of `files`, or leaves every one as it was. Never writes over one of `sources`."""
    check_distinct(files)
    sources = list(sources)
    for path in files:
        with _writing(path):
            _check_replaceable(path, sources)
    with _unwinding_on_kill(), ExitStack() as undo:
        drafts = {}
        for path, chunks in files.items():
            with _writing(path):
                if path.exists() and not path.is_file():  # /dev/null or a pipe must stay what it is
                    _write(path, chunks)
                else:
                    drafts[path] = _draft(path, chunks, undo)
        with _uninterrupted(), ExitStack() as cleanup:
            for path, draft in drafts.items():
                with _writing(path):
                    _swap(draft, path.resolve(), undo, cleanup, last=path is next(reversed(drafts)))
            undo.pop_all()


def json_bytes(document: object) -> list[bytes]:
    return [json.dumps(document, indent=2).encode(), b"\n"]


def check_distinct(paths: Iterable[Path]) -> None:
    seen = set()
    for path in paths:
        if (real := os.path.realpath(path)) in seen:
            raise error("bad-option", f"`{path}` is named for two outputs")
        seen.add(real)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as fault:
        raise error("cannot-write", f"cannot write `{path}`: {fault.strerror}") from None


def _check_replaceable(path: Path, sources: Iterable[Path]) -> None:
    with suppress(FileNotFoundError):
        path.stat()  # a loop of links is an error here, and would be none for `exists`
    if path.exists() and any(source.exists() and path.samefile(source) for source in sources):
        message = f"`{path}` is an input, and netc does not overwrite those"
        raise error("overwrites-input", message, help="name another output with `-o`")
    if path.is_dir():
        raise error("cannot-write", f"cannot write `{path}`: it is a folder")


def _draft(path: Path, chunks: Iterable[Chunk], undo: ExitStack) -> Path:
    _make_folder(path.parent, undo)
    draft = _sibling(path.resolve(), "new")
    undo.callback(_discard, draft)
    _write(draft, chunks)
    return draft


def _write(path: Path, chunks: Iterable[Chunk]) -> None:
    with path.open("wb") as file:
        file.writelines(chunks)


def _make_folder(folder: Path, undo: ExitStack) -> None:
    if not folder.exists():
        _make_folder(folder.parent, undo)
        folder.mkdir(exist_ok=True)
        undo.callback(_discard, folder)


def _discard(path: Path) -> None:
    """Removes a file or an empty folder. A failure to must not hide the fault that led here."""
    with suppress(OSError):
        path.rmdir() if path.is_dir() else path.unlink()


def _sibling(path: Path, purpose: str) -> Path:
    return path.with_name(f".{path.name[:48]}.{os.urandom(4).hex()}.{purpose}")


def _swap(draft: Path, path: Path, undo: ExitStack, cleanup: ExitStack, *, last: bool) -> None:
    """Puts a draft in place. The old file is kept aside for as long as a later swap can fail."""
    if path.exists():
        draft.chmod(path.stat().st_mode)
        if not last:
            old = path.replace(_sibling(path, "old"))
            undo.callback(old.replace, path)
            cleanup.push(lambda failure, *_: None if failure else old.unlink())
    elif not last:
        undo.callback(_discard, path)
    draft.replace(path)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Holds Ctrl-C and `kill` back, so that neither can part a model from its weights."""
    caught: list[int] = []
    with _handling(lambda number, _: caught.append(number), signal.SIGINT, signal.SIGTERM):
        yield
    if caught:
        signal.raise_signal(caught[0])


@contextmanager
def _unwinding_on_kill() -> Iterator[None]:
    """SIGTERM would end the process on the spot, and leave the drafts lying about."""
    is_fatal = signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    with _handling(lambda number, _: sys.exit(128 + number), *[signal.SIGTERM] * is_fatal):
        yield


@contextmanager
def _handling(handler: Callable[[int, object], object], *numbers: int) -> Iterator[None]:
    with ExitStack() as restore:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            restore.callback(signal.signal, number, signal.signal(number, handler))
        yield

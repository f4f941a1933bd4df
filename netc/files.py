"""Reading files without copying them, and replacing them whole or not at all."""

from __future__ import annotations

import mmap
import os
import signal
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

from netc.diagnostics import error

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
    sources = list(sources)
    for path in files:
        if path.exists() and any(source.exists() and path.samefile(source) for source in sources):
            message = f"`{path}` is an input, and netc does not overwrite those"
            raise error("overwrites-input", message, help="name another output with `-o`")
        if path.is_dir():
            raise error("cannot-write", f"cannot write `{path}`: it is a folder")
    try:
        with ExitStack() as undo:
            drafts = {}
            for path, chunks in files.items():
                if path.exists() and not path.is_file():  # /dev/null or a pipe must stay what it is
                    _write(path, chunks)
                    continue
                _make_folder(path.parent, undo)
                drafts[path] = draft = _sibling(path.resolve(), "new")
                undo.callback(draft.unlink, missing_ok=True)
                _write(draft, chunks)
            with _uninterrupted(), ExitStack() as cleanup:
                for path, draft in drafts.items():
                    _swap(draft, path.resolve(), undo, cleanup, last=path is next(reversed(drafts)))
                undo.pop_all()
    except OSError as fault:
        raise error("cannot-write", f"cannot write `{path}`: {fault.strerror}") from None


def _write(path: Path, chunks: Iterable[Chunk]) -> None:
    with path.open("wb") as file:
        file.writelines(chunks)


def _make_folder(folder: Path, undo: ExitStack) -> None:
    if not folder.exists():
        _make_folder(folder.parent, undo)
        folder.mkdir(exist_ok=True)
        undo.callback(_remove_if_empty, folder)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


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
        undo.callback(path.unlink, missing_ok=True)
    draft.replace(path)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Holds Ctrl-C back until the block is over, so that it cannot part a model from its weights."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    caught: list[int] = []
    previous = signal.signal(signal.SIGINT, lambda number, _: caught.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
    if caught:
        signal.raise_signal(signal.SIGINT)

"""What a build was made from, and what it made. docs/build.md describes the format."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import netc
from netc.driver.options import Options
from netc.driver.stored import options_to_json, relative
from netc.support import files
from netc.support.files import Chunk, Files, json_bytes

_FORMAT, _VERSION = "netc-manifest", 1


def with_manifest(outputs: Files, path: Path, options: Options, sources: Sequence[Path]) -> Files:
    """Adds the manifest to `outputs`. It comes last, as they are hashed while being written."""
    hashes: dict[Path, str] = {}

    def hashed(output: Path, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        digest = hashlib.sha256()
        for chunk in chunks:
            digest.update(chunk)
            yield chunk
        hashes[output] = digest.hexdigest()

    def entry(file: Path, sha256: str) -> dict[str, str]:
        return {"path": relative(file, path.parent), "sha256": sha256}

    def manifest() -> Iterator[Chunk]:
        document = {
            "format": _FORMAT,
            "version": _VERSION,
            "netc": netc.__version__,
            "options": options_to_json(options, path.parent, defaults=True),
            "sources": [entry(source, files.sha256(source)) for source in sources],
            "outputs": [entry(output, hashes[output]) for output in outputs],
        }
        yield from json_bytes(document)

    streams = {output: hashed(output, chunks) for output, chunks in outputs.items()}
    return streams | {path: manifest()}


def unchanged_outputs(path: Path, outputs: Iterable[Path]) -> list[Path]:
    """Those of `outputs` that still have the hash that the manifest at `path` gives them."""
    with suppress(OSError, ValueError, LookupError, TypeError, RuntimeError):
        document = json.loads(path.read_bytes()) if path.is_file() else {}
        if (document["format"], document["version"]) == (_FORMAT, _VERSION):
            hashes = {(path.parent / x["path"]).resolve(): x["sha256"] for x in document["outputs"]}
            listed = (file for file in outputs if file.is_file() and file.resolve() in hashes)
            return [file for file in listed if files.sha256(file) == hashes[file.resolve()]]
    return []

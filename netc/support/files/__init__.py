"""Reading files without copying them, and replacing them whole, with leave, or not at all."""

from netc.support.files.paths import STANDARD_STREAM, check_distinct, output_path, typed
from netc.support.files.reading import Read, check_unchanged, forget_reads, reads, sha256, view
from netc.support.files.saving import Chunk, Files, json_bytes, save

__all__ = [
    "STANDARD_STREAM",
    "Chunk",
    "Files",
    "Read",
    "check_distinct",
    "check_unchanged",
    "forget_reads",
    "json_bytes",
    "output_path",
    "reads",
    "save",
    "sha256",
    "typed",
    "view",
]

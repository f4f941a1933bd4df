"""Memory-mapped reads and atomic writes."""

from netc.support.files.paths import (
    STANDARD_STREAM,
    check_distinct,
    check_format,
    check_room,
    is_folder,
    named_suffix,
    output_path,
    typed,
)
from netc.support.files.reading import (
    Read,
    check_unchanged,
    forget_mappings,
    in_memory,
    mapped,
    reads,
    sha256,
    view,
)
from netc.support.files.saving import Chunk, Files, json_bytes, save, save_scratch

__all__ = [
    "STANDARD_STREAM",
    "Chunk",
    "Files",
    "Read",
    "check_distinct",
    "check_format",
    "check_room",
    "check_unchanged",
    "forget_mappings",
    "in_memory",
    "is_folder",
    "json_bytes",
    "mapped",
    "named_suffix",
    "output_path",
    "reads",
    "save",
    "save_scratch",
    "sha256",
    "typed",
    "view",
]

"""The names of a model's classes."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from netc.formats.proto import Schema, text
from netc.support import files
from netc.support.diagnostics import NetcError, counted, error
from netc.tools.verify.tasks.classes import Choice
from netc.tools.verify.tasks.detector import Detector
from netc.tools.verify.tasks.task import Task

_LABEL_MAP = """
LabelMap: item=1 Item*
Item: name=1 string, label=2 int32, display_name=3 string
"""


def read_labels(path: Path, tasks: Sequence[Task]) -> dict[str, dict[int, str]]:
    """Reads the names of the classes, for each output that has exactly so many."""
    if not tasks:
        raise error("bad-option", "no output of the model holds classes, so `--labels` has no use")
    names = _label_map(path) if path.suffix.lower() == ".prototxt" else _lines(path)
    fitted = {task.name: found for task in tasks if (found := _fit(names, task))}
    if not fitted:
        count, task = counted(len(names), "label"), tasks[0]
        message = f"`{path}` has {count}, but `{task.name}` has {len(_classes(task))} classes"
        raise error("wrong-file", message)
    return fitted


def _lines(path: Path) -> dict[int, str]:
    try:
        lines = bytes(files.view(path)).decode("utf-8-sig").rstrip().splitlines()
    except UnicodeDecodeError:
        raise error("cannot-read", f"cannot read `{path}`: it is not text in UTF-8") from None
    return dict(enumerate(line.strip() for line in lines))


def _label_map(path: Path) -> dict[int, str]:
    """Reads SSD's label map."""
    schema = Schema()
    schema.extend(_LABEL_MAP)
    message = text.read(schema["LabelMap"], str(path), files.view(path))
    if faults := [fault.diagnostic for fault in message.all_faults()]:
        raise NetcError(*faults)
    return {item.label: item.display_name or item.name for item in message.item}


def _fit(names: dict[int, str], task: Task) -> dict[int, str] | None:
    """The names by label, or None if they do not fit. A detector's background is optional."""
    classes = _classes(task)
    if list(names) == list(range(len(classes))):
        return dict(zip(classes, names.values(), strict=True))
    has_background = isinstance(task, Detector) and names.keys() == set(range(len(classes) + 1))
    return names if has_background or names.keys() == set(classes) else None


def _classes(task: Task) -> list[int]:
    if isinstance(task, Detector):
        return task.labels
    assert isinstance(task, Choice)
    return list(range(task.classes)) if isinstance(task.classes, int) else []

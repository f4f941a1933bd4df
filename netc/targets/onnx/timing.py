"""Times a model in onnxruntime, as a whole and node by node."""

from __future__ import annotations

import json
import statistics
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from netc.ir import Array, Graph
from netc.targets.timing import Part, Timing, median


def time_onnx(
    session: Any, graph: Graph, path: Path, inputs: Mapping[str, Array], rounds: int
) -> Timing:
    """The parts are onnxruntime's nodes after its own fusion, from its profiler."""
    import onnxruntime

    feed = {name: inputs[name].astype(x.dtype.numpy) for name, x in graph.inputs.items()}
    seconds = median(lambda: session.run(None, feed), rounds)
    with TemporaryDirectory(prefix="netc-", ignore_cleanup_errors=True) as folder:
        settings = session.get_session_options()
        settings.enable_profiling, settings.profile_file_prefix = True, str(Path(folder, "profile"))
        session = onnxruntime.InferenceSession(path, settings, providers=session.get_providers())
        median(lambda: session.run(None, feed), rounds)
        events = json.loads(Path(session.end_profiling()).read_bytes(), strict=False)
    times = defaultdict(list)
    for event in events:
        if event["cat"] == "Node" and event["name"].endswith("_kernel_time"):
            key = event["name"].removesuffix("_kernel_time"), event["args"]["op_name"]
            times[key].append(event["dur"] / 1e6)
    parts = [Part(*key, statistics.median(each)) for key, each in times.items()]
    return Timing(f"onnxruntime {onnxruntime.__version__} on the CPU", seconds, parts)

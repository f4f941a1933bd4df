"""Times `setInput` and `forward` in `netc.dnn`, beside OpenCV 4's `cv2.dnn` and netc's bare C.

Each prototxt needs its caffemodel beside it, and runs at batch 1 unless a shape follows it.
"""

from __future__ import annotations

import sys
from tempfile import TemporaryDirectory

from standins import Side, Worker, parser, print_table

# The weights of benchmarks/networks.py are marked as untrained.
OURS = Side(sys.executable, "opencv", "netc.dnn", {"allow_missing_weights": True})


def main() -> None:
    arguments = parser(__doc__, "OPENCV4_PYTHON")
    about = "also time a new process's first result: warm cache, onnxruntime, empty cache"
    arguments.add_argument("--first", action="store_true", help=about)
    args = arguments.parse_args()

    def first(model: str, tries: int, **variables: str) -> float:
        seconds = []
        for _ in range(tries):
            with Worker(OURS, model, args.threads, **variables) as worker:
                seconds.append(worker.first)
        return min(seconds)

    def cold(model: str) -> float:
        with TemporaryDirectory() as cache:
            return first(model, 1, NETC_CACHE_DIR=cache)

    columns = {
        "First result, s": lambda model: first(model, 3),
        "In onnxruntime, s": lambda model: first(model, 3, NETC_RUNTIME="onnxruntime"),
        "Cold, s": cold,
    }
    theirs = Side(args.python, "opencv", "cv2.dnn", {})
    print_table(args, theirs, OURS, columns if args.first else {})


if __name__ == "__main__":
    main()

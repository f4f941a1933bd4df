"""One library's side of benchmarks/dnn.py and pycaffe.py. It runs in that library's own Python."""

import importlib
import json
import sys
import time

import numpy as np


def opencv(module, files, x, options):
    importlib.import_module("cv2").setNumThreads(options.pop("threads"))
    net = module.readNetFromCaffe(*files, **options)
    names = net.getUnconnectedOutLayersNames()

    def run():
        net.setInput(x)
        return net.forward(names)

    return run


def pycaffe(module, files, x, options):
    net = module.Net(files[0], module.TEST, weights=files[1])
    net.blobs[net.inputs[0]].reshape(*x.shape)
    net.blobs[net.inputs[0]].data[...] = x
    return lambda: [y for _, y in sorted(net.forward().items())]


def bare_c(module, files, x, options):
    """Only the call of the C function, on the arrays that it had last."""
    native = importlib.import_module("netc.targets.c.native")
    (name,) = module.compile(*files, target="ir", opt=0).inputs
    graph = module.compile(*files, target="c", opt=2, input_shapes={name: x.shape}).graph
    net = native.NativeNet.of(graph, native.ThreadPool(options["threads"]))
    net({name: x})
    return lambda: net._run() or []


def least_seconds(run):
    """Returns the fastest of the calls in 50 ms, or of three."""
    times = []
    while len(times) < 3 or sum(times) < 0.05:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def serve(calls, module, files, shape, options, answer):
    """Prints the seconds from the import to the first result, then a timing for each line read."""
    x = np.random.RandomState(0).uniform(-1, 1, shape).astype(np.float32)
    start = time.perf_counter()
    run = globals()[calls](importlib.import_module(module), files, x, options)
    outputs = run()
    seconds = time.perf_counter() - start
    np.savez(answer, *outputs)
    print(seconds, flush=True)
    for _ in sys.stdin:
        print(least_seconds(run), flush=True)


if __name__ == "__main__":
    serve(**json.loads(sys.argv[1]))

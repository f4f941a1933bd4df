"""One runtime of cpu.py, in a process of its own, since OpenCV 4 and 5 cannot share one.

Each is timed as a program would call it: from an array to the arrays of all outputs.
"""

from __future__ import annotations

import os
import pickle
import sys
import time
from collections.abc import Callable, Container, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

Run = Callable[[], Sequence[np.ndarray]]
TURN = 0.15  # seconds
READING = 0.002  # over less, the processor clock of a virtual machine can stand still


class Job(NamedTuple):
    prototxt: Path
    folder: Path  # has the file that each runtime opens
    input: str
    image: np.ndarray
    outputs: list[str]
    layers: list[str]  # the last to write each output
    threads: int

    @property
    def caffemodel(self) -> Path:
        return self.prototxt.with_suffix(".caffemodel")

    @property
    def is_darknet(self) -> bool:
        return self.prototxt.suffix == ".cfg"

    def outputs_among(self, names: Container[str]) -> list[str]:
        """For a runtime that names some results after their layers."""
        return [x if x in names else y for x, y in zip(self.layers, self.outputs, strict=True)]


def open_c(job: Job, file: Path) -> Run:
    from netc.targets.c.native import BuiltNet

    net, feed = BuiltNet(file, job.threads), {job.input: job.image}
    return lambda: [*map(net(feed).get, job.outputs)]


def open_onnxruntime(job: Job, file: Path) -> Run:
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = job.threads
    session = onnxruntime.InferenceSession(file, settings)
    return lambda: session.run(job.outputs, {job.input: job.image})


def open_openvino(job: Job, file: Path, **settings: Any) -> Run:
    import openvino

    settings["INFERENCE_NUM_THREADS"] = job.threads
    if os.environ.get("ONEDNN_MAX_CPU_ISA") == "AVX2":  # it would still choose bfloat16, and fail
        settings["INFERENCE_PRECISION_HINT"] = "f32"
    model = openvino.Core().compile_model(file, "CPU", settings)
    request = model.create_infer_request()
    return lambda: request.infer(job.image, share_inputs=True, share_outputs=True).to_tuple()


def _opencv(job: Job, net: Any, outputs: list[str]) -> Run:
    import cv2

    cv2.setNumThreads(job.threads)

    def run() -> Sequence[np.ndarray]:
        net.setInput(job.image)
        return net.forward(outputs)

    return run


def open_opencv5(job: Job, file: Path) -> Run:
    import cv2

    return _opencv(job, cv2.dnn.readNetFromONNX(str(file)), job.outputs)


def open_opencv4(job: Job, _: Path) -> Run:
    import cv2

    if job.is_darknet:  # without its threshold, so that its rows can be compared
        cfg = job.prototxt.read_bytes().replace(b"[yolo]", b"[yolo]\nthresh=0")
        weights = job.prototxt.with_suffix(".weights").read_bytes()
        net = cv2.dnn.readNetFromDarknet(*(np.frombuffer(x, np.uint8) for x in (cfg, weights)))
    else:
        net = cv2.dnn.readNetFromCaffe(str(job.prototxt), str(job.caffemodel))
    return _opencv(job, net, job.outputs_among(net.getLayerNames()))


def open_mnn(job: Job, _: Path) -> Run:
    """The converter is called as a library, since its script reports each use to a server."""
    import _tools
    import MNN

    converted = str(job.folder / "model.mnn")
    source = ["CAFFE", "--modelFile", job.caffemodel, "--prototxt", job.prototxt]
    if job.is_darknet:
        source = ["ONNX", "--modelFile", job.folder / "float32.onnx"]
    _tools.mnnconvert(["mnnconvert", "-f", *map(str, source), "--MNNModel", converted])
    blobs = MNN.expr.load_as_dict(converted)
    names = tuple(job.outputs_among(blobs))
    MNN.expr.save([blobs[name] for name in names], converted, True)  # only what they need
    net = MNN.Interpreter(converted)
    session = net.createSession({"numThread": job.threads, "saveTensors": names})
    data = net.getSessionInput(session)
    net.resizeTensor(data, job.image.shape)
    net.resizeSession(session)

    def on_host(array: np.ndarray) -> Any:
        return MNN.Tensor(array.shape, MNN.Halide_Type_Float, array, MNN.Tensor_DimensionType_Caffe)

    image, results = on_host(job.image), [net.getSessionOutput(session, name) for name in names]
    arrays = [np.zeros(result.getShape(), np.float32) for result in results]
    copies = [*map(on_host, arrays)]

    def run() -> Sequence[np.ndarray]:
        data.copyFrom(image)
        net.runSession(session)
        for result, copy in zip(results, copies, strict=True):
            result.copyToHostTensor(copy)
        return [copy.getNumpyData() for copy in copies]

    return run


class Runtime(NamedTuple):
    open: Callable[[Job, Path], Run]
    file: str = "float32.onnx"
    is_float32: bool = True


RUNTIMES = {
    "netc": Runtime(open_c, "float32.c"),
    "onnxruntime": Runtime(open_onnxruntime),
    "openvino": Runtime(partial(open_openvino, INFERENCE_PRECISION_HINT="f32")),
    "opencv5": Runtime(open_opencv5),
    "opencv4": Runtime(open_opencv4),
    "mnn": Runtime(open_mnn),
    "netc-bfloat16": Runtime(open_c, "bfloat16.c", is_float32=False),
    "openvino-defaults": Runtime(open_openvino, is_float32=False),
    "netc-int8": Runtime(open_c, "int8.c", is_float32=False),
    "openvino-int8": Runtime(open_openvino, "nncf.xml", is_float32=False),
    "onnxruntime-int8": Runtime(open_onnxruntime, "onnxruntime.onnx", is_float32=False),
}
NEED_OPENCV_4 = ("opencv4", "mnn")


def least_seconds(run: Run, threads: int) -> float:
    """Processor time for one thread, which other programs do not add to, and wall time for more."""
    clock = time.process_time if threads == 1 else time.perf_counter
    times, end = list[float](), time.perf_counter() + TURN
    while len(times) < 3 or time.perf_counter() < end:
        calls, until, start = 0, time.perf_counter() + READING, clock()
        while not calls or time.perf_counter() < until:
            run()
            calls += 1
        times.append((clock() - start) / calls)
    time.sleep(0.05 * (threads > 1))  # until its threads have stopped spinning
    return min(times)


def serve() -> None:
    replies = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # some runtimes print
    runtime, fields = pickle.load(sys.stdin.buffer)
    job = Job(**fields)
    run = RUNTIMES[runtime].open(job, job.folder / RUNTIMES[runtime].file)
    pickle.dump([np.array(y) for y in run()], replies)
    while sys.stdin.buffer.peek():
        pickle.load(sys.stdin.buffer)
        pickle.dump(least_seconds(run, job.threads), replies)


if __name__ == "__main__":
    serve()

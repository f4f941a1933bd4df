"""Times `m_prepare` of netc's C beside OpenCV's two ways to make a blob, on one thread."""

from __future__ import annotations

import ctypes
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

import netc

MODEL = """input: "data" input_shape { dim: 1 dim: 3 dim: 8 dim: 8 }
layer { name: "y" type: "ReLU" bottom: "data" top: "y" }"""
FRAMES = (640, 480), (1920, 1080)
BLOBS = (224, 224), (320, 240), (640, 640), None


class Frame(ctypes.Structure):
    _fields_ = (
        ("pixels", ctypes.c_void_p),
        ("width", ctypes.c_int),
        ("height", ctypes.c_int),
        ("stride", ctypes.c_ssize_t),
        ("format", ctypes.c_int),
    )


def least_microseconds(*calls: Callable[[], object]) -> list[float]:
    """The calls take turns."""
    times = np.empty((100, len(calls)))
    for i, j in np.ndindex(times.shape):
        start = time.thread_time()
        calls[j]()
        times[i, j] = time.thread_time() - start
    return list(times.min(0) * 1e6)


def measure(library: ctypes.CDLL, net: object, own: tuple[int, int], size: tuple[int, int]) -> str:
    pixels = np.random.default_rng(0).integers(0, 256, (*own[::-1], 3), np.uint8)
    frame = ctypes.byref(Frame(pixels.ctypes.data, *own, pixels.strides[0], 1))
    tensor = (ctypes.c_void_p * 3)()
    ours, *theirs = least_microseconds(
        lambda: library.m_prepare(net, 0, frame, 1, *size, tensor),
        lambda: cv2.dnn.blobFromImage(cv2.resize(pixels, size)),
        lambda: cv2.dnn.blobFromImage(pixels, size=size),
    )
    blob = cv2.dnn.blobFromImage(cv2.resize(pixels, size))
    if ctypes.string_at(tensor[0], blob.nbytes) != blob.tobytes():
        raise SystemExit("netc's tensor is not OpenCV's")
    change = " to ".join(f"{width}x{height}" for width, height in (own, size))
    return f"| {change} | {ours:.0f} | {min(theirs):.0f} | {min(theirs) / ours:.1f}x |"


def main() -> None:
    cv2.setNumThreads(1)
    with TemporaryDirectory() as folder:
        (path := Path(folder, "m.prototxt")).write_text(MODEL)
        netc.compile(path, target="c", dynamic=True, embed_weights=True).save(Path(folder, "m.c"))
        command = "cc", "-O2", "-shared", "-fPIC", "m.c", "-o", "m.so", "-lm", "-pthread"
        subprocess.run(command, cwd=folder, check=True)
        library, net = ctypes.CDLL(f"{folder}/m.so"), ctypes.c_void_p()
    library.m_open(ctypes.byref(net), None, 1)
    print(f"| BGR frame, microseconds | netc | OpenCV {cv2.__version__} | |\n|---|--:|--:|--:|")
    for own in FRAMES:
        for size in BLOBS:
            print(measure(library, net, own, size or own), flush=True)


if __name__ == "__main__":
    main()

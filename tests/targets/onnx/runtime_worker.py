"""Runs ONNX files in the runtime that its argument names. Needs only NumPy and that runtime.

A request is a path, the names of the outputs and a list of inputs, which one loaded net gets in
turn. The reply has, for each of those, the outputs or the text of the error.
"""

import os
import pickle
import sys


def opencv(path, names):
    import cv2

    cv2.setNumThreads(1)
    net = cv2.dnn.readNetFromONNX(path)

    def run(inputs):
        for name, array in inputs.items():
            net.setInput(array, name)
        return net.forward(names)

    return run


def openvino(path, names):
    sys.modules["openvino.tools.ovc"] = None  # importing the converter reports usage
    import openvino

    settings = {"INFERENCE_PRECISION_HINT": "f32"}  # or it takes 16 bits where the CPU has them
    model = openvino.Core().compile_model(path, "CPU", settings)

    def run(inputs):
        results = model(inputs)
        return [results[name] for name in names]

    return run


def answers(load, path, names, feeds):
    run = None
    for inputs in feeds:
        try:
            run = run or load(path, names)
            yield {name: array.copy() for name, array in zip(names, run(inputs), strict=True)}
        except Exception as failure:
            yield str(failure)


if __name__ == "__main__":
    load = {"opencv": opencv, "openvino": openvino}[sys.argv[1]]
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # the runtimes log to standard output
    while sys.stdin.buffer.peek():
        pickle.dump(list(answers(load, *pickle.load(sys.stdin.buffer))), replies)
        replies.flush()

"""Trains the example in real Caffe, and saves one image that it has not seen.

Run it in this folder, with a Python that has Caffe and scikit-learn. The images are scikit-learn's
copy of "Optical Recognition of Handwritten Digits" (E. Alpaydin and C. Kaynak, UCI Machine Learning
Repository, CC BY 4.0), enlarged from 8x8 to 28x28.
"""

import caffe
import numpy as np
from PIL import Image
from scipy import ndimage
from sklearn.datasets import load_digits

HELD_OUT = 297


def main() -> None:
    digits = load_digits()
    enlarged = ndimage.zoom(digits.images, (1, 3, 3), order=1) * (255 / 16)
    images = np.pad(enlarged.round(), ((0, 0), (2, 2), (2, 2)))[:, None]
    random = np.random.default_rng(0)

    solver = caffe.SGDSolver("solver.prototxt")
    blobs = solver.net.blobs
    for _ in range(solver.param.max_iter):
        batch = random.integers(len(images) - HELD_OUT, size=len(blobs["label"].data))
        blobs["data"].data[...] = np.roll(images[batch], random.integers(-2, 3, 2), (2, 3))
        blobs["label"].data[...] = digits.target[batch]
        solver.step(1)
    solver.net.save("lenet.caffemodel")

    net = caffe.Net("lenet.prototxt", caffe.TEST, weights="lenet.caffemodel")
    unseen, labels = images[-HELD_OUT:], digits.target[-HELD_OUT:]
    answers = net.forward_all(data=unseen)["prob"].argmax(1)
    print(f"{(answers == labels).sum()} of {HELD_OUT} unseen digits are read right")
    Image.fromarray(unseen[labels == 7][0, 0].astype(np.uint8)).save("digit.png")


if __name__ == "__main__":
    main()

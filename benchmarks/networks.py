"""Writes the seven benchmark networks as prototxts, each with a caffemodel of random weights.

The layers are those of the papers. The weights keep the activations in float16's range.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import checkout  # noqa: F401

import netc

FILLERS = 'weight_filler { type: "msra" } bias_filler { type: "gaussian" std: 0.1 }'


class Net:
    """A prototxt under construction. Each method adds layers after a blob, and gives their top."""

    def __init__(self, *shape: int) -> None:
        self.lines = [f'input: "data" input_shape {{ dim: {list(shape)} }}']
        self.channels = {"data": shape[1]}

    def __str__(self) -> str:
        return "\n".join(self.lines)

    def layer(
        self, type: str, *bottoms: str, body: str = "", channels: int = 0, in_place: bool = False
    ) -> str:
        name = f"{type.lower()}{len(self.lines)}"
        top = bottoms[0] if in_place else name
        wiring = "".join(f'bottom: "{blob}" ' for blob in bottoms)
        self.lines.append(f'layer {{ name: "{name}" type: "{type}" {wiring}top: "{top}" {body} }}')
        self.channels[top] = channels or self.channels[bottoms[0]]
        return top

    def conv(self, x: str, filters: int, kernel: int = 1, **settings: int | str) -> str:
        """Padded to keep the size, unless `pad` is given."""
        settings = {"num_output": filters, "kernel_size": kernel, "pad": kernel // 2, **settings}
        body = f"convolution_param {{ {_fields(settings)} {FILLERS} }}"
        return self.layer("Convolution", x, body=body, channels=filters)

    def relu(self, x: str) -> str:
        return self.layer("ReLU", x, in_place=True)

    def rectified(self, x: str, filters: int, kernel: int = 1, **settings: int) -> str:
        return self.relu(self.conv(x, filters, kernel, **settings))

    def norm(self, x: str, gain: float = 1, *, in_place: bool = True) -> str:
        """BatchNorm with a mean of 0 and a variance of 1, and its Scale."""
        width = self.channels[x]
        tables = [0] * width, [1] * width, [1]
        blobs = " ".join(f"blobs {{ shape {{ dim: {len(t)} }} data: {t} }}" for t in tables)
        y = self.layer("BatchNorm", x, body=blobs, in_place=in_place)
        gains = f'filler {{ type: "uniform" min: {0.8 * gain} max: {1.2 * gain} }}'
        shifts = 'bias_term: true bias_filler { type: "gaussian" std: 0.1 }'
        return self.layer("Scale", y, body=f"scale_param {{ {gains} {shifts} }}", in_place=True)

    def normed(self, x: str, filters: int, kernel: int = 1, gain: float = 1, **more: int) -> str:
        return self.norm(self.conv(x, filters, kernel, bias_term="false", **more), gain)

    def pool(self, x: str, kernel: int = 3, stride: int = 2, pad: int = 0, how: str = "MAX") -> str:
        settings = {"pool": how, "kernel_size": kernel, "stride": stride, "pad": pad}
        return self.layer("Pooling", x, body=f"pooling_param {{ {_fields(settings)} }}")

    def mean(self, x: str) -> str:
        return self.layer("Pooling", x, body="pooling_param { pool: AVE global_pooling: true }")

    def lrn(self, x: str, alpha: float = 1e-4) -> str:
        return self.layer("LRN", x, body=f"lrn_param {{ alpha: {alpha} }}")

    def concat(self, *parts: str) -> str:
        return self.layer("Concat", *parts, channels=sum(self.channels[x] for x in parts))

    def linear(self, x: str, outputs: int) -> str:
        body = f"inner_product_param {{ num_output: {outputs} {FILLERS} }}"
        return self.layer("InnerProduct", x, body=body, channels=outputs)

    def classifier(self, x: str) -> str:
        """AlexNet's and VGG's three inner products."""
        for _ in range(2):
            x = self.layer("Dropout", self.relu(self.linear(x, 4096)), in_place=True)
        return self.linear(x, 1000)


def _fields(settings: dict[str, int | str]) -> str:
    return " ".join(f"{name}: {value}" for name, value in settings.items())


def alexnet(net: Net) -> str:
    x = net.pool(net.lrn(net.rectified("data", 96, 11, stride=4, pad=0)))
    x = net.pool(net.lrn(net.rectified(x, 256, 5, group=2)))
    for filters, groups in ((384, 1), (384, 2), (256, 2)):
        x = net.rectified(x, filters, 3, group=groups)
    return net.classifier(net.pool(x))


def vgg19(net: Net) -> str:
    x = "data"
    for filters, depth in ((64, 2), (128, 2), (256, 4), (512, 4), (512, 4)):
        for _ in range(depth):
            x = net.rectified(x, filters, 3)
        x = net.pool(x, 2)
    return net.classifier(x)


def googlenet(net: Net) -> str:
    # Of each module: the filters of the 1x1, 3x3 (two layers), 5x5 (two) and pooling branches.
    stages = (
        [(64, 96, 128, 16, 32, 32), (128, 128, 192, 32, 96, 64)],
        [
            (192, 96, 208, 16, 48, 64),
            (160, 112, 224, 24, 64, 64),
            (128, 128, 256, 24, 64, 64),
            (112, 144, 288, 32, 64, 64),
            (256, 160, 320, 32, 128, 128),
        ],
        [(256, 160, 320, 32, 128, 128), (384, 192, 384, 48, 128, 128)],
    )
    x = net.lrn(net.pool(net.rectified("data", 64, 7, stride=2)))
    x = net.lrn(net.rectified(net.rectified(x, 64), 192, 3))
    for modules in stages:
        x = net.pool(x)
        for widths in modules:
            x = inception(net, x, *widths)
    return net.linear(net.mean(x), 1000)


def inception(net: Net, x: str, *widths: int) -> str:
    ones, to_threes, threes, to_fives, fives, pooled = widths
    return net.concat(
        net.rectified(x, ones),
        net.rectified(net.rectified(x, to_threes), threes, 3),
        net.rectified(net.rectified(x, to_fives), fives, 5),
        net.rectified(net.pool(x, 3, 1, 1), pooled),
    )


def resnet50(net: Net) -> str:
    x = net.pool(net.relu(net.normed("data", 64, 7, stride=2)))
    for width, depth in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(depth):
            stride = 1 if block or width == 64 else 2
            skip = x if block else net.normed(x, 4 * width, gain=0.7, stride=stride)
            y = net.relu(net.normed(x, width, stride=stride))
            y = net.normed(net.relu(net.normed(y, width, 3)), 4 * width, gain=0.25)
            x = net.relu(net.layer("Eltwise", skip, y))
    return net.linear(net.mean(x), 1000)


def squeezenet(net: Net) -> str:
    """Version 1.1."""
    x = net.rectified("data", 64, 3, stride=2, pad=0)
    for widths in ((16, 16), (32, 32), (48, 48, 64, 64)):
        x = net.pool(x)
        for width in widths:
            squeezed = net.rectified(x, width)
            x = net.concat(*(net.rectified(squeezed, 4 * width, kernel) for kernel in (1, 3)))
    return net.mean(net.rectified(x, 1000))


def mobilenet(net: Net) -> str:
    x = net.relu(net.normed("data", 32, 3, stride=2))
    for filters in (64, 128, 128, 256, 256, *[512] * 6, 1024, 1024):
        width = net.channels[x]
        stride = 2 if filters > max(width, 64) else 1
        x = net.relu(net.normed(x, width, 3, stride=stride, group=width))
        x = net.relu(net.normed(x, filters))
    return net.conv(net.mean(x), 1000)


def densenet121(net: Net) -> str:
    def preactivated(x: str, filters: int, kernel: int = 1) -> str:
        return net.conv(net.relu(net.norm(x, in_place=False)), filters, kernel, bias_term="false")

    x = net.pool(net.relu(net.normed("data", 64, 7, stride=2)))
    for block, depth in enumerate((6, 12, 24, 16)):
        if block:
            x = net.pool(preactivated(x, net.channels[x] // 2), 2, how="AVE")
        for _ in range(depth):
            x = net.concat(x, preactivated(preactivated(x, 128), 32, 3))
    return net.conv(net.mean(net.relu(net.norm(x, in_place=False))), 1000)


# Each with the side of its image.
NETWORKS: dict[str, tuple[Callable[[Net], str], int]] = {
    "squeezenet": (squeezenet, 227),
    "alexnet": (alexnet, 227),
    "mobilenet": (mobilenet, 224),
    "resnet50": (resnet50, 224),
    "googlenet": (googlenet, 224),
    "vgg19": (vgg19, 224),
    "densenet121": (densenet121, 224),
}


def prototxt(name: str, side: int | None = None) -> str:
    """The network with fillers for its weights, at batch 1."""
    build, usual = NETWORKS[name]
    net = Net(1, 3, side or usual, side or usual)
    net.layer("Softmax", build(net))
    return f'name: "{name}"\n{net}\n'


def write(name: str, folder: Path, side: int | None = None) -> Path:
    """Writes NAME.prototxt and NAME.caffemodel, and returns the path of the first."""
    path = folder / f"{name}.prototxt"
    with TemporaryDirectory() as scratch:
        source = Path(scratch, path.name)
        source.write_text(prototxt(name, side))
        netc.compile(source, target="caffe", opt=0).save(path)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=NETWORKS, default=NETWORKS)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for name in args.only:
        print(write(name, args.folder))


if __name__ == "__main__":
    main()

"""One network of many independent layers, whose sizes reach each tile, edge and band of a kernel.

The kernels take their sizes from tables, so one build of it tries hundreds of cases.
"""

import random
from itertools import cycle, islice

from support import conv, data, inner_product, layer, pool, scale

WIDTHS = (3, 8, 13, 16, 24, 40, 64, 72, 104, 136, 200)
SLOPES = 'prelu_param { filler { type: "uniform" min: -1 max: 1.5 } }'
ACTIVATIONS = [
    *[("ReLU", "")] * 3,
    ("ReLU", "relu_param { negative_slope: 0.1 }"),
    ("PReLU", SLOPES),
    ("ReLU6", ""),
    ("TanH", ""),
    ("Swish", ""),
    ("Power", ""),
]


def sweep(seed, layers=60):
    """Its input `data` has three channels, and any height and width from 12 on."""
    net = _Sweep(random.Random(seed))
    for way in islice(cycle(net.ways), layers):
        way(net.pick(WIDTHS))
    return "".join(net.lines)


class _Sweep:
    def __init__(self, source):
        self.pick, self.lines = source.choice, [data(1, 3, 12, 12)]
        for width in WIDTHS:
            self.lines += [conv(f"x{width}", "data", width, "kernel_size: 1")]
            self.lines += [layer(f"r{width}", "ReLU", f"x{width}")]
        self.ways = [self.convolution] * 3 + [self.stem, self.depthwise, self.separable] * 2
        self.ways += [self.residual, self.deconvolution, self.pooling, self.joined, self.head]

    def add(self, write, *arguments, **settings):
        name = f"n{len(self.lines)}"
        self.lines.append(write(name, *arguments, **settings))
        return name

    def source(self, width):
        return f"{self.pick('rrx')}{width}"

    def activated(self, x):
        type, body = self.pick(ACTIVATIONS)
        return self.add(layer, type, x, body)

    def window(self, kernels=(1, 1, 2, 3, 3, 3, 5)):
        kernel, stride = self.pick(kernels), self.pick((1, 1, 1, 2, 3))
        pad, dilation = self.pick((0, kernel // 2, kernel // 2, 2)), self.pick((1, 1, 1, 1, 2))
        return f"kernel_size: {kernel} stride: {stride} pad: {pad} dilation: {dilation}"

    def convolution(self, width):
        x, groups = self.source(width), self.pick([1, 1, 1, 2, 4]) if width % 4 == 0 else 1
        if self.pick([False, False, True]):
            x = self.activated(self.add(scale, x))
        filters = self.pick(WIDTHS) * groups // min(groups, 2)
        filters += -filters % groups
        self.activated(self.add(conv, x, filters, f"{self.window()} group: {groups}"))

    def stem(self, width):
        x = self.pick(["data", "data", None]) or self.add(scale, "data")
        kernel, stride = self.pick([(3, 1), (3, 2), (3, 2), (5, 2), (7, 2), (11, 4)])
        settings = f"kernel_size: {kernel} stride: {stride} pad: {self.pick([0, kernel // 2])}"
        self.activated(self.add(conv, x, width, settings))

    def depthwise(self, width):
        common = f"kernel_size: 3 stride: {self.pick([1, 2])} pad: {self.pick([0, 1, 1])}"
        settings = f"{self.pick([common, common, self.window((2, 3, 5))])} group: {width}"
        return self.activated(self.add(conv, self.source(width), width, settings))

    def separable(self, width):
        self.activated(self.add(conv, self.depthwise(width), self.pick(WIDTHS), "kernel_size: 1"))

    def residual(self, width):
        window = self.pick(["kernel_size: 1", "kernel_size: 3 pad: 1"])
        y = self.add(conv, self.source(self.pick(WIDTHS)), width, window)
        self.activated(self.add(layer, "Eltwise", f"{y} x{width}"))

    def deconvolution(self, width):
        for groups, filters in (1, self.pick(WIDTHS[:6])), (width, width):
            x, settings = self.source(width), f"{self.window((2, 3, 4))} group: {groups}"
            self.activated(self.add(conv, x, filters, settings, type="Deconvolution"))

    def pooling(self, width):
        x = self.source(width)
        if self.pick([False, True]):
            x = self.add(layer, "LRN", x, f"lrn_param {{ local_size: {self.pick([3, 5])} }}")
        window = f"kernel_size: {self.pick([2, 3])} stride: {self.pick([1, 2])}"
        self.add(pool, x, f"pool: {self.pick(['MAX', 'AVE'])} {window} pad: {self.pick([0, 1])}")

    def joined(self, width):
        """The parts lie side by side in one buffer, where a whole vector would spill over."""
        windows = ("kernel_size: 1", "kernel_size: 3 pad: 1", "kernel_size: 5 pad: 2")
        parts = [self.add(conv, self.source(width), self.pick(WIDTHS[:6]), x) for x in windows]
        self.add(layer, "Softmax", self.add(layer, "Concat", " ".join(map(self.activated, parts))))

    def head(self, width):
        x = self.add(pool, self.source(width), "pool: AVE global_pooling: true")
        hidden = self.activated(self.add(inner_product, x, self.pick(WIDTHS)))
        self.add(inner_product, hidden, self.pick(WIDTHS))

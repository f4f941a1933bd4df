"""Seeded random networks. Shapes are worked out here, from Caffe's formulas, and not by netc."""

import math
import random

from support import WEIGHTS, batch_norm, data, layer

GAIN = 'filler { type: "uniform" min: -1.5 max: 2 }'
LARGEST = 6000  # values in a blob that is built upon

ACTIVATIONS = [
    *[("ReLU", "")] * 4,
    ("ReLU", "relu_param { negative_slope: 0.1 }"),
    ("ReLU", "relu_param { negative_slope: -0.5 }"),
    ("Sigmoid", ""),
    ("TanH", ""),
    ("BNLL", ""),
    ("ELU", "elu_param { alpha: 0.7 }"),
    ("Dropout", "dropout_param { dropout_ratio: 0.3 }"),
    ("Power", ""),
    ("Power", "power_param { scale: -0.5 shift: 0.25 }"),
    ("Power", "power_param { scale: 1.5 }"),
    ("Power", "power_param { power: 2 scale: 0.3 shift: 0.5 }"),
    ("Exp", "exp_param { base: 2 scale: 0.1 shift: -1 }"),
]
LATER_ACTIVATIONS = [  # which Caffe 1.0 lacks
    ("ReLU6", ""),
    ("Mish", ""),
    ("Swish", "swish_param { beta: 1.5 }"),
    ("Clip", "clip_param { min: -0.5 max: 0.75 }"),
    ("Dropout", "dropout_param { dropout_ratio: 0.25 scale_train: false }"),
]


def random_net(seed, *, forks=False, symbolic=False):
    """A prototxt with the one input `data`. Without `forks`, Caffe 1.0 has all its layers.

    With `symbolic`, no convolution is larger than its input, which needs fixed sizes.
    """
    net = _Net(random.Random(seed), forks, symbolic)
    for _ in range(net.between(3, 12)):
        net.grow()
    return "".join(net.lines)


def dims(shape):
    return " ".join(f"dim: {dim}" for dim in shape)


class _Net:
    """Each way to grow takes a blob and returns the new one, or None where it does not apply."""

    def __init__(self, source, forks, symbolic):
        self.pick, self.between, self.source = source.choice, source.randint, source
        shape = self.between(1, 3), self.pick([1, 3, 4, 6, 8]), *source.sample(range(5, 15), 2)
        self.lines, self.shapes, self.unread = [data(*shape)], {"data": shape}, set()
        self.last, self.divide = "data", math.floor if symbolic else math.trunc
        self.activations = ACTIVATIONS + LATER_ACTIVATIONS * forks
        self.any_rank = [self.activation, self.affine, self.join, self.gate, self.softmax]
        self.any_rank += [self.activation, self.affine, self.join, self.slice, self.inner_product]
        self.any_rank += [self.rearrange, self.reduce]
        self.spatial = [self.block] * 6 + [self.pool] * 3 + [self.residual, self.inception] * 2
        self.spatial += [self.deconvolve, self.normalize, self.crop, self.twins, self.unfold]
        self.spatial += [self.fork_layer] * 5 * forks

    def chance(self, probability):
        return self.source.random() < probability

    def grow(self):
        usable = [name for name, shape in self.shapes.items() if 1 < math.prod(shape) < LARGEST]
        x = self.last if self.last in usable and self.chance(0.7) else self.pick(usable)
        ways = self.any_rank + self.spatial * (len(self.shapes[x]) == 4)
        self.last = self.pick(ways)(x) or self.last

    @property
    def name(self):
        return f"n{len(self.lines)}"

    def add(self, type, bottoms, body, *shapes, in_place=False):
        """Caffe lets a layer work in place only on what nothing has read yet."""
        in_place = in_place and bottoms[0] in self.unread and self.chance(0.6)
        tops = [self.name + suffix for suffix, _ in zip(("", "b", "c"), shapes, strict=False)]
        tops = bottoms[:1] if in_place else tops
        self.lines.append(layer(self.name, type, " ".join(bottoms), body, " ".join(tops)))
        self.shapes.update(zip(tops, map(tuple, shapes), strict=True))
        self.unread = self.unread.difference(bottoms).union(tops)
        return tops[0]

    def same(self, type, x, body=""):
        return self.add(type, [x], body, self.shapes[x], in_place=True)

    def axis(self, x, first=0):
        """An axis, and its spelling from the front or from the back."""
        rank = len(self.shapes[x])
        axis = 1 if rank > 1 and self.chance(0.5) else self.between(min(first, rank - 1), rank - 1)
        return axis, f"axis: {axis - rank * self.chance(0.2)}"

    def divisor(self, number):
        return self.pick([d for d in range(1, number + 1) if number % d == 0])

    def activation(self, x):
        if 1 < len(self.shapes[x]) <= 4 and self.chance(0.12):
            shared = self.pick(["false", "true"])
            return self.same("PReLU", x, f"prelu_param {{ channel_shared: {shared} {GAIN} }}")
        if self.chance(0.08):
            x = self.add("AbsVal", [x], "", self.shapes[x])
            type, power = self.pick([("Log", ""), ("Power", "power: 0.5"), ("Power", "power: -1")])
            return self.same(type, x, f"{type.lower()}_param {{ {power} shift: 1 }}")
        type, body = self.pick(self.activations)
        return self.same(type, x, body)

    def affine(self, x):
        shape, (axis, spelling) = self.shapes[x], self.axis(x)
        if 1 < len(shape) <= 4 and self.chance(0.5):
            statistics = batch_norm(self.name, x, shape[1]).split('"')[-1].rstrip().rstrip("}")
            x, axis, spelling = self.same("BatchNorm", x, statistics), 1, ""
        count = 1 if self.chance(0.75) else self.between(-1, len(shape) - axis)
        settings = f"{spelling} num_axes: {count} {GAIN}"
        if self.chance(0.2):
            return self.same("Bias", x, f"bias_param {{ {settings} }}")
        settings += f" bias_term: true bias_{GAIN}" * self.chance(0.7)
        return self.same("Scale", x, f"scale_param {{ {settings} }}")

    def softmax(self, x):
        return self.same("Softmax", x, f"softmax_param {{ {self.axis(x)[1]} }}")

    def join(self, x):
        shape = self.shapes[x]
        peers = [name for name, other in self.shapes.items() if other == shape]
        bottoms = [x, *self.source.choices(peers, k=self.between(1, 2))]
        if self.chance(0.3):
            axis, spelling = self.axis(x)
            joined = (*shape[:axis], shape[axis] * len(bottoms), *shape[axis + 1 :])
            return self.add("Concat", bottoms, f"concat_param {{ {spelling} }}", joined)
        weights = " ".join(f"coeff: {c}" for c, _ in zip((1, -0.5, 2), bottoms, strict=False))
        settings = self.pick(["", "", "operation: MAX", "operation: PROD", weights])
        return self.add("Eltwise", bottoms, f"eltwise_param {{ {settings} }}", shape)

    def reduce(self, x):
        if len(self.shapes[x]) < 3:
            return None
        axis, spelling = self.axis(x, first=1)
        operation = self.pick(["SUM", "ASUM", "SUMSQ", "MEAN"])
        body = f"reduction_param {{ {spelling} operation: {operation} coeff: 0.125 }}"
        return self.add("Reduction", [x], body, self.shapes[x][:axis])

    def gate(self, x):
        if not (summary := self.reduce(x)):
            return None
        bottoms, type = [x, self.same("TanH", summary)], self.pick(["Scale", "Bias"])
        return self.add(type, bottoms, f"{type.lower()}_param {{ axis: 0 }}", self.shapes[x])

    def slice(self, x):
        shape, (axis, spelling) = self.shapes[x], self.axis(x)
        if shape[axis] < 2:
            return None
        point = self.between(1, shape[axis] - 1)
        parts = [(*shape[:axis], n, *shape[axis + 1 :]) for n in (point, shape[axis] - point)]
        spelling += f" slice_point: {point}" * (parts[0] != parts[1])
        return self.add("Slice", [x], f"slice_param {{ {spelling} }}", *parts)

    def inner_product(self, x):
        (axis, spelling), outputs = self.axis(x, first=1), self.between(2, 9)
        extra = self.pick(["", "", "transpose: true", "bias_term: false"])
        body = f"inner_product_param {{ num_output: {outputs} {spelling} {extra} {WEIGHTS} }}"
        return self.add("InnerProduct", [x], body, (*self.shapes[x][:axis], outputs))

    def rearrange(self, x):
        shape, (axis, spelling) = self.shapes[x], self.axis(x)
        before, extent, after = shape[:axis], shape[axis], shape[axis + 1 :]
        factor = self.divisor(extent)
        split = f"axis: {axis} num_axes: 1 shape {{ {dims((factor, -1))} }}"
        type, settings, *shapes = self.pick(
            [
                ("Flatten", spelling, (*before, math.prod(shape[axis:]))),
                ("Reshape", split, (*before, factor, extent // factor, *after)),
                ("Tile", f"{spelling} tiles: 2", (*before, 2 * extent, *after)),
                ("Split", "", shape, shape),
            ]
        )
        body = f"{type.lower()}_param {{ {settings} }}" * bool(settings)
        return self.add(type, [x], body, *shapes)

    def convolve(self, x, outputs=0, *, keep_size=False, type="Convolution"):
        batch, channels, *extents = self.shapes[x]
        groups = self.divisor(math.gcd(channels, outputs)) if self.chance(0.3) else 1
        outputs = outputs or groups * self.between(1, 2 if groups > 2 else 8)
        dilation = self.pick([1, 1, 1, 2])
        axes = [self.window(dilation, keep_size)] * 2
        axes[1] = axes[1] if self.chance(0.7) else self.window(dilation, keep_size)
        sizes = [
            s * (n - 1) + dilation * (k - 1) + 1 - 2 * p
            if type == "Deconvolution"
            else self.divide((n + 2 * p - dilation * (k - 1) - 1) / s) + 1
            for n, (k, s, p) in zip(extents, axes, strict=True)
        ]
        if min(sizes) < 1:
            return None
        settings = f"num_output: {outputs} group: {groups} dilation: {dilation} {geometry(axes)}"
        settings += " bias_term: false" * self.chance(0.3)
        body = f"convolution_param {{ {settings} {WEIGHTS} }}"
        return self.add(type, [x], body, (batch, outputs, *sizes))

    def window(self, dilation, keep_size):
        if keep_size:
            kernel = self.pick([1, 1, 3])
            return kernel, 1, dilation * (kernel // 2)
        return self.pick([1, 2, 3, 3, 5]), self.pick([1, 1, 2, 3]), self.pick([0, 0, 1, 2])

    def block(self, x, outputs=0, **settings):
        """What the folds and the fusions look for, with its parts in any order."""
        for part in self.source.choices([self.affine, self.activation], k=self.pick([0, 0, 1, 2])):
            x = part(x)
        y = self.convolve(x, outputs, **settings)
        for part in self.source.choices([self.affine, self.activation], k=self.between(0, 3)):
            y = y and part(y)
        return y

    def deconvolve(self, x):
        return self.block(x, type="Deconvolution")

    def residual(self, x):
        self.unread.discard(x)
        y = self.block(x, self.shapes[x][1], keep_size=True)
        return self.activation(
            self.add("Eltwise", self.source.sample([x, y], 2), "", self.shapes[x])
        )

    def inception(self, x):
        self.unread.discard(x)
        branches = [self.block(x, keep_size=True) for _ in range(self.between(2, 3))]
        branches += [x] * self.chance(0.3)
        batch, _, *extents = self.shapes[x]
        channels = sum(self.shapes[branch][1] for branch in branches)
        return self.add("Concat", branches, "", (batch, channels, *extents))

    def twins(self, x):
        """Two convolutions with one weight, and then something to fold into only one of them."""
        shape, sharing = self.shapes[x], f'param {{ name: "{self.name}" }}'
        body = f"{sharing} convolution_param {{ num_output: {shape[1]} kernel_size: 1 {WEIGHTS} }}"
        first = self.affine(self.add("Convolution", [x], body, shape))
        return self.add("Convolution", [first], body, shape)

    def pool(self, x):
        (batch, channels, *extents), method = self.shapes[x], self.pick(["MAX", "AVE"])
        if self.chance(0.15):
            body = f"pooling_param {{ pool: {method} global_pooling: true }}"
            return self.add("Pooling", [x], body, (batch, channels, 1, 1))
        kernels = [self.between(1, 4) for _ in range(self.pick([1, 1, 2]))]
        axes = ([(k, self.between(1, k), self.between(0, k - 1)) for k in kernels] * 2)[:2]
        sizes = []
        for extent, (kernel, stride, pad) in zip(extents, axes, strict=True):
            size = math.ceil((extent + 2 * pad - kernel) / stride) + 1
            sizes.append(size - (pad > 0 and (size - 1) * stride >= extent + pad))
        if min(sizes) < 1:
            return None
        body = f"pooling_param {{ pool: {method} {geometry(axes)} }}"
        return self.add("Pooling", [x], body, (batch, channels, *sizes))

    def normalize(self, x):
        if x == "data" and self.chance(0.5):  # later planes may be constant, and so divide 0 by 0
            settings = self.pick(["", "across_channels: true", "normalize_variance: false"])
            return self.add("MVN", [x], f"mvn_param {{ {settings} }}", self.shapes[x])
        region = self.pick(["", "", "norm_region: WITHIN_CHANNEL"])
        settings = f"local_size: {self.pick([1, 3, 5])} beta: {self.pick([0.75, 0.5, 0.6])}"
        body = f"lrn_param {{ {settings} alpha: 0.5 k: {self.pick([1, 2])} {region} }}"
        return self.add("LRN", [x], body, self.shapes[x])

    def crop(self, x):
        shape = self.shapes[x]
        like, small = self.pick([item for item in self.shapes.items() if len(item[1]) == 4])
        if (room := min(shape[2] - small[2], shape[3] - small[3])) < 0:
            return None
        body = f"crop_param {{ offset: {self.between(0, room)} }}"
        return self.add("Crop", [x, like], body, (*shape[:2], *small[2:]))

    def unfold(self, x):
        batch, channels, height, width = self.shapes[x]
        if min(height, width) < 4:
            return None
        if self.chance(0.5):
            body = f"spp_param {{ pyramid_height: 2 pool: {self.pick(['MAX', 'AVE'])} }}"
            return self.add("SPP", [x], body, (batch, channels * 5))
        body = "convolution_param { kernel_size: 2 stride: 2 }"
        return self.add("Im2col", [x], body, (batch, channels * 4, height // 2, width // 2))

    def fork_layer(self, x):
        n, c, h, w = shape = self.shapes[x]
        order = self.source.sample(range(4), 4)
        norm = (
            f"across_spatial: {self.between(0, 1)} channel_shared: {self.between(0, 1)} eps: 0.01"
        )
        type, block, settings, result = self.pick(
            [
                ("Permute", "permute", f"order: {order}", [shape[axis] for axis in order]),
                ("ShuffleChannel", "shuffle_channel", f"group: {self.divisor(c)}", shape),
                ("Upsample", "upsample", "scale: 2", (n, c, 2 * h, 2 * w)),
                ("Interp", "interp", "zoom_factor: 2", (n, c, 2 * h - 1, 2 * w - 1)),
                ("Interp", "interp", "height: 4 width: 7", (n, c, 4, 7)),
                ("Normalize", "norm", f"{norm} scale_{GAIN}", shape),
                ("BN", "bn", f"bn_mode: INFERENCE scale_{GAIN} shift_{GAIN}", shape),
                ("ConvolutionDepthwise", "convolution", f"kernel_size: 3 pad: 1 {WEIGHTS}", shape),
            ]
        )
        return self.add(type, [x], f"{block}_param {{ {settings} }}", result)


def geometry(axes):
    if axes[0] == axes[1]:
        return "kernel_size: {} stride: {} pad: {}".format(*axes[0])
    pairs = zip(("kernel", "stride", "pad"), *axes, strict=True)
    return " ".join(f"{name}_h: {down} {name}_w: {across}" for name, down, across in pairs)

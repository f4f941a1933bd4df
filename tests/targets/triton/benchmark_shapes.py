"""The distinct convolutions of the seven benchmark networks, each on an input of its own."""

from typing import NamedTuple

from support import data, layer


class Shape(NamedTuple):
    channels: int
    side: int
    filters: int
    kernel: int
    stride: int = 1
    groups: int = 1
    has_residual: bool = False
    has_prologue: bool = False


def alexnet():
    yield from (Shape(3, 227, 96, 11, 4), Shape(96, 27, 256, 5, groups=2), Shape(256, 13, 384, 3))
    yield from (Shape(384, 13, 384, 3, groups=2), Shape(384, 13, 256, 3, groups=2))


def vgg19():
    yield from (Shape(3, 224, 64, 3), Shape(64, 224, 64, 3), Shape(512, 14, 512, 3))
    for side, width in ((112, 128), (56, 256), (28, 512)):
        yield from (Shape(width // 2, side, width, 3), Shape(width, side, width, 3))


def resnet50():
    yield from (Shape(3, 224, 64, 7, 2), Shape(64, 56, 64, 1))
    for side, width in ((56, 64), (28, 128), (14, 256), (7, 512)):
        yield from (Shape(4 * width, side, width, 1), Shape(width, side, width, 3))
        yield Shape(width, side, 4 * width, 1, has_residual=True)
        if side < 56:
            yield from (Shape(2 * width, 2 * side, n * width, 1, 2) for n in (1, 4))


def googlenet():
    """The three 1x1 convolutions of a module are one, as `merge-siblings` makes them."""
    yield Shape(64, 56, 192, 3)
    for channels, side, ones, to_threes, threes, to_fives, fives, pooled in (
        (192, 28, 64, 96, 128, 16, 32, 32),
        (256, 28, 128, 128, 192, 32, 96, 64),
        (480, 14, 192, 96, 208, 16, 48, 64),
        (512, 14, 160, 112, 224, 24, 64, 64),
        (512, 14, 128, 128, 256, 24, 64, 64),
        (512, 14, 112, 144, 288, 32, 64, 64),
        (528, 14, 256, 160, 320, 32, 128, 128),
        (832, 7, 256, 160, 320, 32, 128, 128),
        (832, 7, 384, 192, 384, 48, 128, 128),
    ):
        yield Shape(channels, side, ones + to_threes + to_fives, 1)
        yield from (Shape(to_threes, side, threes, 3), Shape(to_fives, side, fives, 5))
        yield Shape(channels, side, pooled, 1)


def squeezenet():
    yield from (Shape(3, 227, 64, 3, 2), Shape(512, 14, 1000, 1))
    fires = ((56, 16, (64, 128)), (28, 32, (128, 256)), (14, 48, (256, 384)), (14, 64, (384, 512)))
    for side, squeezed, inputs in fires:
        yield from (Shape(channels, side, squeezed, 1) for channels in inputs)
        yield from (Shape(squeezed, side, 4 * squeezed, kernel) for kernel in (1, 3))


def mobilenet():
    yield from (Shape(3, 224, 32, 3, 2), Shape(32, 112, 32, 3, groups=32), Shape(32, 112, 64, 1))
    for side, width in ((56, 128), (28, 256), (14, 512), (7, 1024)):
        half = width // 2
        yield from (Shape(half, 2 * side, half, 3, 2, groups=half), Shape(half, side, width, 1))
        yield from (Shape(width, side, width, 3, groups=width), Shape(width, side, width, 1))


def densenet121():
    for side, first, last in ((56, 64, 256), (28, 128, 512), (14, 256, 1024), (7, 512, 1024)):
        yield from (Shape(n, side, 128, 1, has_prologue=True) for n in range(first, last, 32))
        yield Shape(128, side, 32, 3)
        if side > 7:  # `pool-first` has halved the side of a transition
            yield Shape(last, side // 2, last // 2, 1)


NETWORKS = (alexnet, vgg19, resnet50, googlenet, squeezenet, mobilenet, densenet121)
SHAPES = list(dict.fromkeys(shape for network in NETWORKS for shape in network()))


def layers(shape, batch):
    """The convolution with what is fused into it. It is named after its shape."""
    name = "_".join(str(int(number)) for number in (batch, *shape))
    text = data(batch, shape.channels, shape.side, shape.side, name=f"{name}/x")
    if shape.has_prologue:
        affine = (
            'scale_param { bias_term: true filler { type: "gaussian" } bias_filler { value: 1 } }'
        )
        text += layer(f"{name}/scale", "Scale", f"{name}/x", affine, f"{name}/x")
        text += layer(f"{name}/before", "ReLU", f"{name}/x", tops=f"{name}/x")
    pad = 0 if shape.side == 227 else shape.kernel // 2
    window = f"kernel_size: {shape.kernel} stride: {shape.stride} pad: {pad} group: {shape.groups}"
    settings = f"convolution_param {{ num_output: {shape.filters} {window} }}"
    text += layer(name, "Convolution", f"{name}/x", settings)
    if shape.has_residual:
        text += data(batch, shape.filters, shape.side, shape.side, name=f"{name}/skip")
        return text + layer(f"{name}/y", "Eltwise", f"{name} {name}/skip")
    return text + layer(f"{name}/y", "ReLU", name)

"""Lowers each kind of section, with the numbers of AlexeyAB's Darknet."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce

from netc.frontends.darknet.network import Head, SectionBuilder
from netc.frontends.windows import divided, reorganised
from netc.ir import Op, ShapeError, Value, ops
from netc.ir.dims import product, substitute, symbols
from netc.ir.ops import Role
from netc.ir.ops.yolo import Anchors
from netc.ir.types import agree, describe, expect_shape, pinned
from netc.support import limits
from netc.support.diagnostics import counted, listing, suggest

Lowering = Callable[[SectionBuilder], None]

_EPSILON = 1e-5
_LARGE = 1 << 12  # the size of image at which a shortcut's maps are compared, where it is symbolic

# OpenCV's type and the op for each activation but `linear`.
_ACTIVATIONS: dict[str, tuple[str, Op]] = {
    "relu": ("ReLU", ops.ReLU()),
    "leaky": ("ReLU", ops.ReLU(0.1)),
    "logistic": ("Sigmoid", ops.Sigmoid()),
    "tanh": ("TanH", ops.Tanh()),
    "swish": ("Swish", ops.Swish()),
    "mish": ("Mish", ops.Mish()),
}

LOWERINGS: dict[str, Lowering] = {}


def _lowers(*names: str) -> Callable[[Lowering], Lowering]:
    def register(lowering: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(names, lowering))
        return lowering

    return register


@_lowers("convolutional", "conv")
def convolutional(section: SectionBuilder) -> None:
    keys = section.keys
    filters, groups = keys.integer("filters", 1), keys.integer("groups", 1)
    size, stride, dilation = _size(section, 1), _strides(section), keys.integer("dilation", 1)
    dilation = dilation if size > 1 else 1
    padding = keys.integer("padding", 0, least=0)
    pad = (size // 2 if keys.flag("pad") else padding) * dilation
    is_normalised = keys.flag("batch_normalize") | keys.flag("cbn")

    def convolve(x: Value) -> Value:
        x = _as_map(x)
        channels = pinned(x.shape[1], "the number of channels")
        if channels % groups or filters % groups:
            predicate = f"cannot divide {channels} channels and {filters} filters"
            raise keys.error(f"{predicate} into {groups} groups", "groups", code="shape-mismatch")
        weight = section.parameter(Role.WEIGHT, (filters, channels // groups, size, size))
        bias = [] if is_normalised else [section.parameter(Role.BIAS, (filters,))]
        return ops.Conv(stride, ((pad, pad),) * 2, (dilation,) * 2, groups)(x, weight, *bias)

    section.add("conv_{}", "Convolution", convolve)
    if is_normalised:
        _normalise(section, filters)
    _sort_stored(section, Role.BIAS, Role.SCALE, Role.MEAN, Role.VARIANCE, Role.WEIGHT)
    _activate(section, "logistic")


@_lowers("connected", "conn")
def connected(section: SectionBuilder) -> None:
    outputs, is_normalised = section.keys.integer("output", 1), section.keys.flag("batch_normalize")

    def multiply(x: Value) -> Value:
        inputs = pinned(product(x.shape[1:]), "the size of the input")
        weight = section.parameter(Role.WEIGHT, (outputs, inputs))
        bias = [] if is_normalised else [section.parameter(Role.BIAS, (outputs,))]
        return ops.Linear()(x.reshape(x.shape[0], inputs), weight, *bias)

    section.add("fullyConnected_{}", "InnerProduct", multiply)
    if is_normalised:
        _normalise(section, outputs)
    _sort_stored(section, Role.BIAS, Role.WEIGHT, Role.SCALE, Role.MEAN, Role.VARIANCE)
    _activate(section, "logistic")


@_lowers("maxpool", "max")
def maxpool(section: SectionBuilder) -> None:
    keys = section.keys
    keys.ignore("pad", "out_channels")
    size, stride = _size(section, keys.integer("stride", 1)), _strides(section)
    total = keys.integer("padding", size - 1, least=0)
    before, after = total // 2, total - total // 2
    if after >= size:
        raise keys.error("has windows that hold nothing but `padding`", "padding")
    # The usual 2x2 pooling pads only to round up, which every target spells as it is.
    rounds_up = before == 0 and stride == (after + 1,) * 2
    pool = ops.MaxPool((size, size), stride, ((before, 0 if rounds_up else after),) * 2, rounds_up)
    section.add("pool_{}", "Pooling", lambda x: pool(_as_map(x)))


@_lowers("avgpool", "avg")
def avgpool(section: SectionBuilder) -> None:
    section.add("avgpool_{}", "Pooling", lambda x: ops.GlobalAvgPool()(_as_map(x)))


@_lowers("upsample")
def upsample(section: SectionBuilder) -> None:
    repeat = ops.UpsampleNearest((section.keys.integer("stride", 2),) * 2)
    scale = section.keys.real("scale", 1)
    section.add("upsample_{}", "Resize", lambda x: repeat(_scaled(_as_map(x), scale)))


@_lowers("route")
def route(section: SectionBuilder) -> None:
    keys, sources = section.keys, section.sources("layers")
    groups, chosen = keys.integer("groups", 1), keys.integer("group_id", 0, least=0)
    if chosen >= groups:
        raise keys.error(f"has only {counted(groups, 'group')}, which count from 0", "group_id")

    def part(x: Value) -> Value:
        share = divided(x.shape[1], groups, "the number of channels")
        return x.slice(1, chosen * share, (chosen + 1) * share)

    def join(*inputs: Value) -> Value:
        parts = [*map(part, _of_one_rank(*inputs))]
        if not all(agree(x.shape[2:], parts[0].shape[2:]) for x in parts):
            predicate = f"cannot join maps of {' and '.join(describe(x.shape[2:]) for x in parts)}"
            advice = "most YOLOs need a width and a height that are multiples of 32"
            raise keys.error(predicate, "layers", code="shape-mismatch", help=advice)
        return ops.Concat(1)(*parts) if len(parts) > 1 else parts[0]

    type = "Slice" if groups > 1 else "Concat" if len(sources) > 1 else "Identity"
    section.add(type.lower() + "_{}", type, join, *sources)


@_lowers("shortcut")
def shortcut(section: SectionBuilder) -> None:
    for key in ("alpha", "beta"):
        if section.keys.real(key, 1) != 1:
            predicate = f"has `{key}`, which pjreddie's Darknet applies and AlexeyAB's ignores"
            advice = f"`--ignore-field {key}` gives AlexeyAB's numbers"
            raise section.keys.error(predicate, key, code="ambiguous-fork", help=advice)
    bottoms = section.top, *section.sources("from")
    section.add("shortcut_{}", "Eltwise", lambda *x: reduce(_add, _of_one_rank(*x)), *bottoms)
    _activate(section, "linear")


def _add(x: Value, other: Value) -> Value:
    """Adds `other` to the channels that both have. A larger map is sampled, as pjreddie does."""
    if x.shape[2:] != other.shape[2:]:
        sizes = dict.fromkeys(symbols(x.shape + other.shape), _LARGE)
        ours, theirs = substitute((x.shape[2:], other.shape[2:]), sizes)
        step, *others = {pinned(b // a, "a size") for a, b in zip(ours, theirs, strict=True)}
        if others or not step:
            raise ShapeError(f"{describe(other.shape)} cannot be added to {describe(x.shape)}")
        for axis in (2, 3):
            other = other.slice(axis, 0, x.shape[axis] * step, step)
    own, offered = (pinned(each.shape[1], "the number of channels") for each in (x, other))
    if own <= offered:
        return x + other.slice(1, 0, own)
    return ops.Concat(1)(x.slice(1, 0, offered) + other, x.slice(1, offered, own))


@_lowers("scale_channels", "sam")
def attention(section: SectionBuilder) -> None:
    name = section.keys.section.name

    def multiply(x: Value, factors: Value) -> Value:
        x, factors = _as_map(x), _as_map(factors)
        expect_shape(
            factors.shape, x.shape if name == "sam" else (*x.shape[:2], 1, 1), "the factor"
        )
        return x * factors

    type = "Eltwise" if name == "sam" else "Scale"
    section.add(name + "_{}", type, multiply, section.sources("from")[0], section.top)
    _activate(section, "linear")


@_lowers("reorg")
def reorg(section: SectionBuilder) -> None:
    stride = section.keys.integer("stride", 1)
    section.add("reorg_{}", "Reorg", lambda x: reorganised(_as_map(x), stride))


@_lowers("softmax", "soft")
def softmax(section: SectionBuilder) -> None:
    groups, temperature = section.keys.integer("groups", 1), section.keys.real("temperature", 1)
    if temperature < 1e-30:
        raise section.keys.error("needs a positive `temperature`", "temperature")

    def normalise(x: Value) -> Value:
        x = _scaled(x, 1 / temperature)
        if groups == 1 and product(x.shape[2:]) == 1:
            return ops.Softmax(1)(x)
        share = divided(product(x.shape[1:]), groups, "the size of the input")
        return ops.Softmax(2)(x.reshape(x.shape[0], groups, share)).reshape(*x.shape)

    section.add("softmax_{}", "Softmax", normalise)


@_lowers("dropout", "cost")
def identity(section: SectionBuilder) -> None:
    section.keys.ignore("type", "scale", "ratio", "thresh", "noobj")
    section.add("identity_{}", "Identity", ops.Identity())


@_lowers("yolo")
def yolo(section: SectionBuilder) -> None:
    keys, (_, _, height, width) = section.keys, section.network.shape
    count = keys.integer("num", 1)
    mask = keys.integers("mask") if keys.has("mask") else range(count)
    if keys.has("mask") and not all(0 <= index < count for index in mask):
        raise keys.error(f"needs each of `mask` to be below `num`, which is {count}", "mask")
    pairs = _anchors(section, max(mask) + 1 if keys.has("mask") else count)
    anchors = tuple(pairs[index] for index in mask)
    stretch, squashed = keys.real("scale_x_y", 1), keys.flag("new_coords")
    op = ops.YoloHead(anchors, (width, height), "raw" if squashed else "sigmoid", stretch, squashed)
    _add_head(section, "yolo_{}", len(anchors), op, (0.2, 0.0))


@_lowers("region")
def region(section: SectionBuilder) -> None:
    keys = section.keys
    if keys.integer("coords", 4) != 4:
        raise keys.error("needs `coords` to be 4", "coords", code="unsupported")
    anchors, has_softmax = _anchors(section, keys.integer("num", 1)), keys.flag("softmax")

    def decode(x: Value) -> Value:
        return ops.YoloHead(anchors, x.shape[:1:-1], "softmax" if has_softmax else "raw")(x)

    _add_head(section, "detection_out", len(anchors), decode, (0.001, 0.4))


def _add_head(
    section: SectionBuilder,
    name: str,
    anchors: int,
    decode: Callable[[Value], Value],
    defaults: tuple[float, float],
) -> None:
    """`defaults` are OpenCV's thresholds for this kind of head."""
    keys, classes = section.keys, section.keys.integer("classes", 20)
    thresholds = keys.real("thresh", defaults[0]), keys.real("nms_threshold", defaults[1])

    def permute(x: Value) -> Value:
        if pinned(x.shape[1], "the number of channels") != (wanted := anchors * (5 + classes)):
            predicate = (
                f"needs {anchors} x (5 + {classes}) = {wanted} channels, but gets {x.shape[1]}"
            )
            advice = f"with these `classes`, the convolution before it needs `filters={wanted}`"
            raise keys.error(predicate, "classes", code="shape-mismatch", help=advice)
        return _as_map(x).transpose(0, 2, 3, 1)

    section.add("permute_{}", "Permute", permute)  # only OpenCV needs it, and -O1 removes it
    section.add(name, "Region", lambda x: decode(x.transpose(0, 3, 1, 2)))
    section.network.heads[section.index] = Head(section.top, thresholds, anchors, classes)


def _anchors(section: SectionBuilder, count: int) -> Anchors:
    sizes = section.keys.reals("anchors")[: 2 * count]
    if len(sizes) < 2 * count:
        predicate = f"needs {counted(count, 'pair')} in `anchors`, but has {len(sizes)} numbers"
        raise section.keys.error(predicate, "anchors")
    return tuple(zip(sizes[::2], sizes[1::2], strict=True))


def _normalise(section: SectionBuilder, channels: int) -> None:
    def normalise(x: Value) -> Value:
        roles = Role.MEAN, Role.VARIANCE, Role.SCALE, Role.BIAS
        operands = (section.parameter(role, (channels,)) for role in roles)
        return ops.BatchNorm(_EPSILON, momentum=0.99)(x, *operands)

    section.add("bn_{}", "BatchNorm", normalise)


def _sort_stored(section: SectionBuilder, *roles: Role) -> None:
    """Puts the section's parameters in the order in which the weights file has them."""
    section.stored.sort(key=lambda node: roles.index(node.op.role))


def _activate(section: SectionBuilder, default: str) -> None:
    if (name := section.keys.word("activation", default)) == "linear":
        return
    if name not in _ACTIVATIONS:
        known = [*_ACTIVATIONS, "linear"]
        advice = suggest(name, known) or f"it knows {listing(known)}"
        if "#" in name or ";" in name:
            advice = "Darknet takes the remark for part of the name, and then runs `relu`"
        predicate = f"has the activation `{name[:40]}`, which netc does not know"
        raise section.keys.error(predicate, "activation", code="unsupported", help=advice)
    section.add(f"{name}_{section.index + 1}", *_ACTIVATIONS[name])


def _size(section: SectionBuilder, default: int) -> int:
    if (size := section.keys.integer("size", default)) ** 2 > limits.WINDOW_CELLS:
        predicate = f"has a window of over {limits.WINDOW_CELLS:,} cells"
        raise section.keys.error(predicate, "size", code="limit")
    return size


def _strides(section: SectionBuilder) -> tuple[int, ...]:
    both = section.keys.integer("stride", 1)
    return tuple(section.keys.integer(f"stride_{axis}", both) for axis in "yx")


def _as_map(x: Value) -> Value:
    """The result of a `[connected]` is also a map of one cell."""
    return x.reshape(*x.shape, 1, 1) if x.rank == 2 else x


def _of_one_rank(*inputs: Value) -> list[Value]:
    return [*inputs] if all(x.rank == 2 for x in inputs) else [*map(_as_map, inputs)]


def _scaled(x: Value, scale: float) -> Value:
    return x if scale == 1 else ops.Power(scale=scale)(x)

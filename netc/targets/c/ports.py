"""Describes each input to the library: how to check it, and how to make it from frames."""

from __future__ import annotations

from netc.ir import DType, Shape, Value, ops
from netc.ir.types import describe
from netc.targets.c import text


def port(name: str, x: Value) -> str:
    """The initialiser of its `Port`."""
    given = x.node.op
    assert isinstance(given, ops.Input)
    members = (
        x.rank,
        "U8" if x.dtype == DType.UINT8 else "F32",
        *map(text.string, (misshapen(name, x), f"the input `{name}` holds NaN")),
    )
    return f"{{{', '.join(map(str, members))},\n {_image(name, given)}}}"


def misshapen(name: str, x: Value) -> str:
    return f"the input `{name}` must be {describe(x.shape)}"


def _image(name: str, given: ops.Input) -> str:
    if reason := _why_no_frames(given):
        return text.designated(refusal=text.string(f"the input `{name}` takes no frames: {reason}"))
    batch, channels, height, width = (n if isinstance(n, int) else 0 for n in _nchw(given))
    is_rgb = given.order == "rgb" and channels == 3
    mean = given.mean * (channels // max(len(given.mean), 1))  # of a data layer, so blue is first
    return text.designated(
        batch=batch,
        channels=channels,
        height=height,
        width=width,
        has_channels_last=int(given.layout == "nhwc"),
        is_rgb=int(is_rgb),
        mean=mean and text.braces(text.number(float(x)) for x in mean[:: -1 if is_rgb else 1]),
        scale=text.number(given.scale),
    )


def _why_no_frames(given: ops.Input) -> str:
    if given.type.rank != 4 or _nchw(given)[1] not in (1, 3):
        return "it is no image of 1 or 3 channels"
    if isinstance(given.mean, str):
        return "its mean is in a file, which `--mean` has to build in"
    if len(given.mean) not in (0, 1, _nchw(given)[1]):
        return "its `mean_value` does not fit its channels"
    if given.is_centred and given.scale != 1:
        return "its mean is built in, so `--scale` has to build in its scale too"
    return ""


def _nchw(given: ops.Input) -> Shape:
    return tuple(given.type.shape[given.layout.index(axis)] for axis in "nchw")

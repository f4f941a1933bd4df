"""The layers of optical flow, against loops that follow the forks' kernels."""

import math

import numpy as np
import pytest
from frontends.caffe.one_layer import assert_gives, normal, write
from support import blob, data, layer, refusal

X = normal(1, 2, 5, 7)


@pytest.mark.parametrize(
    ("pad", "size", "reach", "stride", "spacing"),
    [(2, 1, 2, 1, 1), (1, 3, 2, 2, 2), (4, 1, 3, 1, 2)],
)
def test_correlation(model, pad, size, reach, stride, spacing):
    a, b = normal(2, 3, 7, 8), normal(2, 3, 7, 8, seed=1)
    wide_a, wide_b = (np.pad(x, ((0, 0), (0, 0), (pad, pad), (pad, pad))) for x in (a, b))
    moves = spacing * np.arange(-(reach // spacing), reach // spacing + 1)
    rows, columns = (range(reach, n - reach - size + 1, stride) for n in wide_a.shape[2:])

    def patch(x, i, j):
        return x[:, :, i : i + size, j : j + size]

    top = [
        [[(patch(wide_a, i, j) * patch(wide_b, i + p, j + q)).mean((1, 2, 3)) for j in columns]]
        for p in moves
        for q in moves
        for i in rows
    ]
    top = np.reshape(top, (-1, len(rows), len(columns), 2)).transpose(3, 0, 1, 2)
    body = f"pad: {pad} kernel_size: {size} max_displacement: {reach} "
    body += f"stride_1: {stride} stride_2: {spacing}"
    assert_gives(write(model, "Correlation", f"correlation_param {{ {body} }}", a, b), top)


def warped(x, positions, is_inside, fill=0, fades=False):
    top, (height, width) = np.full_like(x, fill), x.shape[2:]
    for n, i, j in np.ndindex(len(x), height, width):
        column, row = positions[n, :, i, j]
        if is_inside(column, row):
            top[n, :, i, j] = sum(
                (1 - abs(r - row)) * (1 - abs(c - column)) * x[n, :, min(r, 4), min(c, 6)]
                for r in (math.floor(row), math.floor(row) + 1)
                for c in (math.floor(column), math.floor(column) + 1)
                if not fades or (0 <= r < height and 0 <= c < width)
            )
    return top


def test_the_three_warps_differ_at_the_edge(model):
    x, flow = normal(2, 3, 5, 7), 2 * normal(2, 2, 5, 7)
    positions = flow + np.indices((5, 7))[::-1]
    for body, fill in (("", 0), ("flow_warp_param { fill_value: NOT_A_NUMBER }", np.nan)):
        top = warped(x, positions, lambda c, r: 0 <= c < 7 and 0 <= r < 5, fill)
        assert_gives(write(model, "FlowWarp", body, x, flow), top)
    top = warped(x, positions, lambda c, r: 0 <= c <= 6 and 0 <= r <= 4)
    assert_gives(write(model, "Warp", "", x, flow), top)

    lite = layer("at", "Eltwise", "y flow") + layer("z", "Warp", "x0 at")
    path, feed = write(model, "Grid", "", x, before=data(*flow.shape, name="flow"), after=lite)
    top = warped(x, positions, lambda c, r: True, fades=True)
    assert_gives((path, {**feed, "flow": flow}), {"z": top})


def test_a_flow_of_nan_reads_nothing_outside_the_image(model):
    net = write(model, "Warp", "", X, np.full((1, 2, 5, 7), np.nan))
    assert_gives(net, np.zeros_like(X))


def triangle(d):
    return max(1 - abs(d), 0)


def cubic(d):
    d = abs(d)
    return d * d * (1.5 * d - 2.5) + 1 if d <= 1 else (d < 2) * (d * (d * (2.5 - d / 2) - 4) + 2)


@pytest.mark.parametrize("size", [(5, 7), (9, 10), (2, 3), (3, 11)])
@pytest.mark.parametrize(("kind", "antialias"), [("LINEAR", 1), ("LINEAR", 0), ("CUBIC", 1)])
def test_resample(model, size, kind, antialias):
    fy, fx = 5 / size[0], 7 / size[1]
    sy, sx = (fy, fx) if antialias and max(fx, fy) > 1 else (1, 1)
    kernel, top = cubic if kind == "CUBIC" else triangle, np.zeros((1, 2, *size))
    for i, j in np.ndindex(size):
        row, column = i * fy + fx / 2 - 0.5, j * fx + fy / 2 - 0.5
        down = [kernel((r - row) / sy) for r in range(5)]
        weights = np.outer(down, [kernel((c - column) / sx) for c in range(7)])
        top[..., i, j] = (X * weights).sum((2, 3)) / (weights.sum() or 1)
    body = f"height: {size[0]} width: {size[1]} type: {kind} antialias: {antialias}"
    assert_gives(write(model, "Resample", f"resample_param {{ {body} }}", X), top)


def test_resample_to_the_nearest_pixel(model):
    net = write(model, "Resample", "resample_param { type: NEAREST }", X, normal(1, 1, 10, 14))
    assert_gives(net, X.repeat(2, 2).repeat(2, 3))


def test_downsample_skips_nan_unless_there_is_much(model):
    x = X.copy()
    x[0, 0, :2, 0] = x[0, 1, 1, 1] = np.nan
    top = np.zeros((1, 2, 3, 3))
    for c, i, j in np.ndindex(2, 3, 3):
        down = [triangle((r - 2 * i) / 2) for r in range(5)]
        weights = np.outer(down, [triangle((k - 3 * j) / 3) for k in range(7)])
        lost = weights[np.isnan(x[0, c])].sum()
        rest = weights.sum() - lost
        top[0, c, i, j] = np.nan if lost > rest / 2 else np.nansum(x[0, c] * weights) / rest
    assert np.isnan(top).sum() == 1
    body = "downsample_param { top_height: 3 top_width: 3 }"
    assert_gives(write(model, "Downsample", body, x), top)


def test_the_small_ones(model):
    assert_gives(write(model, "ChannelNorm", "", X), np.sqrt((X * X).sum(1, keepdims=True)))
    assert_gives(write(model, "NegSquare", "", X), -X * X)
    assert_gives(write(model, "ExpMax", "", X), np.exp(X - X.max(1, keepdims=True)))
    assert_gives(write(model, "Eltwise", "eltwise_param { coeff: 20 }", X), 20 * X)


def test_the_diagonal_filler_needs_no_weights(model):
    filler = "weight_filler { type: 'diagonal' diag_val: 3 }"
    body = f"convolution_param {{ num_output: 2 kernel_size: 1 {filler} }}"
    assert_gives(write(model, "Convolution", body, X), X * np.reshape([3, 1], (2, 1, 1)))


def augmentation(model, settings, calls=10, pixels=X):
    blobs = blob([[[[calls]]]]) + blob(pixels) + blob([[[[1]], [[2]]]])
    body = f"augmentation_param {{ recompute_mean: 10 {settings} }} {blobs}"
    return write(model, "DataAugmentation", body, 2 * X)


def test_augmentation_takes_off_the_saved_mean(model):
    channels = np.reshape([1, 2], (2, 1, 1))
    assert_gives(augmentation(model, "mean_per_pixel: false"), 2 * X - channels)
    assert_gives(augmentation(model, ""), X)
    other = normal(1, 2, 3, 3)
    assert_gives(augmentation(model, "", pixels=other), 2 * X - other.mean((2, 3), keepdims=True))
    assert [found.code for found in refusal(augmentation(model, "", calls=9)[0])] == ["unsupported"]


def test_augmentation_crops_the_centre_and_stops_short_of_the_last_pixel(model):
    top = X[..., 2:5].copy()
    top[:, :, 4] = 0.95 * top[:, :, 4] + 0.05 * top[:, :, 3]
    body = "augmentation_param { crop_height: 5 crop_width: 3 }"
    assert_gives(write(model, "DataAugmentation", body, X), top)


@pytest.mark.parametrize(("factor", "columns"), [(2, [0, 0, 1, 1, 2, 2]), (1.9, [0, 0, 1, 1, 2])])
def test_resample_by_a_factor_alone(model, factor, columns):
    x = normal(1, 2, 3, 3)
    net = write(model, "Resample", f"resample_param {{ type: NEAREST factor: {factor} }}", x)
    assert_gives(net, x[:, :, columns][..., columns])


@pytest.mark.parametrize(
    ("settings", "size", "parts"),
    [
        ("", (3, 5), 2),
        ("size_divisible_by: 2", (4, 6), 2),
        ("top_height: 3 top_width: 9", (3, 5), 2),
        ("have_reference: true", (2, 5), 1),
    ],
)
def test_accum_stretches_ramps_from_corner_to_corner(model, settings, size, parts):
    def ramp(height, width):
        return (np.linspace(0, 1, height)[:, None] + np.linspace(0, 2, width))[None, None]

    net = write(model, "Accum", f"accum_param {{ {settings} }}", ramp(3, 2), -ramp(2, 5))
    assert_gives(net, np.concatenate([ramp(*size), -ramp(*size)][:parts], 1))

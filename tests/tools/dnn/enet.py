"""A small ENet in Torch7: its first block, each kind of bottleneck, and its last layer."""

from frontends.t7.torch7 import conv, drawn, nn, window


def _container(kind, *children, **fields):
    # `serialise` writes a table backwards, and OpenCV goes by the order in the file.
    return nn(kind, modules=dict(reversed([*enumerate(children, 1)])), **fields)


def _chain(*children):
    return _container("Sequential", *children)


def _norm(channels):
    statistics = {"running_mean": drawn(channels), "running_var": drawn(channels, low=0.5)}
    affine = {"weight": drawn(channels, low=0), "bias": drawn(channels), "affine": True}
    return nn("SpatialBatchNormalization", version=2, eps=1e-3, train=False, **statistics, **affine)


def _prelu(channels):
    return nn("PReLU", weight=drawn(channels), nOutputPlane=channels)


def _pool():
    return nn("SpatialMaxPooling", **window(2, 2), ceil_mode=False, indices=drawn(1))


def _enlarge(inputs, outputs, k, pad, adjust):
    fields = {"weight": drawn(inputs, outputs, k, k), "adjH": adjust, "adjW": adjust}
    return conv(inputs, outputs, k, 2, pad, "SpatialFullConvolution", **fields)


def _bottleneck(entry, middle, outputs, *shortcut):
    dropout = nn("SpatialDropout", p=0.1, train=False)
    main = _chain(entry, _norm(2), _prelu(2), *middle, conv(2, outputs, 1, pad=0), dropout)
    both = _container("ConcatTable", main, _chain(nn("Identity"), *shortcut))
    return _chain(both, nn("CAddTable"), _prelu(outputs))


def network():
    pool, narrow = _pool(), lambda: conv(12, 2, 1, pad=0)
    widen = nn("Padding", dim=1, pad=4, nInputDim=3, value=0, index=1)
    dilated = conv(2, 2, pad=2, kind="SpatialDilatedConvolution", dilationH=2, dilationW=2)
    asymmetric = conv(2, 2, (1, 5), pad=(0, 2)), conv(2, 2, (5, 1), pad=(2, 0))
    # OpenCV finds the pooling by the tensor that the two share.
    unpool = nn("SpatialMaxUnpooling", pooling=pool, indices=pool.fields["indices"])
    return _chain(
        _container("ConcatTable", conv(3, 5, d=2), _pool()),
        nn("JoinTable", dimension=2),
        _norm(8),
        _bottleneck(conv(8, 2, 2, 2, 0), [conv(2, 2)], 12, pool, widen),
        _bottleneck(narrow(), [dilated], 12),
        _bottleneck(narrow(), asymmetric, 12),
        _bottleneck(narrow(), [_enlarge(2, 2, 3, 1, 1)], 8, conv(12, 8, 1, pad=0), unpool),
        _enlarge(8, 4, 2, 0, 0),
    )

"""Filter response normalisation, a layer that netc does not know: `--plugin frn.py`."""

from netc.plugin import Layer, Role, Value, lowers, ops


@lowers("FRN", "frn_param", fields="eps float 1e-6, scale_filler FillerParameter", in_place=True)
def filter_response_norm(layer: Layer, x: Value) -> Value:
    """y = scale * x / sqrt(mean(x^2) + eps) + bias, with the mean over each channel's plane."""
    if x.rank != 4:
        raise layer.error("takes a batch of images")
    channels = x.shape[1]
    scale = layer.blob(0, [channels], Role.SCALE, "scale_filler", otherwise=1.0)
    bias = layer.blob(1, [channels], Role.BIAS)
    energy = ops.GlobalAvgPool()(x * x)
    return ops.Scale(axis=1)(x / ops.Sqrt()(energy + layer.positive("eps")), scale, bias)

"""The step that runs a fused group in its kernel."""

from __future__ import annotations

from netc.ir import Array, DType, Shape, Value, ops
from netc.ir.schedule import Engine
from netc.passes.schedule.buffers import width
from netc.passes.schedule.fuse_separable import halves
from netc.passes.schedule.fused import Fused, pixels
from netc.passes.schedule.fusion import Step
from netc.passes.schedule.machine import Kind
from netc.targets.c import text
from netc.targets.c.body import Body
from netc.targets.c.elements import element, member
from netc.targets.c.engines import RECIPES, Recipe
from netc.targets.c.epilogue import Epilogue, affine
from netc.targets.c.maps import Map, write_map
from netc.targets.c.unit import Kernel

_BY_PIXEL = (Kind.POINTWISE, Kind.LRN, Kind.SOFTMAX)
_WIDEST_VECTOR = 64  # bytes


def launch(body: Body, step: Step) -> None:
    window, last = halves(step)
    source = ""
    if window:
        number, call = _layer(body, step, Fused.of(window))
        source = f"&(Work){text.designated(state=f'&net->states[{number}]', call=call)}"
    number, call = _layer(body, step, Fused.of(last), source)
    body.add(f"TRY(run_layer(net, {number}, {call}));")


def _layer(body: Body, step: Step, fused: Fused, source: str = "") -> tuple[int, str]:
    """The number of its `Layer`, and its `Call`. With a `source`, that computes its input."""
    unit = body.unit
    engine, layout = fused.lead.engine, unit.memory.layout
    assert engine is not None
    x, y = fused.x if fused.core else None, fused.y
    is_planar = x is not None and layout.is_planar(x)
    takes_bytes = x is not None and fused.core[0].inputs[0].dtype == DType.UINT8
    name, config = f"{engine.name}_int8" if takes_bytes else engine.name, dict(engine.config)
    recipe = RECIPES[engine.name]
    with_dot = {key: config.pop(f"bf16_{key}", 0) for key in ("pixels", "tile")}
    direct_pixels = config.pop("direct_pixels", 0)
    epilogue = _epilogue(fused, recipe)
    before = Map() if is_planar else write_map(unit, fused.prologue, x)
    after = write_map(unit, epilogue.rest, epilogue.x if fused.core else None)
    own, matrix, variant = recipe.describe(fused, config)
    tensors = {
        "affine": affine(fused.x, fused.prologue) if is_planar else None,
        **(_parameters(fused) if matrix else {}),
        "slope": epilogue.slope,
        **epilogue.scales,
    }
    members = {
        "x_type": x is not None and member(x.dtype),
        "y_type": member(y.dtype),
        "weight_type": matrix and member(DType.of(matrix.array)),
        "result_type": member(epilogue.x.dtype),
        "channels": width(x if x is not None else y),
        "filters": width(y),
        "groups": 1,
        **own,
        **{key: unit.weights.store(array) for key, array in tensors.items() if array is not None},
        "is_planar": int(is_planar),
        "before": before.name,
        "has_source": int(bool(source)),
        "has_residual": int(takes_bytes and epilogue.residual is not None),
        "activation": epilogue.activation,
        "low": epilogue.low and text.number(epilogue.low),
        "high": epilogue.high and text.number(epilogue.high),
        "after": after.name,
        "is_serial": int(_reads_beside_its_result(body, step)),
    }
    kernel = Kernel(name + variant, name if takes_bytes else recipe.file or name)
    if with_dot["pixels"]:
        fallback, name = (
            unit.initialiser(kernel, matrix, members),
            "winograd" if with_dot["tile"] else "direct",
        )
        kernel = Kernel(f"{name}_bf16", f"{name}_bf16")
        members |= {**with_dot, "fallback": f"&(const Layer){fallback}"}
    elif direct_pixels:
        changes = {"pixels": direct_pixels, "tile": 0}
        fallback = unit.initialiser(Kernel("direct_int8", "direct_int8"), matrix, members | changes)
        members["fallback"] = f"&(const Layer){fallback}"

    residual = epilogue.residual
    is_flat = not source and _is_one_product(fused, engine, is_planar)
    rounds_later = y.dtype == DType.UINT8 != epilogue.x.dtype and fused.kind not in _BY_PIXEL
    call = text.designated(
        sizes=_sizes(body, fused, x, is_flat=is_flat),
        x=x is not None and not source and body.pointer(body.view(x)),
        y=y is step.output and body.pointer(body.result(y)),
        y_stride=layout.rows(y).stride,
        writable=unit.memory.writable(y),
        result=rounds_later and body.pointer(body.temporary((fused.rows, -(-width(y) // 16) * 16))),
        residual=residual is not None and body.pointer(body.view(residual)),
        residual_stride=residual is not None and layout.rows(residual).stride,
        before=before.operands,
        after=after.operands,
        source=source,
    )
    return unit.layer(kernel, matrix, **members), f"&(Call){call}"


def _parameters(fused: Fused) -> dict[str, Array]:
    """The bias of a layer with weights, or else the zero points of the channels that it reads."""
    match fused.lead.op, fused.lead.inputs:
        case ops.IntegerConv() | ops.IntegerLinear(), [_, _, zero]:
            return {"zero": zero.array.reshape(width(fused.x), -1)[:, 0]}
        case _, [_, _, bias]:
            return {"bias": bias.array}
    return {}


def _epilogue(fused: Fused, recipe: Recipe) -> Epilogue:
    if not recipe.activates:
        return Epilogue(fused.lead.output, fused.epilogue)
    is_integer = isinstance(fused.lead.op, ops.IntegerConv | ops.IntegerLinear)
    split = Epilogue.split_integer if is_integer else Epilogue.split
    return split(fused.lead.output, fused.epilogue, adds_residual=recipe.adds_residual)


def _sizes(body: Body, fused: Fused, x: Value | None, *, is_flat: bool) -> str:
    """The batch, the height and width of the input and of the result, and the input's strides."""
    layout, y = body.unit.memory.layout, fused.y
    stride = 0 if x is None else layout.rows(x).stride
    extents: Shape
    strides: Shape
    if x is None or fused.kind in _BY_PIXEL or is_flat:
        extents, strides = (1, fused.rows, 1, fused.rows, 1), (0, 1, stride, stride)
    elif fused.kind == Kind.GLOBAL_POOL or x.rank == 2:
        extents, strides = (x.shape[0], 1, pixels(x), 1, 1), (pixels(x) * stride, 1, 0, stride)
    else:
        image, channel, row, column = body.view(x).strides
        extents = (x.shape[0], *x.shape[2:], *(y.shape[2:] or (1, 1)))
        strides = (image, channel, row, column)
    return text.braces((*map(body.size, extents), text.braces(map(body.size, strides))))


def _is_one_product(fused: Fused, engine: Engine, is_planar: bool) -> bool:
    """Whether the pixels of all images can be taken as one column, which has no row ends."""
    return engine.name in ("direct", "sparse") and fused.window.is_one_pixel and not is_planar


def _reads_beside_its_result(body: Body, step: Step) -> bool:
    """Whether the last vector of an operand can reach into the columns that the step writes."""
    layout = body.unit.memory.layout
    neighbours = (x for x in step.inputs if layout.owner(x) is layout.owner(step.output))
    return any(width(x) * element(x.dtype).bytes % _WIDEST_VECTOR for x in neighbours)

"""The step that runs a fused group in its kernel."""

from __future__ import annotations

from netc.ir import Array, DType, Shape, Value, ops
from netc.ir.dims import ceil_div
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
from netc.targets.c.maps import write_map
from netc.targets.c.unit import Kernel
from netc.targets.c.weights import Tensor

_BY_PIXEL = (Kind.POINTWISE, Kind.LRN, Kind.SOFTMAX)
_WIDEST_VECTOR = 64  # bytes


def launch(body: Body, step: Step) -> None:
    """Adds the statement that runs a step, and its rows of the table of layers."""
    window, last = halves(step)
    source = ""
    if window:
        first = _Launch(body, step, Fused.of(window))
        state = f"&net->states[{first.layer()}]"
        source = f"&(Work){text.designated(state=state, call=first.call())}"
    main = _Launch(body, step, Fused.of(last), source)
    body.add(f"TRY(run_layer(net, {main.layer()}, {main.call()}));")


class _Launch:
    """One kernel of a step. With a `source`, that `Work` computes its input."""

    def __init__(self, body: Body, step: Step, fused: Fused, source: str = "") -> None:
        assert fused.lead.engine is not None
        self.body, self.unit, self.step, self.fused = body, body.unit, step, fused
        self.source, self.engine = source, fused.lead.engine
        self.recipe = RECIPES[self.engine.name]
        self.x = x = fused.x if fused.core else None
        self.is_planar = x is not None and self.unit.memory.layout.is_planar(x)
        self.takes_bytes = x is not None and fused.core[0].inputs[0].dtype == DType.UINT8
        self.epilogue = epilogue = _epilogue(fused, self.recipe)
        prologue = [] if self.is_planar else fused.prologue
        may_narrow = "bf16_pixels" in dict(self.engine.config)
        self.before = write_map(self.unit, prologue, x, may_narrow=may_narrow)
        self.after = write_map(self.unit, epilogue.rest, epilogue.x if fused.core else None)

    def layer(self) -> int:
        """Adds its `Layer`, with a fallback if the kernel does not suit every processor."""
        name, config = self.engine.name, dict(self.engine.config)
        bf16 = {key: config.pop(f"bf16_{key}", 0) for key in ("pixels", "tile")}
        direct = {"pixels": config.pop("direct_pixels", 0), "tile": 0}
        own, matrix, variant = self.recipe.describe(self.fused, config)
        members = self._members(own, matrix)
        if self.takes_bytes:
            kernel = Kernel.named(f"{name}_int8")
        else:
            kernel = Kernel(name + variant, self.recipe.file or name)
        if bf16["pixels"]:
            fallback = self.unit.initialiser(kernel, matrix, members)
            kernel = Kernel.named("winograd_bf16" if bf16["tile"] else "direct_bf16")
            members |= {**bf16, "fallback": f"&(const Layer){fallback}"}
        elif direct["pixels"]:
            fallback = self.unit.initialiser(Kernel.named("direct_int8"), matrix, members | direct)
            members["fallback"] = f"&(const Layer){fallback}"
        return self.unit.layer(kernel, matrix, **members)

    def call(self) -> str:
        """A pointer to its `Call`."""
        body, fused, x, y = self.body, self.fused, self.x, self.fused.y
        layout, residual = self.unit.memory.layout, self.epilogue.residual
        is_flat = not self.source and _is_one_product(fused, self.engine, self.is_planar)
        floats = (fused.rows, ceil_div(width(y), 16) * 16)  # as `result_stride` has them
        rounds_later = y.dtype != self.epilogue.x.dtype and y.dtype == DType.UINT8
        call = text.designated(
            sizes=_sizes(body, fused, x, is_flat=is_flat),
            x=x is not None and not self.source and body.pointer(body.view(x)),
            y=y is self.step.output and body.pointer(body.result(y)),
            y_stride=layout.rows(y).stride,
            writable=self.unit.memory.writable(y),
            result=rounds_later
            and fused.kind not in _BY_PIXEL
            and body.pointer(body.temporary(floats)),
            residual=residual is not None and body.pointer(body.view(residual)),
            residual_stride=residual is not None and layout.rows(residual).stride,
            before=self.before.operands,
            after=self.after.operands,
            source=self.source,
        )
        return f"&(Call){call}"

    def _members(self, own: dict[str, object], matrix: Tensor | None) -> dict[str, object]:
        fused, epilogue, x, y = self.fused, self.epilogue, self.x, self.fused.y
        tensors = {
            "affine": affine(fused.x, fused.prologue) if self.is_planar else None,
            **(_parameters(fused) if matrix else {}),
            "slope": epilogue.slope,
            **epilogue.scales,
        }
        store = self.unit.weights.store
        return {
            "x_type": x is not None and member(x.dtype),
            "y_type": member(y.dtype),
            "weight_type": matrix and member(DType.of(matrix.array)),
            "result_type": member(epilogue.x.dtype),
            "channels": width(x if x is not None else y),
            "filters": width(y),
            "groups": 1,
            **own,
            **{name: store(array) for name, array in tensors.items() if array is not None},
            "is_planar": int(self.is_planar),
            "before": self.before.name,
            "has_source": int(bool(self.source)),
            "has_residual": int(self.takes_bytes and epilogue.residual is not None),
            "activation": epilogue.activation,
            "low": epilogue.low and text.number(epilogue.low),
            "high": epilogue.high and text.number(epilogue.high),
            "after": self.after.name,
            "is_serial": int(_reads_beside_its_result(self.body, self.step)),
        }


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

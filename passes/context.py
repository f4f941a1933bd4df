"""What a pass may know besides its graph."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from netc.ir import Array, Node, Op, Origin, Value
from netc.ir.schedule import Engine
from netc.passes import Build
from netc.passes.edits import Edits
from netc.passes.schedule.machine import Machine
from netc.support.diagnostics import NetcError, Report

if TYPE_CHECKING:
    from netc.passes.quantize.calibration import Calibration
    from netc.passes.quantize.calibrator import Samples


class Signature(Protocol):
    """What a target's settings say of its inputs and outputs. `TargetSettings` describes each."""

    @property
    def io_precision(self) -> str: ...

    @property
    def takes_uint8(self) -> bool: ...

    @property
    def leads_with_last_layer(self) -> bool: ...


class Destination(Protocol):
    """What the passes ask of a target. `netc.targets.target.Target` describes each member."""

    @property
    def settings(self) -> Signature: ...

    @property
    def dtype(self) -> str: ...

    @property
    def device(self) -> str | None: ...

    @property
    def forced_engines(self) -> Mapping[str, str]: ...

    @property
    def widens(self) -> tuple[type[Op], ...]: ...

    @property
    def scales_channels(self) -> bool: ...

    @property
    def max_weight(self) -> int: ...

    def prefers_integers(self, node: Node[Op]) -> bool: ...

    @property
    def drifts(self) -> tuple[type[Op], ...]: ...

    @property
    def machine(self) -> Machine: ...

    @property
    def tuning(self) -> tuple[str, ...]: ...

    @property
    def narrowing(self) -> tuple[str, ...]: ...

    @property
    def finishing(self) -> tuple[str, ...]: ...

    def spells(self, node: Node[Op]) -> bool: ...

    def refusal(self, node: Node[Op]) -> NetcError: ...

    def op_types(self, node: Node[Op]) -> tuple[str, ...]: ...

    def choose_engine(self, node: Node[Op], forced: str | None) -> Engine | None: ...

    def overwrites(self, node: Node[Op]) -> tuple[Value, ...]: ...


@dataclass
class Context:
    target: Destination
    report: Report
    build: Build = field(default_factory=Build)
    edits: Edits = field(default_factory=Edits)
    seed: int = 0
    has_output_order: bool = True  # the user listed the outputs
    mean: Array | None = None  # `edits.mean`, read from its file if it names one
    set_by_user: Collection[Op] = ()  # the parameters that `--set-blob` gave
    samples: tuple[Samples, Samples] | None = None  # to calibrate on, and held out
    max_error: float | None = None
    calibration: Calibration | None = None  # a saved one, or what `quantize` made of the samples
    declined: list[tuple[Origin, str]] = field(default_factory=list)  # in the current pass

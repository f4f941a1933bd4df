"""The base class of every target."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeAlias, TypeVar

from netc.ir import Array, Graph, Node, Op, Value
from netc.ir.ops.quantization import MAX_WEIGHT
from netc.ir.schedule import Engine
from netc.passes import Build
from netc.passes.edits import Edits
from netc.passes.schedule.machine import GPU, Machine
from netc.support.diagnostics import NetcError, Report, error, listing
from netc.support.files import Files
from netc.targets.artifact import Artifact
from netc.targets.settings import TargetSettings, WithDevice, WithDType, WithEngines
from netc.targets.timing import Timing

S = TypeVar("S", bound=TargetSettings, covariant=True)
Runner: TypeAlias = Callable[[Mapping[str, Array]], dict[str, Array]]  # both by name


class Target(Generic[S]):
    engines: ClassVar[tuple[str, ...]] = ()  # what `--engine` may name; empty allows any
    takes_threads: ClassVar[bool] = False  # whether a loaded model has threads of its own
    draws: ClassVar[bool] = False  # so it can show the layers of a model that cannot be lowered

    def __init__(self, settings: S, build: Build, edits: Edits, report: Report) -> None:
        self.settings, self.build, self.edits, self.report = settings, build, edits, report
        self.reserved: list[
            Path
        ] = []  # paths that belong to the model, and that no companion takes

    @property
    def name(self) -> str:
        return self.settings.name

    @property
    def suffix(self) -> str:
        """Of the default output; empty for a folder."""
        return self.settings.suffixes[0]

    @property
    def is_printed(self) -> bool:
        """Whether the output goes to standard output unless `-o` names a file."""
        return False

    @property
    def dtype(self) -> str:
        return self.settings.dtype if isinstance(self.settings, WithDType) else "float32"

    @property
    def device(self) -> str | None:
        return self.settings.device if isinstance(self.settings, WithDevice) else None

    @cached_property
    def forced_engines(self) -> Mapping[str, str]:
        """The engine by op type, from `--engine`. The empty type stands for all the others."""
        spellings = {name.lower(): name for name in self.engines}
        forced = {}
        for request in self.settings.engines if isinstance(self.settings, WithEngines) else ():
            op_type, _, name = request.rpartition("=")
            if not name or (spellings and name.lower() not in spellings):
                advice = f"it has {listing(self.engines)}" if spellings else ""
                message = f"the target `{self.name}` has no engine `{name}`"
                raise error("bad-option", message, help=advice)
            forced[op_type] = spellings.get(name.lower(), name)
        return forced

    @property
    def widens(self) -> tuple[type[Op], ...]:
        """The ops that it computes in float32, whichever float reaches them."""
        return ()

    @property
    def scales_channels(self) -> bool:
        """Whether each channel of an 8-bit activation may have its own scale and zero point.

        If not, the tensor has one of each, and a convolution is an integer kernel only where its
        result is rounded to 8 bits too. That is how the runtimes of ONNX work.
        """
        return False

    @property
    def max_weight(self) -> int:
        """The largest magnitude of an int8 weight, in a layer that sums over channels."""
        return MAX_WEIGHT

    def prefers_integers(self, node: Node[Op]) -> bool:
        """Whether this float32 Conv or Linear would be faster in 8 bits."""
        return node.inputs[1].shape[:2] != (1, 1)  # a lone window, as `band-lrn` makes

    @property
    def drifts(self) -> tuple[type[Op], ...]:
        """The ops whose sums its runtime adds in one float32, so that long ones are split."""
        return ()

    @property
    def machine(self) -> Machine:
        """What the scheduling passes plan for."""
        return GPU

    @property
    def tuning(self) -> tuple[str, ...]:
        """Passes that end -O2, before composites are expanded."""
        return ()

    @property
    def narrowing(self) -> tuple[str, ...]:
        """Passes that take the network to `--dtype`, before composites are expanded."""
        if self.dtype == "int8":
            folding = ("fold-scales",) if self.scales_channels else ()
            return ("freeze", "dead-code", "quantize", *folding)
        return () if self.dtype == "float32" else ("narrow-floats",)

    @property
    def finishing(self) -> tuple[str, ...]:
        """Passes that end every pipeline."""
        return ()

    def spells(self, node: Node[Op]) -> bool:
        """Whether `emit` can write this node as it is. If not, it gets the node's parts."""
        return True

    def op_types(self, node: Node[Op]) -> tuple[str, ...]:
        """The names by which `--engine OP=NAME` picks this node, the most specific first."""
        return (node.op.kind, node.origin.type)

    def choose_engine(self, node: Node[Op], forced: str | None) -> Engine | None:
        """Asked for each node in order by `assign-engines`, where that is a finishing pass."""
        return Engine(forced) if forced else None

    def overwrites(self, node: Node[Op]) -> tuple[Value, ...]:
        """The operands whose blob the node's first result may take, for `rename-in-place`."""
        return ()

    def refusal(self, node: Node[Op]) -> NetcError:
        """Why a primitive that it does not spell stops the build."""
        message = f"the target `{self.name}` cannot express {node.origin}"
        return error(
            "unsupported",
            message,
            node.origin.span,
            label=f"it needs the operation `{node.op.kind}`",
            help="choose another target, or stop before this layer with `--outputs`",
        )

    @property
    def sources(self) -> list[Path]:
        """The files that the target itself read."""
        return []

    def emit(self, graph: Graph, path: Path) -> Files:
        """The contents of the output at `path` and of its companions. It writes nothing."""
        raise NotImplementedError

    def listing(self, graph: Graph) -> str:
        """The output as text and without its weights, for a golden set."""
        path = Path(f"model{self.suffix}")
        return b"".join(self.emit(graph, path)[path]).decode(errors="backslashreplace")

    def load(self, artifact: Artifact, threads: int = 0) -> Any:
        """Returns the runtime's own object. With 0 threads, the runtime chooses their number."""
        raise error("no-runtime", f"the target `{self.name}` has nothing to load here")

    def runner(self, artifact: Artifact, threads: int = 0) -> Runner:
        """Loads it into its real runtime, as a function of arrays by name."""
        raise error("no-runtime", f"the target `{self.name}` has no runtime here")

    def time(
        self, artifact: Artifact, inputs: Mapping[str, Array], rounds: int, device: str
    ) -> Timing:
        """How long the real runtime takes, as a whole and part by part."""
        raise NotImplementedError

    @classmethod
    def is_timed(cls) -> bool:
        return cls.time is not Target.time

"""From the IR to files. A target is a module here with a subclass of `Target` named `TARGET`."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar

from netc.driver.options import Options
from netc.ir import Array, Graph, Node, Op, Value
from netc.ir.schedule import Engine
from netc.support.diagnostics import NetcError, Report, error
from netc.support.files import Files

# Options that mean nothing unless the target lists them in `honours`.
_SPECIFIC = (
    "dtype",
    "opset",
    "net_type",
    "format",
    "engines",
    "device",
    "tf32",
    "tune",
    "tuning_file",
)


class Target:
    suffix: ClassVar[str]  # of the default output; empty for a folder
    honours: ClassVar[tuple[str, ...]] = ()
    widens: ClassVar[tuple[type[Op], ...]] = ()  # ops that it computes in float32 from any float
    engines: ClassVar[tuple[str, ...]] = ()  # what `--engine` may name; empty allows any

    def __init__(self, options: Options, report: Report) -> None:
        self.options, self.report = options, report
        for name in _SPECIFIC:
            if name not in self.honours and getattr(options, name) != getattr(Options, name):
                flag = f"--{name.replace('_', '-').removesuffix('s')}"
                message = f"`{flag}` does not apply to the target `{options.target}`"
                report.add(error("bad-option", message))

    @property
    def tuning(self) -> tuple[str, ...]:
        """Passes that end -O2, before composites are expanded."""
        return ()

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
        message = f"the target `{self.options.target}` cannot express {node.origin}"
        return error(
            "unsupported",
            message,
            node.origin.span,
            label=f"it needs the operation `{node.op.kind}`",
            help="choose another target, or stop before this layer with `--outputs`",
        )

    def emit(self, graph: Graph, path: Path) -> Files:
        """The contents of the output at `path` and of its companions. It writes nothing."""
        raise NotImplementedError

    def load(self, graph: Graph, path: Path) -> Any:
        """The runtime's own object for what was emitted and saved at `path`."""
        raise error("no-runtime", f"the target `{self.options.target}` has nothing to load here")

    def run(self, graph: Graph, path: Path, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """The outputs that the real runtime gives for what was emitted and saved at `path`."""
        raise error("no-runtime", f"the target `{self.options.target}` has no runtime here")


def find_target(options: Options, report: Report) -> Target:
    target: Target = import_module(f"netc.targets.{options.target}").TARGET(options, report)
    return target

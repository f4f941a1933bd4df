"""Reads, checks and loads an ONNX file, whichever converter wrote it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]

from netc.ir import Array, Graph
from netc.support.diagnostics import error, listing
from netc.targets.target import Runner
from netc.tools.verify.runtimes import RUNTIMES

_NARROW = {onnx.TensorProto.BFLOAT16: "bfloat16", onnx.TensorProto.FLOAT16: "float16"}
_QUANTISED = {
    *("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear", "QLinearConv"),
    *("QLinearMatMul", "ConvInteger", "MatMulInteger", "QGemm", "DynamicQuantizeMatMul"),
}


class OnnxFile:
    """Reads a file's signature, precision and metadata, and keeps none of its weights."""

    def __init__(self, path: Path) -> None:
        self.path = path
        model = self._read()
        graph, self.producer = model.graph, model.producer_name
        stored = {tensor.name: tensor.data_type for tensor in graph.initializer}
        self._types = {x.name: x.type.tensor_type.elem_type for x in graph.input}
        self.inputs = [name for name in self._types if name not in stored]
        self.byte_inputs = [x for x in self.inputs if self._types[x] == onnx.TensorProto.UINT8]
        self.metadata = {entry.key: entry.value for entry in model.metadata_props}
        self.outputs = [x.name for x in graph.output]
        self.tensors = [name for node in graph.node for name in node.output]
        types = {*stored.values(), *self._types.values()}
        self.precision = next((_NARROW[x] for x in _NARROW if x in types), "float32")
        if any(node.op_type in _QUANTISED for node in graph.node):
            self.precision = "int8"
        self.companions = list(
            dict.fromkeys(
                path.parent / entry.value
                for tensor in graph.initializer
                for entry in tensor.external_data
                if entry.key == "location"
            )
        )

    def check(self, source: Graph) -> None:
        """Fails unless the file is valid, with the source's inputs and all of its outputs."""
        if set(self.inputs) != source.inputs.keys():
            takes = f"takes {listing(self.inputs)}, but the model takes {listing(source.inputs)}"
            raise error("wrong-file", f"`{self.path}` {takes}")
        if missing := [name for name in source.outputs if name not in self.outputs]:
            advice = f"it gives {listing(self.outputs)}; `--outputs` names those to compare"
            raise error("wrong-file", f"`{self.path}` lacks {listing(missing)}", help=advice)
        try:
            onnx.checker.check_model(self.path)
        except onnx.checker.ValidationError as fault:
            reason = str(fault).partition("\n")[0]
            raise error("runtime-failed", f"ONNX's checker refuses the build: {reason}") from None

    def load(self, runtime: str, names: Iterable[str]) -> tuple[str, Runner]:
        """Loads the file. Returns the runtime's version, and a function for these outputs."""
        if self.precision == "bfloat16" and runtime != "openvino":
            raise error("no-runtime", f"{runtime} has no bfloat16 kernels for the CPU")
        session, wanted = RUNTIMES[runtime](self.path), list(names)
        types = {x: onnx.helper.tensor_dtype_to_np_dtype(self._types[x]) for x in self.inputs}

        def run(inputs: Mapping[str, Array]) -> dict[str, Array]:
            feed = {name: inputs[name].astype(dtype) for name, dtype in types.items()}
            return dict(zip(wanted, session.run(feed, wanted), strict=True))

        return session.runtime, run

    def save_with_outputs(self, names: Iterable[str], path: Path) -> None:
        """Saves a copy in which these tensors are outputs too."""
        model = self._read()
        typed = {x.name: x for x in onnx.shape_inference.infer_shapes(model).graph.value_info}
        model.graph.output.extend(
            typed.get(name, onnx.ValueInfoProto(name=name))
            for name in names
            if name not in self.outputs
        )
        onnx.load_external_data_for_model(model, str(self.path.parent))
        onnx.save(model, path, save_as_external_data=bool(self.companions))

    def _read(self) -> onnx.ModelProto:
        try:
            return onnx.load(self.path, "protobuf", load_external_data=False)
        except OSError as fault:
            raise error("cannot-read", f"cannot read `{self.path}`: {fault.strerror}") from None
        except DecodeError:
            raise error("wrong-file", f"`{self.path}` is not an ONNX model") from None

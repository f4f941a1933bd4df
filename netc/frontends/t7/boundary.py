"""The network in a file, and its input and outputs. Torch7 stores no shape or name for those."""

from __future__ import annotations

from pathlib import Path

from netc.formats.t7.objects import Table
from netc.frontends.model import check_outputs, requested_input
from netc.frontends.reading import Reading
from netc.frontends.t7.lower import INPUT, OUTPUT, Lowerer
from netc.frontends.t7.memory import Activity, Memory, View, views_in
from netc.frontends.t7.module import Module, is_module
from netc.ir import Shape
from netc.ir.dims import symbol
from netc.support.diagnostics import error, listing


def find_network(root: object, path: Path) -> Table:
    """Returns the network in a file: its root, or the one module in a checkpoint's table."""
    if isinstance(root, Table) and root.class_name:
        return root
    fields = root.fields if isinstance(root, Table) else {}
    if is_module(fields.get("model")):
        fields = {"model": fields["model"]}
    found: dict[Table, str] = {
        item: str(key)
        for key, item in fields.items()
        if is_module(item) and not item.class_name.endswith("Criterion")
    }
    if len(found) > 1:
        message = f"`{path}` holds several networks: {listing(sorted(found.values()))}"
        raise error("wrong-file", message, help="in Torch7, save the one that you want alone")
    if not found:
        named = fields.get("modelFile")  # fb.resnet's `latest.t7`
        advice = f"the network is in `{named}`" if isinstance(named, str) else ""
        raise error("wrong-file", f"`{path}` is a Torch7 file with no network in it", help=advice)
    return next(iter(found))


def input_shape(root: Module, options: Reading) -> Shape:
    """Returns the input's shape: the user's, or what the first module with weights needs."""
    if (shape := requested_input(INPUT, options.input_shapes)) is not None:
        return shape
    pending, seen = [root], set()
    while pending and (module := pending.pop()).kind not in ("View", "Reshape"):
        if module.has("nInputPlane"):
            return symbol("N"), module.integer("nInputPlane", least=1), symbol("H"), symbol("W")
        if module.kind == "Linear":
            return symbol("N"), module.tensor("weight").shape[-1]
        if module.has("modules") and module.table not in seen:
            seen.add(module.table)
            pending += reversed(module.children)
    advice = f"pass `--input-shape {INPUT}=1,3,224,224`, with its own sizes"
    message = "the file does not say the shape of the input"
    raise error("missing-shape", message, root.network.file, help=advice)


def choose_outputs(result: Activity, lowerer: Lowerer, options: Reading) -> dict[str, View]:
    """Returns the outputs by name. The items of a list are `output_1`, `output_2` and so on."""
    finals = {f"{OUTPUT}_{i}": view for i, view in enumerate(views_in(result), 1)}
    if not finals:
        raise error("no-outputs", "the network gives an empty list", lowerer.network.file)
    if isinstance(result, View):
        finals = {OUTPUT: result}
    inner = {
        name: View.write(top, Memory(top))
        for origin, _, (top,), *_ in lowerer.layers[1:]
        for name in (origin.layer, top.name)
    }
    known = inner | finals
    check_outputs(options.outputs, known)
    return {name: known[name] for name in options.outputs} or finals

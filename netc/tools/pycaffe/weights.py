"""A net's parameters as Caffe stores them, and copying them from and to files."""

from __future__ import annotations

import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from netc.formats.caffe.blobs import SavedBlob, blob_message, read_blob
from netc.formats.caffe.schema import SCHEMA
from netc.formats.proto import Message, wire
from netc.frontends.model import Model, SourceLayer
from netc.ir import Array
from netc.ir.types import describe, pinned_shape
from netc.support import extras, files
from netc.support.diagnostics import counted, error
from netc.tools.pycaffe.blob import ParameterBlob
from netc.tools.pycaffe.layers import WiredLayer
from netc.tools.standin.memory import Parameter
from netc.tools.standin.network import Network

_SIZE = "a parameter's size"


def add_parameters(
    network: Network,
    wired: WiredLayer,
    model: Model,
    source: SourceLayer,
    shared: dict[str, ParameterBlob],
) -> bool:
    """Gives a layer its blobs, from its `source` in a lowered model. Returns whether all are saved.

    `shared` has the first blob of each shared name so far.
    """
    assert wired.position is not None
    saved, is_whole = model.stored_blobs(source), True
    for index, array in enumerate(_as_shaped(saved, source) or _filled(source, wired)):
        key, name = (wired.position, index), shared_name(wired.message, index)
        wired.layer.blobs.append(blob := ParameterBlob(network.parameters, key, array.shape))
        if (owner := shared.setdefault(name, blob) if name else blob) is not blob:
            network.parameters[key], blob.diff_memory = owner.parameter, owner.diff_memory
        elif saved:
            network.saved_parameter(key, array)
        else:
            network.parameters[key], is_whole = Parameter(array), False
    return is_whole


def shared_name(layer: Message, index: int) -> str:
    return str(layer.param[index].name) if index < len(layer.param) else ""


def load(wired: WiredLayer, saved: Mapping[int, Message | SavedBlob]) -> None:
    """Copies saved blobs into a layer's own memory."""
    blobs, name, span = wired.layer.blobs, wired.message.name, wired.message.span("name")
    # HDF5 keeps a shared blob only under its owner.
    absent = [i for i in range(len(blobs)) if i not in saved and not shared_name(wired.message, i)]
    if absent or max(saved) >= len(blobs):
        message = f"layer `{name}` has {counted(len(blobs), 'blob')}"
        raise error("weights-mismatch", f"{message}, but the weights have {len(saved)}", span)
    for index, found in saved.items():
        blob = (
            read_blob(found, f"blob {index} of `{name}`") if isinstance(found, Message) else found
        )
        dims, shape = blobs[index].dims, blob.array.shape
        is_same_vector = (
            blob.array.size == blobs[index].count == max((1, *dims)) == max((1, *shape))
        )
        if not (blob.fits(dims) or is_same_vector):  # forks save a vector with extra axes of 1
            message = f"layer `{name}` needs blob {index} in shape {describe(dims)}"
            message += f", but the weights have shape {describe(shape)}"
            raise error("weights-mismatch", message, span, help="rename a layer to start it afresh")
        blobs[index].data[...] = blob.array.reshape(dims)


def save(path: Path, name: str, layers: Sequence[WiredLayer]) -> None:
    """Writes a caffemodel."""
    messages = [
        each.message.schema(**each.message.given | {"blobs": [*map(blob_message, values(each))]})
        for each in layers
    ]
    net = SCHEMA["NetParameter"](name=name, layer=messages)
    files.save({path: wire.write(net)}, typed=[path])


def save_hdf5(path: Path, layers: Sequence[WiredLayer]) -> None:
    extras.require("`save_hdf5`", "h5py")
    import h5py

    with h5py.File(content := io.BytesIO(), "w") as file:
        for each in layers:
            group = file.require_group(f"data/{each.message.name}")
            for index, array in enumerate(values(each)):
                group[str(index)] = array
    files.save({path: [content.getbuffer()]}, typed=[path])


def values(wired: WiredLayer) -> list[Array]:
    """Returns a layer's blobs, without the copies that `data` makes for editing."""
    return [
        x.parameter.settle() if isinstance(x, ParameterBlob) else x.data for x in wired.layer.blobs
    ]


def _as_shaped(saved: Sequence[Array], source: SourceLayer) -> list[Array]:
    """Drops the leading axes of 1 with which old files pad every blob to four."""
    shaped = list(saved)
    for index, value in source.parameters.items():
        if index < len(saved) and saved[index].shape == (1,) * (4 - value.rank) + value.shape:
            shaped[index] = saved[index].reshape(pinned_shape(value.shape, _SIZE))
    return shaped


def _filled(source: SourceLayer, wired: WiredLayer) -> list[Array]:
    """Returns the blobs of a layer that the weights lack, as its fillers leave them."""
    arrays: dict[int, Array] = {}
    if source.origin.type == "BatchNorm":  # the graph has its statistics divided, or not at all
        channels = wired.bottoms[0].channels
        arrays = dict(enumerate(np.zeros(size, np.float32) for size in (channels, channels, 1)))
    for index, value in source.parameters.items():
        owned = value if value.is_stored else value.node.inputs[0]  # if shared in another shape
        arrays[index] = owned.array.reshape(pinned_shape(value.shape, _SIZE))
    return [array for _, array in sorted(arrays.items())]

"""A program for pycaffe, in Python 3.8. Run as a script, it writes what it sees to theirs.npz.

The nets are written with NetSpec. Real Caffe draws and saves their weights, so that netc
afterwards runs on the same files.
"""

import sys
from pathlib import Path

import numpy as np

FILLERS = {"weight_filler": {"type": "xavier"}, "bias_filler": {"type": "gaussian", "std": 0.25}}
LAYERS = """
import caffe
import numpy as np


class Gain(caffe.Layer):
    def setup(self, bottom, top):
        self.blobs.add_blob(1)
        self.blobs[0].data[0] = float(self.param_str) + self.phase

    def reshape(self, bottom, top):
        top[0].reshape(*bottom[0].shape)

    def forward(self, bottom, top):
        top[0].data[...] = bottom[0].data * self.blobs[0].data[0]

    def backward(self, top, propagate_down, bottom):
        bottom[0].diff[...] = top[0].diff * self.blobs[0].data[0]


class Bright(caffe.Layer):
    def setup(self, bottom, top):
        top[0].reshape(1, *bottom[0].data.shape[1:])

    def reshape(self, bottom, top):
        pass

    def forward(self, bottom, top):
        kept = bottom[0].data[np.argsort(bottom[0].data.mean((1, 2, 3)))[1:]]
        top[0].reshape(*kept.shape)
        top[0].data[...] = kept
"""


def branching(caffe, spec):
    make = caffe.layers
    spec.data = make.Input(shape={"dim": [2, 3, 10, 10]})
    spec.conv = make.Convolution(spec.data, num_output=4, kernel_size=3, pad=1, **FILLERS)
    spec.relu = make.ReLU(spec.conv, in_place=True)
    shared = {"param": [{"name": "w"}, {"name": "b", "lr_mult": 0}], "kernel_size": 1, **FILLERS}
    spec.left = make.Convolution(spec.relu, num_output=4, **shared)
    spec.squash = make.TanH(spec.left, in_place=True)
    spec.right = make.Convolution(spec.relu, num_output=4, **shared)
    spec.sum = make.Eltwise(spec.squash, spec.right, operation=caffe.params.Eltwise.PROD)
    spec.pool = make.Pooling(spec.sum, global_pooling=True, pool=caffe.params.Pooling.AVE)
    spec.flat = make.Flatten(spec.pool)
    spec.leak = make.PReLU(spec.flat, channel_shared=True)
    spec.fc = make.InnerProduct(spec.leak, num_output=5, **FILLERS)
    spec.Prob = make.Softmax(spec.fc)
    spec.a, spec.b = make.Slice(spec.fc, ntop=2, slice_point=2)


def with_losses(caffe, spec):
    make = caffe.layers
    spec.data, spec.label = make.Input(shape=[{"dim": [3, 6]}, {"dim": [3]}], ntop=2)
    spec.frozen = make.InnerProduct(spec.data, num_output=4, param=[{"lr_mult": 0}] * 2, **FILLERS)
    spec.fc = make.InnerProduct(spec.frozen, num_output=4, **FILLERS)
    spec.code = make.Sigmoid(spec.fc, loss_weight=0.5)
    spec.loss = make.SoftmaxWithLoss(spec.code, spec.label, loss_weight=2)
    spec.aside = make.InnerProduct(spec.fc, num_output=2, **FILLERS)


def with_python(caffe, spec):
    make = caffe.layers
    spec.data = make.Input(shape={"dim": [3, 2, 6, 6]})
    spec.conv = make.Convolution(spec.data, num_output=3, kernel_size=3, **FILLERS)
    spec.gain = make.Python(spec.conv, module="own_layers", layer="Gain", param_str="1.5")
    spec.relu = make.ReLU(spec.gain, in_place=True)
    spec.bright = make.Python(spec.relu, module="own_layers", layer="Bright")
    spec.fc = make.InnerProduct(spec.bright, num_output=2, **FILLERS)


def from_memory(caffe, spec):
    make = caffe.layers
    spec.data, spec.label = make.MemoryData(batch_size=2, channels=1, height=3, width=3, ntop=2)
    spec.ones = make.DummyData(shape={"dim": [2, 1, 3, 3]}, data_filler={"value": 1})
    spec.sum = make.Eltwise(spec.data, spec.ones)
    spec.bn = make.BatchNorm(spec.sum)


def recurrent(caffe, spec):
    make, param = caffe.layers, {"num_output": 3, **FILLERS}
    spec.x, spec.cont = make.Input(shape=[{"dim": [2, 2, 4]}, {"dim": [2, 2]}], ntop=2)
    spec.lstm = make.LSTM(spec.x, spec.cont, recurrent_param=param)
    spec.rnn = make.RNN(spec.lstm, spec.cont, recurrent_param=param)


def loaded(caffe, build, header=""):
    spec, name = caffe.NetSpec(), build.__name__
    build(caffe, spec)
    Path(f"{name}.prototxt").write_text(header + str(spec.to_proto()))
    if not Path(f"{name}.caffemodel").exists():
        caffe.Net(f"{name}.prototxt", caffe.TEST).save(f"{name}.caffemodel")
    return caffe.Net(f"{name}.prototxt", caffe.TEST, weights=f"{name}.caffemodel")


def noise(*shape):
    return np.random.RandomState(sum(shape)).randn(*shape).astype("f")


def structure(net):
    yield "ends", [*net.inputs, "->", *net.outputs]
    yield "layers", [f"{name} {x.type} {len(x.blobs)}" for name, x in net.layer_dict.items()]
    yield "wiring", [f"{net.bottom_names[name]} {tops}" for name, tops in net.top_names.items()]
    yield "ids", [f"{[*net._bottom_ids(i)]} {[*net._top_ids(i)]}" for i in range(len(net.layers))]
    yield "ids of the ends", [*net._inputs, -1, *net._outputs]
    yield "shapes", [f"{name} {list(blob.shape)}" for name, blob in net.blobs.items()]
    yield "loss weights", list(net.blob_loss_weights.values())
    for name, blobs in net.params.items():
        for index, blob in enumerate(blobs):
            yield f"{name}:{index}", blob.data


def state(net, when, side="data"):
    for name, blob in net.blobs.items():
        yield f"{when}: {side} of {name}", getattr(blob, side)
    for name, blobs in net.params.items() if side == "diff" else ():
        for index, blob in enumerate(blobs):
            yield f"{when}: diff of {name}:{index}", blob.diff


def forwards(caffe):
    net = loaded(caffe, branching)
    yield (
        "text",
        Path("branching.prototxt").read_text().replace(".0\n", "\n"),
    )  # as protobuf 3 has it
    yield from structure(net)
    held, results = net.blobs["right"].data[1], net.forward(data=noise(2, 3, 10, 10))
    net.blobs["data"].data[...] = 1
    net.params["left"][0].data[0] = 0.5  # neither edit reaches the blobs of the forward before
    yield from state(net, "first")
    net.forward()
    yield "held", held
    yield "results", results["Prob"]
    for size in (5, 14, 7):
        net.blobs["data"].reshape(1, 3, size, size + 1)
        yield f"stale at {size}", list(net.blobs["conv"].shape)
        net.reshape()
        yield f"fresh at {size}", list(net.blobs["conv"].shape)
        yield f"fc at {size}", net.forward(["fc"], data=noise(1, 3, size, size + 1))["fc"]
    for step in range(2):
        net.blobs["conv"].data[:, step] = -1
        yield f"returned {step}", sorted(net.forward(start="relu", end="left"))
        yield from state(net, f"part {step}")
    net.blobs["pool"].data[...] = 2
    yield "through shared memory", net.forward(start="leak")["b"]
    yield "all", net.forward_all(data=noise(3, 3, 7, 8))["a"]


def transplants(caffe):
    net, donor = loaded(caffe, branching), loaded(caffe, branching)
    yield "types", [type(net.params["fc"]) is caffe._caffe.BlobVec, type(net) is caffe.pycaffe.Net]
    net.params["fc"][1] = donor.params["fc"][1]
    for value in (1, 2):
        donor.params["fc"][1].data[...] = value
        yield f"bias of {value}", net.forward(data=noise(2, 3, 10, 10))["a"].copy()


def backwards(caffe):
    net = loaded(caffe, branching, "force_backward: true\n")
    net.forward(data=noise(2, 3, 10, 10))
    yield "returned", sorted(net.backward(Prob=noise(2, 5), a=noise(2, 2), b=noise(2, 3)))
    yield from state(net, "whole", "diff")
    net.blobs["sum"].diff[...] = 1
    yield "part returned", sorted(net.backward(start="sum", end="left"))
    yield from state(net, "part", "diff")
    net.params["conv"][0].data[...] = 1
    yield "through edited weights", net.backward(start="conv")["data"]


def losses(caffe):
    net = loaded(caffe, with_losses)
    yield from structure(net)
    net.forward(data=noise(3, 6), label=np.array([0, 3, 1]))
    net.backward()
    yield from state(net, "after")
    yield from state(net, "after", "diff")


def python_layers(caffe):
    __import__("own_layers")
    net = loaded(caffe, with_python, "force_backward: true\n")
    yield from structure(net)
    for batch in (3, 5):
        net.blobs["data"].reshape(batch, 2, 6, 6)
        net.params["gain"][0].data[0] = batch
        net.forward(data=noise(batch, 2, 6, 6))
        yield from state(net, f"at {batch}")
    net.blobs["gain"].diff[...] = 1
    yield "gradient", net.backward(start="relu")["data"]


def data_layers(caffe):
    net = loaded(caffe, from_memory)
    yield from structure(net)
    for blob, value in zip(net.params["bn"], (1, 8, 2)):  # noqa: B905
        blob.data[...] = value
    net.set_input_arrays(noise(4, 1, 3, 3), np.arange(4, dtype="f"))
    for step in range(3):
        net.forward()
        yield from state(net, step)


def hidden_states(caffe):
    net = loaded(caffe, recurrent)
    for step in range(4):
        net.forward(x=noise(2, 2, 4) + step, cont=np.array([[1, step % 2], [1, 1]]))
        yield from state(net, step)


def images(caffe):
    for shape in ((40, 31, 3), (5, 90, 1), (9, 8, 4)):
        image = noise(*shape)
        image[:3] = 0
        for size in ((7, 12), (50, 33), (1, 1)):
            yield f"{shape} to {size}", caffe.io.resize_image(image, size)
    for size in ((7, 12), (7, 12, 3), (3, 6, 6)):
        for image in (noise(9, 9, 3), (abs(noise(9, 9)) * 60).astype("u1")):
            yield f"{image.dtype} to {size} by scikit-image", caffe.io.resize(image, size)
    yield "unscaled", caffe.io.resize(image, (4, 5), preserve_range=True, anti_aliasing=False)
    yield "nearest", caffe.io.resize_image(noise(7, 9, 3), (20, 22), 0)
    yield "flat", caffe.io.resize_image(np.full((4, 4, 3), 7, np.uint8), (9, 2))
    yield "crops", caffe.io.oversample([noise(7, 8, 3), noise(7, 8, 3) * 2], (4, 3))
    transformer = caffe.io.Transformer({"x": (1, 3, 6, 5)})
    transformer.set_transpose("x", (2, 0, 1))
    transformer.set_channel_swap("x", (1, 2, 0))
    transformer.set_mean("x", np.array([1.0, 2, 3]))
    transformer.set_raw_scale("x", 255)
    transformer.set_input_scale("x", 0.1)
    yield "preprocessed", transformer.preprocess("x", noise(9, 9, 3))
    yield "deprocessed", transformer.deprocess("x", noise(1, 3, 6, 5))


def messages(caffe):
    pb2 = caffe.proto.caffe_pb2
    for name in ("NetParameter", "SolverParameter", "Datum", "V1LayerParameter", "ParamSpec"):
        yield name, sorted(getattr(pb2, name).DESCRIPTOR.enum_types_by_name)
    pooling = pb2.PoolingParameter(pool="AVE", kernel_size=3, engine=pb2.PoolingParameter.CAFFE)
    yield "bytes", list(pooling.SerializeToString())
    yield "enum", [pb2.Phase.Name(pb2.TEST), pb2.V1LayerParameter.LayerType.Name(17)]
    yield "datum", list(caffe.io.array_to_datum(noise(1, 2, 2), 3).SerializeToString())
    yield "blobs", list(caffe.io.arraylist_to_blobprotovector_str([noise(2, 1), noise(3)]))


SCENARIOS = (
    *(forwards, transplants, backwards, losses, python_layers, data_layers, hidden_states),
    *(images, messages),
)


def observe(caffe, scenario):
    """In the folder that has `own_layers.py`, which must be on the path."""
    return {f"{scenario.__name__}: {what}": np.array(value) for what, value in scenario(caffe)}


if __name__ == "__main__":
    import caffe

    sys.path.insert(0, "")
    np.savez("theirs.npz", **{k: v for each in SCENARIOS for k, v in observe(caffe, each).items()})

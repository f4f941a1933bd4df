"""The readers and writers, also against protobuf's own runtime by way of ONNX's messages."""

import math

import numpy as np
import onnx
import pytest

from netc import NetcError
from netc.formats.proto import Schema, text, wire

SCHEMA = Schema()
SCHEMA.extend("""
Thing: name=1 string, count=2 uint32 7, shift=3 int32, gain=4 float, on=5 bool, pool=6 MAX|AVE,
    dim=7 int64**, data=8 float**, loose=9 float*, inner=10 Thing, parts=11 Thing*, engine=12 any
Tensor: dims=1 int64*, data_type=2 int32, float_data=4 float**, name=8 string, raw_data=9 bytes
Attribute: name=1 string, f=2 float, i=3 int64, t=5 Tensor, floats=7 float*
""")
THING = SCHEMA["Thing"]


def read(spelling):
    return text.read(THING, "f", spelling.encode())


def binary(message):
    return b"".join(wire.write(message))


@pytest.mark.parametrize(
    ("name", "spelling", "value"),
    [
        ("count", "010", 8),
        ("count", "0x10", 16),
        ("shift", "-2147483648", -(2**31)),
        ("gain", ".5f", 0.5),
        ("gain", "0.1", float(np.float32(0.1))),
        ("gain", "1e99", math.inf),
        ("gain", "-Infinity", -math.inf),
        ("on", "t", True),
        ("on", "0", False),
        ("pool", "1", "AVE"),
        ("name", r"""'\x52' "e\114" 'U'""", "ReLU"),
        ("name", r"'\1' '1'", "\x011"),
        ("name", r"'\303\251é\n'", "éé\n"),
        ("name", r"'\U0001F600\ud83d\ude00\u00e9'", "😀😀é"),  # as Caffe reads it
        ("dim", "1 dim: [2, 3] dim: []", [1, 2, 3]),
    ],
)
def test_text_values(name, spelling, value):
    message = read(f"{name}: {spelling}")
    assert (message[name], message.faults) == (value, [])


@pytest.mark.parametrize(
    "spelling",
    [
        *("count: 1.0", "count: -1", "count: 09", "count: 4294967296", "count: [1]", "count {}"),
        *("gain: 01", "gain: 0x1", "on: TRUE", "pool: 'AVE'", "pool: ave", "pool: 2", "inner: 1"),
        *("name: ReLU", r"name: 'C:\data'", r"name: '\U00110000'", r"name: '\U0001'"),
    ],
)
def test_values_that_protobuf_refuses(spelling):
    assert [fault.diagnostic.code for fault in read(spelling).faults] == ["bad-value"]


def test_presence_is_kept_apart_from_the_default():
    assert (read("").count, read("").has("count")) == (7, False)
    assert (read("count: 7").count, read("count: 7").has("count")) == (7, True)


def test_faults_are_kept_with_the_message_that_has_them():
    message = read("count: 1 count: 1 parts { gian: 2 } engine { any: [thing] }")
    assert [fault.diagnostic.code for fault in message.faults] == ["repeated-field"]
    ((field, diagnostic),) = message.faults_within("parts")
    assert (field, diagnostic.help) == ("gian", "did you mean `gain`?")


def test_both_formats_round_trip():
    message = read(r"""name: '"\\é' shift: -3 gain: nan on: true pool: AVE dim: [-1, 300]
        data: [1.5, -inf] loose: [1, 2, 3] inner { parts {} parts { count: 0 } }""")
    spelled = text.write(message)
    assert text.write(read(spelled)) == spelled
    assert text.write(wire.read(THING, "f", binary(message))) == spelled


@pytest.mark.parametrize("length", [1, 2, 9, 10, 1000])
def test_agrees_with_protobuf(length):
    tensor = onnx.TensorProto(dims=[2, -1], float_data=[0.5, 2], name="é", raw_data=b"\0\xff")
    theirs = onnx.AttributeProto(name="a", f=0.25, i=-5, t=tensor, floats=range(length))
    ours = wire.read(SCHEMA["Attribute"], "f", theirs.SerializeToString())
    assert (ours.i, ours.t.dims, ours.floats.tolist()) == (-5, [2, -1], [*range(length)])
    assert binary(ours) == theirs.SerializeToString()


def test_floats_are_a_view_of_the_file():
    data = binary(THING(name="odd", data=np.arange(5000.0)))
    assert np.shares_memory(wire.read(THING, "f", data).data, np.frombuffer(data, np.uint8))


def test_an_unknown_number_or_wire_type_is_skipped_and_remembered():
    message = wire.read(THING, "f", b"\xa0\x06\x01" + b"\x15abcd" + b"\x18\x02")
    assert (message.shift, [fault.field for fault in message.faults]) == (2, ["100", "2"])


def code(data):
    with pytest.raises(NetcError) as failure:
        wire.read(THING, "f", data)
    return failure.value.diagnostics[0].code


def test_every_cut_is_called_truncated():
    data = binary(THING(inner={"name": "abc", "data": np.ones(40)}))
    assert {code(data[:length]) for length in range(1, len(data))} == {"truncated"}
    assert code(data + bytes(100)) == "truncated"


@pytest.mark.parametrize("data", [b"\x0f\x01", b"\x10" + b"\xff" * 11, b"\x42\x03abc", b"\x53\x5c"])
def test_damage(data):
    assert code(data) == "damaged"


def test_binary_nesting_has_the_limit_too():
    message = THING()
    for _ in range(100):
        message = THING(inner=message)
    assert code(binary(message)) == "limit"

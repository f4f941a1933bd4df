"""netc's codec and protobuf's runtime read and write the same messages, drawn from seeds."""

import math
import os
import random
import struct

import pytest
from formats.descriptors import message_class
from google.protobuf import text_format
from google.protobuf.message import DecodeError

from netc import NetcError
from netc.formats.proto import Schema, text, wire
from netc.formats.proto.schema import INTEGERS

SEEDS = range(int(os.environ.get("NETC_MUTANTS", 400)))
SCHEMA = Schema()
SCHEMA.extend("""
Thing: name=1 string, count=2 uint32 7, shift=3 int32, gain=4 float, on=5 bool, pool=6 MAX|AVE,
    dim=7 int64**, data=8 float**, loose=9 float*, inner=10 Thing, parts=11 Thing*, raw=12 bytes,
    wide=13 double, big=14 uint64, words=15 string*, precise=16 double*, steps=2000 int32*
""")
THING, Theirs = SCHEMA["Thing"], message_class(SCHEMA, "Thing")
CHARACTERS = "a Z\"'\\\n\t\0\x7fé€😀"


def scalar(field, source):
    if bounds := INTEGERS.get(field.type):
        return source.choice([bounds.start, bounds.stop - 1, 0, 1, 127, 128, 300])
    if field.type in ("float", "double"):
        return source.choice([0.0, -1.5, 1e-40, 3e38, math.inf, source.gauss(0, 1)])
    if field.type == "string":
        return "".join(source.choices(CHARACTERS, k=source.randrange(5)))
    return source.randbytes(source.randrange(5)) if field.type == "bytes" else source.randrange(2)


def drawn(source, depth=3):
    values = {}
    for name, field in THING.fields.items():
        if source.random() < 0.4 and (depth or not field.message):
            count = source.randint(1, 3) if field.repeated else 1
            items = [
                drawn(source, depth - 1) if field.message else scalar(field, source)
                for _ in range(count)
            ]
            values[name] = items if field.repeated else items[0]
    return Theirs(**values)


def unknown(source, depth=2):
    """A record numbered 100: of any wire type, or a group of such."""
    records = [b"\xa0\x06\x81\x01", b"\xa1\x0612345678", b"\xa2\x06\x02ab", b"\xa5\x061234"]
    if depth and source.random() < 0.5:
        inner = [drawn(source, 0).SerializeToString(), unknown(source, depth - 1)]
        return b"\xa3\x06" + b"".join(inner[: source.randrange(3)]) + b"\xa4\x06"
    return source.choice(records)


def repacked(source):
    """Repeated fields in the encoding that the schema does not name."""
    return source.choice([b"\x38\x05", b"\x45" + struct.pack("<f", 2), b"\x4a\x04\0\0\x80\x3f"])


def stream(source):
    """Serialised messages join into one, in which singular fields occur several times."""
    pieces = [lambda each: drawn(each).SerializeToString()] * 3 + [unknown, repacked]
    return b"".join(piece(source) for piece in source.choices(pieces, k=source.randint(1, 5)))


def their_reading(data):
    message = Theirs.FromString(data)
    message.DiscardUnknownFields()
    return message.SerializeToString()


def written(message):
    return b"".join(wire.write(message))


def test_binary_messages_are_merged_and_written_alike():
    for seed in SEEDS:
        data = stream(random.Random(seed))
        assert written(wire.read(THING, "f", data)) == their_reading(data), seed


def test_both_refuse_the_same_cuts():
    refused = 0
    for seed in SEEDS:
        data = stream(source := random.Random(seed))
        data = data[: source.randrange(len(data) + 1)]
        try:
            expected = their_reading(data)
        except DecodeError:
            refused += 1
            with pytest.raises(NetcError, match="truncated"):
                wire.read(THING, "f", data)
        else:
            assert written(wire.read(THING, "f", data)) == expected, seed
    assert 0 < refused < len(SEEDS)


def test_each_reads_the_text_of_the_other():
    for seed in SEEDS:
        theirs = drawn(source := random.Random(seed))
        styles = ("as_utf8", "as_one_line", "pointy_brackets", "use_short_repeated_primitives")
        spelled = text_format.MessageToString(theirs, **{k: source.random() < 0.5 for k in styles})
        ours = text.read(THING, "f", spelled.encode())
        assert (written(ours), [*ours.all_faults()]) == (theirs.SerializeToString(), []), seed
        assert text_format.Parse(text.write(ours), Theirs()) == theirs, seed


def test_escapes_are_read_alike():
    for seed in SEEDS:
        source = random.Random(seed)
        points = [source.randrange(stop) for stop in (0x80, 0x80, 0xD800, 0xD800, 0x100000)]
        forms = ("\\{:03o}", "\\x{:02x}", "\\u{:04x}", "\\U{:08X}", "\\U{:08x}")
        escapes = [*map(str.format, forms, [*points[:4], points[4] + 0x10000]), "\\n", "\\\\", "u"]
        spelled = f"name: '{''.join(source.choices(escapes, k=4))}'"
        assert (
            text.read(THING, "f", spelled.encode()).name
            == text_format.Parse(spelled, Theirs()).name
        ), spelled

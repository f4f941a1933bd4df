"""Builds protobuf's descriptor of `caffe.proto` from netc's schema tables."""

from __future__ import annotations

from itertools import count
from pathlib import Path

from google.protobuf import descriptor_pb2, descriptor_pool
from google.protobuf.descriptor import FileDescriptor

from netc.formats.caffe import schema as caffe_schema
from netc.formats.proto import Schema
from netc.formats.proto.schema import Field

_Field = descriptor_pb2.FieldDescriptorProto

_FIRST_SPARE_NUMBER = 100_000_000  # for a fork's field that has no number, or whose own is taken
_ENGINES = {"DEFAULT": 0, "CAFFE": 1, "CUDNN": 2}
# The name of a field's enum, where it is not the field's own in camel case.
_ENUMS = {
    "backend": "DB",
    "blob_share_mode": "DimCheckMode",
    "bn_mode": "BNMode",
    "normalization": "NormalizationMode",
    "pool": "PoolMethod",
    "share_mode": "DimCheckMode",
    "EltwiseParameter.operation": "EltwiseOp",
    "ReductionParameter.operation": "ReductionOp",
    "V1LayerParameter.type": "LayerType",
}
# Enums that stand in another place than the message of their field.
_SHARED_ENUMS = {"phase": "Phase", "code_type": "PriorBoxParameter.CodeType"}


def caffe_descriptor() -> FileDescriptor:
    """Returns it in a pool of its own, so that it cannot clash with another `caffe_pb2`."""
    file = descriptor_pb2.FileDescriptorProto(name="caffe.proto", package="caffe")
    tables = _fields()
    messages = {name: file.message_type.add(name=name) for name in tables}
    enums: set[str] = set()
    for name, fields in tables.items():
        numbers, spare = set[int](), count(_FIRST_SPARE_NUMBER)
        for field in fields:
            number = next((n for n in field.numbers if n not in numbers), None) or next(spare)
            numbers.add(number)
            described = _described(field, number)
            if field.enum:
                described.type_name = f".caffe.{(path := _enum_path(name, field))}"
                if path not in enums:
                    enums.add(path)
                    owner, _, enum = path.rpartition(".")
                    values = [{"name": word, "number": n} for word, n in field.enum.items()]
                    (messages[owner] if owner else file).enum_type.add(name=enum, value=values)
            messages[name].field.append(described)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    descriptor: FileDescriptor = pool.FindFileByName(file.name)
    return descriptor


def _fields() -> dict[str, list[Field]]:
    """Returns each message's fields. Where a fork changed one, BVLC's form stays."""
    bvlc = Schema.beside(caffe_schema.__file__, "bvlc.schema")
    whole = caffe_schema.new_schema()
    whole.extend(Path(__file__).with_name("python.schema").read_text("utf-8"))
    tables = {}
    for name, message in whole.items():
        fields = message.fields | (bvlc[name].fields if name in bvlc else {})
        if (engine := fields.get("engine")) and engine.numbers:
            fields["engine"] = engine._replace(type="enum", enum=_ENGINES)
        if not name.startswith("Saved"):
            tables[name] = [field for field in fields.values() if field.type != "any"]
    return tables


def _described(field: Field, number: int) -> descriptor_pb2.FieldDescriptorProto:
    described = _Field(
        name=field.name,
        number=number,
        type=getattr(_Field, f"TYPE_{field.type.upper()}"),
        label=_Field.LABEL_REPEATED if field.repeated else _Field.LABEL_OPTIONAL,
    )
    if field.message:
        described.type_name = f".caffe.{field.message.name}"
    if field.packed:
        described.options.packed = True
    if field.default and not field.repeated:
        described.default_value = "true" if field.default is True else str(field.default)
    return described


def _enum_path(message: str, field: Field) -> str:
    name = _ENUMS.get(f"{message}.{field.name}") or _ENUMS.get(field.name)
    return _SHARED_ENUMS.get(field.name, f"{message}.{name or field.name.title().replace('_', '')}")

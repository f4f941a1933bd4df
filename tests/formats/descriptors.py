"""Protobuf's own message classes for a schema table, in a private pool."""

from itertools import count

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Field = descriptor_pb2.FieldDescriptorProto


def message_class(schema, name):
    """Protobuf gives a number one meaning, so a field without one of its own gets a spare."""
    file = descriptor_pb2.FileDescriptorProto(name="schema.proto", syntax="proto2")
    for entry in schema.values():
        message, taken, spares = file.message_type.add(name=entry.name), set(), count(500_000)
        for field in entry.fields.values():
            number = next((n for n in field.numbers if n not in taken), 0) or next(spares)
            taken.add(number)
            _describe(field, message.field.add(name=field.name, number=number), message)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def _describe(field, described, message):
    described.label = Field.LABEL_REPEATED if field.repeated else Field.LABEL_OPTIONAL
    described.type = Field.Type.Value(f"TYPE_{field.type.replace('any', 'bytes').upper()}")
    if field.packed:
        described.options.packed = True
    if field.message:
        described.type_name = field.message.name
    if field.enum:
        # The values of an enum are scoped beside it, so each enum gets a message of its own.
        scope = message.nested_type.add(name=f"Of_{field.name}")
        values = scope.enum_type.add(name="Value")
        for word, number in field.enum.items():
            values.value.add(name=word, number=number)
        described.type_name = f"{scope.name}.Value"

"""Builds protobuf classes at run time, because no generated module suits both 3.6 and 7.

A schema maps a message's name to its fields, each written "NUMBER TYPE NAME". `TYPE*` repeats,
and `TYPE{}` is a map from strings. Fields that a schema leaves out survive a parse and a
serialization.
"""

from __future__ import annotations

import re
from typing import Any, Container, Mapping

from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory

from tf1_restore.core.errors import CheckpointError, MissingDependencyError

_Field = descriptor_pb2.FieldDescriptorProto


class Schema:
    """The classes of some messages, by their names."""

    def __init__(
        self, messages: Mapping[str, str], enums: Mapping[str, Mapping[str, int]] | None = None
    ) -> None:
        enums = enums or {}
        # proto3 refuses a string that is not UTF-8, where proto2 would hand back bytes.
        file = descriptor_pb2.FileDescriptorProto(name="schema.proto", syntax="proto3")
        for name, values in enums.items():
            enum = file.enum_type.add(name=name)
            for label, value in values.items():
                enum.value.add(name=label, number=value)
        for name, fields in messages.items():
            described = file.message_type.add(name=name)
            for text in fields.split(","):
                number, kind, field_name = text.split()
                _add_field(described, int(number), kind, field_name, enums)
        # A private pool cannot clash with TensorFlow's own messages.
        pool = descriptor_pool.DescriptorPool()
        pool.AddSerializedFile(file.SerializeToString())
        factory: Any = message_factory
        build = (
            getattr(factory, "GetMessageClass", None) or factory.MessageFactory(pool).GetPrototype
        )
        self._pool = pool  # the classes do not keep it alive on every protobuf
        self._classes = {name: build(pool.FindMessageTypeByName(name)) for name in messages}

    def new(self, kind: str, **fields: Any) -> Any:
        return self._classes[kind](**fields)

    def parse(self, kind: str, data: bytes, path: str) -> Any:
        try:
            return self._classes[kind].FromString(data)
        except (message.DecodeError, UnicodeDecodeError):
            raise CheckpointError(
                f"{path} is damaged, or is another kind of file: its {kind} cannot be parsed."
            ) from None


def _add_field(
    described: descriptor_pb2.DescriptorProto,
    number: int,
    kind: str,
    name: str,
    enums: Container[str],
) -> None:
    field = described.field.add(name=name, number=number, label=_Field.LABEL_REPEATED)
    if kind.endswith("{}"):
        entry = described.nested_type.add(name=name.title().replace("_", "") + "Entry")
        entry.options.map_entry = True
        optional = _Field.LABEL_OPTIONAL
        _set_type(entry.field.add(name="key", number=1, label=optional), "string", enums)
        _set_type(entry.field.add(name="value", number=2, label=optional), kind[:-2], enums)
        kind = f"{described.name}.{entry.name}"
    elif not kind.endswith("*"):
        # Alone in a oneof, a field remembers a zero, as TensorFlow's own oneofs need.
        field.label, field.oneof_index = _Field.LABEL_OPTIONAL, len(described.oneof_decl)
        described.oneof_decl.add(name=f"has_{name}")
    _set_type(field, kind.rstrip("*"), enums)


def _set_type(field: descriptor_pb2.FieldDescriptorProto, kind: str, enums: Container[str]) -> None:
    if kind.islower():
        field.type = getattr(_Field, f"TYPE_{kind.upper()}")
    else:
        field.type = _Field.TYPE_ENUM if kind in enums else _Field.TYPE_MESSAGE
        field.type_name = f".{kind}"


def merge_text(text: str, into: Any, *, skip_unknown: bool = False) -> Any:
    """`text_format.Merge`, with one result on every protobuf."""
    from google import protobuf
    from google.protobuf import text_format

    # protobuf 3.6 misreads a character beyond ASCII, unless it is written as escaped bytes.
    text = re.sub(r"[^\0-\x7f]", _escaped, text)
    if not skip_unknown:
        return text_format.Merge(text, into)
    if protobuf.__version__.startswith(("3.6.", "3.7.")):
        raise MissingDependencyError(
            f"A graph in text format needs protobuf 3.8 or later, and {protobuf.__version__} is "
            "installed. Give the graph in binary format, or: pip install 'protobuf>=3.8,<3.20'"
        )
    return text_format.Merge(text, into, allow_unknown_field=True)


def _escaped(character: re.Match[str]) -> str:
    return "".join(f"\\{byte:03o}" for byte in character.group().encode("utf-8", "surrogateescape"))

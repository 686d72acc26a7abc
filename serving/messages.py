"""Protobuf classes from tables of fields.

They live in a pool of their own, so no compiler is needed, and a client library that defines the
same names can share the process.
"""

import importlib
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any


def define(package: str, messages: Mapping[str, str]) -> Any:
    """Each message is `NUMBER [repeated|map|oneof] TYPE name`, with commas between its fields."""
    descriptions, pools, factory = (
        importlib.import_module(f"google.protobuf.{name}")
        for name in ("descriptor_pb2", "descriptor_pool", "message_factory")
    )
    kinds = descriptions.FieldDescriptorProto
    file = descriptions.FileDescriptorProto(name=package, package=package, syntax="proto3")

    def add(owner: Any, number: int, kind: str, name: str, repeated: bool = False) -> Any:
        label = kinds.LABEL_REPEATED if repeated else kinds.LABEL_OPTIONAL
        field = owner.field.add(name=name, number=number, label=label)
        if kind.islower():
            field.type = kinds.Type.Value(f"TYPE_{kind.upper()}")
        else:
            field.type, field.type_name = kinds.TYPE_MESSAGE, f".{package}.{kind}"
        return field

    for title, fields in messages.items():
        message = file.message_type.add(name=title)
        for number, *form, kind, name in filter(None, map(str.split, fields.split(","))):
            if form == ["map"]:
                entry = message.nested_type.add(name=f"{name.title()}Entry")
                entry.options.map_entry = True
                add(entry, 1, "string", "key")
                add(entry, 2, kind, "value")
                kind = f"{title}.{entry.name}"
            field = add(message, int(number), kind, name, form in (["map"], ["repeated"]))
            if form == ["oneof"]:
                if not message.oneof_decl:
                    message.oneof_decl.add(name="choice")
                field.oneof_index = 0
    pool = pools.DescriptorPool()
    pool.Add(file)
    found = {name: pool.FindMessageTypeByName(f"{package}.{name}") for name in messages}
    return SimpleNamespace(**{name: factory.GetMessageClass(x) for name, x in found.items()})

"""Checks a request against the `TypedDict`s of a vendor's SDK, allowing no field that they lack."""

from collections.abc import Mapping
from functools import cache
from types import UnionType
from typing import Annotated, Literal, Required, Union, get_args, get_origin

from typing_extensions import get_type_hints, is_typeddict


@cache
def _fields(kind):
    return get_type_hints(kind, include_extras=True)


def check(value, kind, where="body"):
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Required, Annotated):
        check(value, arguments[0], where)
    elif origin in (Union, UnionType):
        faults = []
        for each in arguments:
            try:
                return check(value, each, where)
            except AssertionError as fault:
                faults.append(str(fault))
        raise AssertionError(max(faults, key=lambda fault: len(fault.partition(" ")[0])))
    elif origin is Literal:
        assert value in arguments, f"{where} is not one of {arguments}"
    elif is_typeddict(kind):
        assert isinstance(value, dict), f"{where} is not an object"
        fields = _fields(kind)
        for name in sorted(value, key=lambda name: name not in ("type", "role")):
            assert name in fields, f"{where}.{name} is unknown"
            check(value[name], fields[name], f"{where}.{name}")
        needed = {name for name, each in fields.items() if get_origin(each) is Required}
        assert needed <= value.keys(), f"{where} lacks {needed - value.keys()}"
    elif origin and issubclass(origin, Mapping):
        assert isinstance(value, dict), f"{where} is not an object"
    elif origin:
        assert isinstance(value, list), f"{where} is not a list"
        for index, item in enumerate(value):
            check(item, arguments[0], f"{where}[{index}]")
    else:
        allowed = (int, float) if kind is float else kind
        assert isinstance(value, allowed), f"{where} is not a {kind}"

"""Joining what two sources know of the same machine."""

from typing import Any, TypeVar

from msgspec import Struct, structs

from cudamend.model.stack import Fact, Origin, Stack, most_trusted

R = TypeVar("R", bound=Struct)


def merge(first: R, second: R) -> R:
    """Lists are joined; of two single facts the more trusted stays."""
    return type(first)(*map(_merge_field, structs.astuple(first), structs.astuple(second)))


def _merge_field(first: Any, second: Any) -> Any:
    if first is None or second is None or isinstance(first, Fact):
        return most_trusted((first, second))
    if isinstance(first, tuple):
        return first + second
    return merge(first, second) if isinstance(first, Struct) else first


def contradiction(first: Stack, second: Stack) -> Origin | None:
    """The fact of `second` that shows it to be another machine, if there is one."""
    if first.os and second.platform.os and first.os != second.os and not (first.trait("wsl") or second.trait("wsl")):
        return second.platform.os.origin
    for mine, theirs in (
        (first.driver.version, second.driver.version),
        (first.platform.python, second.platform.python),
    ):
        if mine and theirs and not mine.value.series.matches(theirs.value):
            return theirs.origin
    capabilities = {gpu.capability for gpu in first.gpus if gpu.capability}
    others = [gpu for gpu in second.gpus if gpu.capability]
    if capabilities and others and not any(gpu.capability in capabilities for gpu in others):
        return others[0].origin
    return None

"""Whether a Stack that was read from JSON holds only what cudamend would have put there.

The decoder checks types. The rules also rely on the form of some values, which an editor may have changed.
"""

import re
from collections.abc import Iterator

from msgspec import Struct, ValidationError, structs

from cudamend.model.message import MESSAGES, VERSION
from cudamend.model.stack import Stack, Symptom

_MOST_ITEMS = 10_000
_MOST_OF = {"gpus": 1_000, "builds": 1_000, "running": 1_000, "copies": 200}  # the rules compare these in pairs
_MOST_MENTIONS = 2_000_000
_LARGEST_NUMBER = 2**63
_TARGET = r"(sm|compute)_\d{2,4}[af]?"


def check(stack: Stack) -> None:
    """Raise msgspec's ValidationError if the Stack holds a value that cudamend would not have written."""
    if flaw := next(_flaws(stack), None):
        raise ValidationError(flaw)


def _flaws(stack: Stack) -> Iterator[str]:
    yield from _past_limits("stack", stack)
    for build in stack.builds:
        for target in build.architectures.value if build.architectures else ():
            if not re.fullmatch(_TARGET, target):
                yield f"{target[:40]!r} is no GPU architecture"
    if any(one.release and not re.fullmatch(r"[0-9]{1,4}(\.[0-9]{1,4})+", one.release) for one in stack.failures):
        yield "the release of a failed build is no version"
    if stack.job and stack.job.mentions() > _MOST_MENTIONS:
        yield f"the limit is {_MOST_MENTIONS:,} ranks in all of a job's stories and calls"
    for symptom in stack.symptoms:
        for name, form in _forms(symptom).items():
            if not re.fullmatch(form, symptom.details.get(name, ""), re.IGNORECASE | re.ASCII):
                yield f"the {name[:40]} of the message {symptom.kind[:40]} is absent or changed"


def _forms(symptom: Symptom) -> dict[str, str]:
    """Return the form that each of its details must have. A kind of a later release is refused elsewhere."""
    message = MESSAGES.get(symptom.kind)
    needed = dict(message.details) if message else {}
    if message:
        needed |= {name: form for name, form in message.optional_details.items() if name in symptom.details}
    if message and message.other_details:
        return dict.fromkeys(symptom.details, message.other_details) | needed
    compared = ("wanted", "found") if "wanted" in symptom.details else ()
    return needed | dict.fromkeys((*compared, *symptom.details.keys() & {"cuda"}), VERSION)


def _past_limits(name: str, value: object) -> Iterator[str]:
    if isinstance(value, Struct):
        for field, part in structs.asdict(value).items():
            yield from _past_limits(field, part)
    elif isinstance(value, tuple):
        if len(value) > (most := _MOST_OF.get(name, _MOST_ITEMS)):
            yield f"the limit is {most:,} {name}"
        for part in value:
            yield from _past_limits(name, part)
    elif isinstance(value, int) and abs(value) > _LARGEST_NUMBER:
        yield f"{name} is out of range"

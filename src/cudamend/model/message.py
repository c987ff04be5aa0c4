"""A message that cudamend recognises in a log, and the table of all of them."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, Protocol

from cudamend.model.report import Cause, Severity

Check = Literal[
    "blocking", "build", "cudnn-start", "driver", "driver-parts", "host-memory", "kernel-log", "kernel-module",
    "libraries", "loader-log", "occupancy", "packages", "ranks", "terminal",
]  # fmt: skip
"""A command that tells suspects apart. `findings.checks` writes each one."""

VERSION = r"\d.*"


class Wording(NamedTuple):
    phrases: tuple[str, ...]
    before: str
    after: str
    framework: str | None
    details: dict[str, str]


def wording(*phrases: str, before: str = "", after: str = "", framework: str | None = None, **details: str) -> Wording:
    """Describe literal phrases that count only in some context. Their case, spaces and punctuation are ignored.

    `before` and `after` are regular expressions that must match right next to the phrase. Their named groups, and
    `details`, become the symptom's details. `framework` is for a phrase that only one framework prints.
    """
    return Wording(phrases, before, after, framework, details)


def unless(pattern: str, within: int = 200) -> str:
    """Return an `after` that refuses the match when this pattern follows."""
    return rf"(?!.{{0,{within}}}(?:{pattern}))"


class Message:
    """One thing that programs say, in all its wordings. Creating it adds it to `MESSAGES`.

    `kind` names it in stored reports, so a released one never changes. Messages are explained in rising `order`: one
    that can account for another needs the lower number. `follows` lists causes of which it is a mere consequence.
    A `sure` message names its own cause, and a `fatal` one ends the job, unless it is `survivable` and the job goes on
    to finish. `proves` is how far a program must have got to print it. `details` has the form of each detail that the
    rules rely on, `optional_details` of each that only some wordings give, and `other_details` of any further one.

    Two details bear on whether a GPU was found: "asked" marks the answer to a test that a person typed, and "own_test"
    the complaint of a program that looks for the GPU without the framework.
    """

    def __init__(
        self, kind: str, *wordings: str | Wording, order: int = 0, follows: tuple[Cause, ...] = (), sure: bool = False,
        fatal: bool = True, survivable: bool = False, severity: Severity = "error", check: Check | None = None,
        proves: Literal["gpu-found", "cuda-started"] | None = None, circumstantial: bool = False,
        details: Mapping[str, str] | None = None, other_details: str = "", relays: bool = False,
        optional_details: Mapping[str, str] | None = None,
    ) -> None:  # fmt: skip
        if MESSAGES.setdefault(kind, self) is not self:
            raise ValueError(f"the message {kind} is defined twice")
        self.kind, self.order, self.follows, self.sure, self.severity = kind, order, follows, sure, severity
        self.fatal, self.survivable, self.check, self.proves = fatal, survivable, check, proves
        self.circumstantial = circumstantial  # ordinary words, which alone do not make a text recognised
        self.relays = relays  # it may only pass on the failure of another process
        self.details, self.optional_details, self.other_details = details or {}, optional_details or {}, other_details
        self.wordings = [wording(one) if isinstance(one, str) else one for one in wordings]
        self.suspects: dict[str, float] = {}  # the prior weight of each code that it can mean; each Fault adds its own


MESSAGES: dict[str, Message] = {}
"""By kind. The findings fill it as they load, so that the readers need not import them."""


class ManualPage(Protocol):
    """What the log reader needs of a fault, to know cudamend's own output when it is pasted."""

    cause: Cause
    headline: str
    example: str


MANUAL: dict[str, ManualPage] = {}
"""By code, and filled in the same way."""

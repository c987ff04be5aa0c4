"""The Stack's records of what went wrong in a job."""

from typing import ClassVar, get_args

from msgspec import Struct

from cudamend.model.failure import EarlierWork, FailureKind, Lookup, Missing, Role, Stage
from cudamend.model.message import MESSAGES, Message
from cudamend.model.origin import Origin
from cudamend.model.report import Confidence, Severity


class Symptom(Struct, frozen=True, omit_defaults=True):
    """One occurrence of a message in a log. `kind` is that of its Message."""

    kind: str
    origin: Origin
    details: dict[str, str] = {}
    raised_by: str | None = None

    @property
    def message(self) -> Message:
        return MESSAGES[self.kind]


class Failure(Struct, frozen=True, omit_defaults=True):
    """Something that went wrong, as the structure of the log shows it, whether or not its message is known."""

    kind: FailureKind
    origin: Origin
    name: str = ""  # the exception's class, the signal, the exit code, or the package that was being built
    raised_in: str | None = None  # the installed package, or the library, of the innermost frame
    called_by: str | None = None  # the nearest other package above that; for a build, the one that holds it back
    own_frame: Origin | None = None  # the innermost frame in the program's own code
    role: Role = "own"
    about_gpu: bool = False  # false only if neither its message nor its line of code has to do with the GPU
    missing: Missing | None = None
    messages: tuple[str, ...] = ()  # the kinds of the known messages that stand in it
    lookup: Lookup | None = None  # only where the files of the machine were read for `missing`
    stage: Stage | None = None  # only for a shortage of memory, or for tensors on two devices
    sizes: tuple[str, ...] = ()  # only for a shortage: the names of batch sizes and the like in its own frames
    came_after: EarlierWork | None = None  # likewise
    at_import: bool = False  # the program's own last line of code only imports the package that raised it
    wrote_name: bool = False  # that line of code itself has the missing name, which the package only passed on
    defined_in_text: bool = False  # the text itself defines the class or function that lacks the name
    outlived: tuple[str, ...] = ()  # the kinds of the earlier messages after which the job went on training
    may_be_caught: bool = False  # training or a fallback is logged after it, so the program may have caught it
    fell_back: bool = False  # the program says that it takes another way
    release: str = ""  # only for a build: the version of the source package, if that came from an index

    @property
    def vagueness(self) -> tuple[int, int]:
        is_hearsay = self.role == "relay" or (self.kind == "exception" and not self.name)  # or cut short
        return 2 if self.kind == "complaint" else is_hearsay, get_args(FailureKind).index(self.kind)


class AppendedRun(Struct, frozen=True, omit_defaults=True):
    """The run that was read, of several in one file."""

    start: Origin
    next_start: Origin | None = None  # of a later run, which shows no failure
    error_before: Origin | None = None  # what ended the run before it, if that is another error


class QuotedFinding(Struct, frozen=True):
    """A finding that a text quotes from cudamend's own output. The origin's text is its summary."""

    PREFIX: ClassVar[str] = "Quoted from an earlier answer: "

    code: str
    severity: Severity
    confidence: Confidence
    origin: Origin


class JobFlaw(Struct, frozen=True):
    """A mistake that a check found in the job's own config, or in the files that it names."""

    code: str
    severity: Severity
    confidence: Confidence
    summary: str
    evidence: tuple[Origin, ...]

"""The parts of a failure that the Stack's record of it refers to."""

from typing import Literal

from msgspec import Struct

FailureKind = Literal["build", "exception", "crash", "error", "exit", "complaint"]
"""From the most telling to the least. An error is a line that a program logged, and a complaint is only a word."""

Role = Literal["own", "relay", "survived"]
"""The process's own error; its report that something else failed; or an error that it went on from."""

Stage = Literal[
    "weights", "checkpoint", "forward", "attention", "loss", "backward", "optimizer", "evaluation", "predictions",
    "cache", "decoding", "transfer", "update", "upcast", "wrapping",
]  # fmt: skip
"""The part of a job's work in which it failed.

"predictions" is the gathering of an evaluation's outputs, and "transfer" the moving of a tensor to the GPU. "update" is
the part of the optimizer's step that needs scratch space. "upcast" is PEFT's casting of weights to fp32, and "wrapping"
the set-up of DDP, FSDP or DeepSpeed.
"""

EarlierWork = Literal["steps", "runs"]
"""What a log shows to have been done several times before: steps of one job, or whole runs, as in a sweep."""

MissingKind = Literal["module", "name", "attribute", "argument", "signature"]


class Missing(Struct, frozen=True):
    """What Python looked for in vain. `owner` is the module, class or function that should have had it."""

    kind: MissingKind
    owner: str  # empty for a top-level module
    name: str  # empty where a function's arguments differ in number or type

    @property
    def path(self) -> str:
        return ".".join(filter(None, (self.owner, self.name)))


Presence = Literal["has", "perhaps", "lacks"]
"""What a release's files say of a name. With "perhaps" they define it under a condition, or only as the code runs."""


class Lookup(Struct, frozen=True, omit_defaults=True):
    """What the installed files say of a missing name."""

    sought: Missing  # a class or function is named as it is inside `module`
    presence: Presence
    module: str
    file: str
    provider: str  # the distribution that has that file
    provider_release: str  # its name and version
    asker: str | None = None  # the distribution that wants the name; None for the program's own code
    asker_release: str | None = None
    asker_module: str | None = None
    still_asked: bool = True  # false if the asker's installed files nowhere use the name
    undecided: bool = False  # the files cannot tell, so only the log says that the name is missing
    hidden_by: str | None = None  # a file beside the script, which Python imports in the module's place

    @property
    def is_outdated(self) -> bool:
        """Whether these files cannot have raised the error."""
        return not self.hidden_by and (self.presence == "has" or not self.still_asked)

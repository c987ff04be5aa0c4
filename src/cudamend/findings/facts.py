"""The records in which rules hand their facts to cures that stand in other modules."""

from msgspec import Struct

from cudamend.model.failure import Lookup, Missing
from cudamend.model.version import Version


class LibraryFiles(Struct, frozen=True):
    """The libraries that do not load, and the one folder that matters for them."""

    names: tuple[str, ...] = ()
    folder: str | None = None


class NeededVersion(Struct, frozen=True):
    """The CUDA or cuDNN version that a build asks for."""

    version: Version | None = None


class UnmetRequirement(Struct, frozen=True):
    """What an installed package asks of another in vain."""

    name: str = ""
    specifier: str = ""


class MissingName(Struct, frozen=True):
    missing: Missing | None = None
    lookup: Lookup | None = None


class ProjectModule(Struct, frozen=True):
    """The project's own folder, from which Python could not import."""

    folder: str = ""


class StatedRequirement(Struct, frozen=True):
    """What a package's own version check demands. `distribution` is empty unless the name to install is sure."""

    name: str = ""
    specifier: str = ""
    distribution: str = ""

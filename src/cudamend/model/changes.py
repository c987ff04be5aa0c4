"""Changes of version that a cure proposes, as data, so that the rules can judge the Stack they would leave."""

from msgspec import Struct

from cudamend.model.version import Version


class SetPackage(Struct, frozen=True):
    """Install this release as the only copy."""

    name: str
    version: Version
    variant: str = ""


class RemovePackage(Struct, frozen=True):
    name: str


class SetToolkit(Struct, frozen=True):
    """Put the libraries of this CUDA version where the loader finds them first."""

    version: Version
    extras: tuple[str, ...] = ()  # libraries that are shipped apart from the toolkit, such as NCCL


class SetCudnn(Struct, frozen=True):
    """Put this cuDNN where the loader finds it first."""

    version: Version


class SetDriver(Struct, frozen=True):
    version: Version


Change = SetPackage | RemovePackage | SetToolkit | SetCudnn | SetDriver

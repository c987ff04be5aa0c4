"""The Stack: all that is known of one machine and one Python environment, each fact with its origin."""

from collections.abc import Iterable
from typing import Generic, Literal, Protocol, TypeVar

from msgspec import Struct

from cudamend.model.findings import Shell
from cudamend.model.version import Version

Basis = Literal["observed", "stated", "inferred"]
OperatingSystem = Literal["linux", "windows", "macos"]
Trait = Literal[
    "colab", "conda", "container", "image-build", "jetson", "kaggle", "kubernetes", "notebook", "singularity", "slurm",
    "wsl",
]  # fmt: skip

_TRUST: dict[Basis, int] = {"observed": 0, "stated": 1, "inferred": 2}
T = TypeVar("T")


class Origin(Struct, frozen=True):
    """Where a fact comes from: a program printed it, a person stated it, or a table implies it."""

    source: str
    line: int | None
    text: str
    basis: Basis = "observed"


class Fact(Struct, Generic[T], frozen=True):
    value: T
    origin: Origin


class _Sourced(Protocol):
    @property
    def origin(self) -> Origin: ...


S = TypeVar("S", bound=_Sourced)


def most_trusted(facts: Iterable[S | None]) -> S | None:
    """Observed beats stated, stated beats inferred, and among equals the first wins."""
    return min((fact for fact in facts if fact is not None), key=lambda fact: _TRUST[fact.origin.basis], default=None)


class Platform(Struct, frozen=True, omit_defaults=True):
    os: Fact[OperatingSystem] | None = None
    distribution: Fact[str] | None = None
    python: Fact[Version] | None = None
    interpreter: Fact[str] | None = None  # only where plain `python` would be another one
    shell: Fact[Shell] | None = None
    traits: tuple[Fact[Trait], ...] = ()


class Gpu(Struct, frozen=True, omit_defaults=True):
    origin: Origin
    name: str | None = None
    capability: Version | None = None
    memory_mib: int | None = None
    used_mib: int | None = None


class Driver(Struct, frozen=True, omit_defaults=True):
    version: Fact[Version] | None = None
    cuda_ceiling: Fact[Version] | None = None  # what nvidia-smi calls "CUDA Version"; not a toolkit
    kernel_module: Fact[Version] | None = None
    library: Fact[Version] | None = None


class Package(Struct, frozen=True, omit_defaults=True):
    name: str
    origin: Origin
    version: Version | None = None
    variant: str = ""  # the local version label, such as "cu121" or "cpu"


class Copy(Struct, frozen=True):
    """A site folder from which files of an importable package were loaded."""

    module: str
    folder: str
    origin: Origin


class Build(Struct, frozen=True, omit_defaults=True):
    """What a framework was compiled for."""

    framework: str  # empty when the message does not say whose it is
    version: Fact[Version] | None = None
    cuda: Fact[Version] | None = None
    cudnn: Fact[Version] | None = None
    architectures: Fact[tuple[str, ...]] | None = None  # "sm_86" is machine code, "compute_86" PTX as well
    cpu_only: Fact[bool] | None = None


class Library(Struct, frozen=True, omit_defaults=True):
    file: str
    state: Literal["loaded", "failed", "on-disk"]
    origin: Origin
    folder: str | None = None
    lacks: str | None = None  # the dependency that made the load fail
    wanted_by: str | None = None
    fatal: bool = False


class Setting(Struct, frozen=True):
    name: str
    value: str
    origin: Origin


class Symptom(Struct, frozen=True, omit_defaults=True):
    """A recognised message. `kind` is a key of `knowledge.symptoms.KINDS`."""

    kind: str
    origin: Origin
    details: dict[str, str] = {}
    raised_by: str | None = None


class Stack(Struct, frozen=True, omit_defaults=True):
    platform: Platform = Platform()
    gpus: tuple[Gpu, ...] = ()
    driver: Driver = Driver()
    toolkits: tuple[Fact[Version], ...] = ()  # CUDA versions installed outside the frameworks
    cudnns: tuple[Fact[Version], ...] = ()
    loaded_cudnn: Fact[Version] | None = None
    packages: tuple[Package, ...] = ()
    copies: tuple[Copy, ...] = ()
    builds: tuple[Build, ...] = ()  # as reported; `frameworks.builds` completes them from the release tables
    running: tuple[Fact[str], ...] = ()  # frameworks seen at work, the one that failed first
    libraries: tuple[Library, ...] = ()
    settings: tuple[Setting, ...] = ()
    symptoms: tuple[Symptom, ...] = ()

    @property
    def os(self) -> OperatingSystem | None:
        return self.platform.os.value if self.platform.os else None

    def trait(self, *traits: Trait) -> Fact[Trait] | None:
        return next((fact for fact in self.platform.traits if fact.value in traits), None)

    def package(self, *names: str) -> Package | None:
        found = [package for package in self.packages if package.name in names]
        return most_trusted(package for package in found if package.version) or most_trusted(found)

    def version_of(self, *names: str) -> Version | None:
        package = self.package(*names)
        return package.version if package else None

    def setting(self, name: str) -> Setting | None:
        return most_trusted(setting for setting in self.settings if setting.name == name)

    def seen(self, *kinds: str) -> Symptom | None:
        return next((symptom for symptom in self.symptoms if symptom.kind in kinds), None)

    def all_seen(self, *kinds: str) -> list[Symptom]:
        return [symptom for symptom in self.symptoms if symptom.kind in kinds]

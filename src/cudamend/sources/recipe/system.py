"""The system that a recipe builds, as far as it has been read."""

import posixpath
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

from packaging.requirements import Requirement

from cudamend.catalog.source_builds import BuildNeeds
from cudamend.model.addresses import hidden
from cudamend.model.stack import Fact, Origin
from cudamend.model.version import Version
from cudamend.sources.recipe.files import Document, Files
from cudamend.sources.recipe.resolver import Resolver
from cudamend.sources.recipe.words import UNKNOWN

TOOLKIT = ("cudart", "cublas", "cufft", "curand", "cusolver", "cusparse", "nvrtc")
_LONGEST_PATH = 4096  # Linux's
_COST_OF_OPENING = 1000  # so that an empty file cannot be opened without end

Style = Literal["shell", "line", "string", "item", "fixed"]
"""How a requirement is written: a word of a command, a line, a quoted item of a list, a YAML item; or not editable."""

Reach = Literal["packages", "libraries", "everything", "nothing", "image"]
"""What an unread step may have changed. "image" is for a tag that moves."""

Content = list[Path] | Document | str | None
"""What is at a path: one of these files or folders of this machine, a here-document, a clone of the repository of
this name, or something that cannot be read."""


FlawKind = Literal["unknown-image", "unread", "unresolved", "uninstallable", "no-gpu", "perhaps-no-gpu"]


class RecipeFlaw(NamedTuple):
    """Something that the reader met in the recipe's own lines. `lint` makes a diagnosis of it."""

    kind: FlawKind
    evidence: tuple[Origin, ...]
    summary: str
    package: str | None = None


class WrittenRequirement(NamedTuple):
    requirement: Requirement
    origin: Origin
    written: str
    style: Style
    label: str = ""  # the build that it asks for, such as "cu118"
    indirect: bool = False  # `written` is a project that needs it, so a pin can only be put beside that

    @property
    def name(self) -> str:
        return self.requirement.name


class Installed(NamedTuple):
    name: str
    version: str | None
    origin: Origin
    supplier: Literal["pip", "conda", "image", "vendor"] = "pip"  # a vendor's build fits the libraries beside it
    label: str = ""
    cause: WrittenRequirement | None = None  # the requirement that brought it
    through: tuple[str, ...] = ()  # the packages from that requirement down to this one, without it
    step: int = 0
    replaced: "Installed | None" = None  # the base image's copy
    for_user: bool = False
    resolved: bool = True  # if not, what it depends on is not known
    built_for: Version | None = None  # the CUDA that an examined machine's copy states


class SystemLibraries(NamedTuple):
    """NVIDIA's libraries outside Python's packages. `version` is the toolkit's, or cuDNN's own."""

    components: tuple[str, ...]
    version: Version
    origin: Origin


class CompileStep(NamedTuple):
    """An add-on that the recipe compiles, and the state of the system at that moment."""

    name: str
    origin: Origin  # where it is asked for
    step: Origin  # the installer's command
    image: Origin
    needs: BuildNeeds
    isolated: bool | None  # None if that depends on pip's release
    framework: Installed | None
    lacks_framework: bool
    cuda: Fact[Version] | None  # the framework's
    nvcc: Fact[Version] | None
    lacks: tuple[str, ...]
    architectures: str  # TORCH_CUDA_ARCH_LIST
    sees_gpu: bool | None
    flags: frozenset[str]
    doubt: str  # why its failure may not happen, or may not matter


@dataclass
class Site:
    """One Python environment."""

    prefix: str
    python: Fact[Version] | None
    kind: Literal["debian", "python", "conda", "venv"]
    packages: dict[str, Installed] = field(default_factory=dict)
    supplies: list[SystemLibraries] = field(default_factory=list)
    synced: list[tuple[str, str]] = field(default_factory=list)  # the requirements of the last install
    tools: set[str] = field(default_factory=set)  # what decides how pip builds: "wheel", "new pip", "pip settings"

    @property
    def folder(self) -> str:
        name = "dist-packages" if self.kind == "debian" else "site-packages"
        return f"{self.prefix}/lib/python{self.python.value.series if self.python else 3}/{name}"

    def copy(self) -> "Site":
        return replace(self, packages=dict(self.packages), supplies=list(self.supplies), tools=set(self.tools))


@dataclass
class BuiltSystem:
    files: Files
    resolver: Resolver
    origin: Origin
    kind: Literal["image", "notebook", "environment"]
    default: Site
    complete: bool = False  # every NVIDIA library that it has is in `supplies` or in a site
    opaque: bool = False  # the base may hold any package
    glibc: Version | None = None
    needs_cuda: Fact[Version] | None = None
    asks_for_gpu: bool = False
    is_project: bool = False  # a whole folder, which is meant for the target's GPU if there is one
    colab: bool = False
    hosted: bool = False  # it runs on Colab's or Kaggle's own machine
    imported: set[str] = field(default_factory=set)
    sites: dict[str, Site] = field(default_factory=dict)  # beside the default, by prefix
    supplies: list[SystemLibraries] = field(default_factory=list)
    variables: dict[str, Fact[str]] = field(default_factory=dict)
    searched: list[str] = field(default_factory=list)  # folders given to the loader in other ways than a variable
    contents: list[tuple[str, Content]] = field(default_factory=list)
    indexes: list[Fact[str]] = field(default_factory=list)  # from pip's settings
    read: set[str] = field(default_factory=set)  # the files that it installs from
    last_line: Origin | None = None  # of a Dockerfile's last RUN
    workdir: str = "/"
    root: bool = True
    steps: int = 0  # that install
    warnings: list[RecipeFlaw] = field(default_factory=list)
    unread: set[Reach] = field(default_factory=set)
    gaps: list[str] = field(default_factory=list)
    nvcc: Fact[Version] | None = None
    lacks: set[str] = field(default_factory=set)  # the build tools that are surely not there
    builds: list[CompileStep] = field(default_factory=list)

    def copy(self) -> "BuiltSystem":
        other = replace(self, default=self.default.copy())
        for name, value in vars(self).items():
            if isinstance(value, list | dict | set):
                setattr(other, name, value.copy())
        other.sites = {prefix: site.copy() for prefix, site in self.sites.items()}
        return other

    def values(self) -> dict[str, str]:
        return {name: fact.value for name, fact in self.variables.items()}

    def doubt(self, origin: Origin, summary: str, reach: Reach, kind: FlawKind = "unread") -> None:
        summary = hidden(summary).replace(UNKNOWN, "...")
        self.warnings.append(RecipeFlaw(kind, (origin,), summary))
        self.unread.add(reach)

    def locate(self, path: str) -> Content:
        """Return what was last put at this path. For a file in a clone, that is "owner/repository/path"."""
        for place, content in reversed(self.contents):
            if path != place and not path.startswith(place.rstrip("/") + "/"):
                continue
            rest = path[len(place) :].lstrip("/")
            if not isinstance(content, list):
                return f"{content}/{rest}".rstrip("/") if isinstance(content, str) else None if rest else content
            if found := list(filter(exists, (base / rest for base in content))):
                return found
        return None

    def is_folder(self, path: str) -> bool:
        there = self.locate(path)
        return isinstance(there, list) and there[0].is_dir()

    def open(self, path: str, folder: str) -> Document | None:
        path = absolute(path, folder)
        found = self.locate(path)
        if isinstance(found, list):
            found = self.files.read(found[0]) if found[0].is_file() else None
            self.read |= {found.source} if found else set()
        if not isinstance(found, Document):
            return None
        self.files.budget.spend("characters read", found.origin(1), len(found.text) + _COST_OF_OPENING)
        return replace(found, path=path)


def absolute(path: str, folder: str) -> str:
    whole = posixpath.normpath(posixpath.join(folder, path)).lstrip("/")
    return "/" + (whole if len(whole) < _LONGEST_PATH else UNKNOWN)


def exists(path: Path) -> bool:
    try:
        return path.exists()
    except (OSError, ValueError):
        return False

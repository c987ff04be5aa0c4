"""From a file to the systems that it would build. Its name chooses the reader; failing that, its content."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from cudamend.frameworks import providing
from cudamend.model.report import InputError
from cudamend.model.stack import Origin
from cudamend.sources.recipe import bases, conda, projects, pythons, setup_py
from cudamend.sources.recipe.bases import RecipeContext
from cudamend.sources.recipe.files import Document
from cudamend.sources.recipe.pip_run import install
from cudamend.sources.recipe.requirements import PipRequest, RequirementsReader
from cudamend.sources.recipe.session import Session
from cudamend.sources.recipe.stages import ImageBuild, contexts_of
from cudamend.sources.recipe.system import BuiltSystem, absolute


def _dockerfile(setting: RecipeContext, path: Path) -> Iterable[BuiltSystem]:
    return [ImageBuild(setting, setting.files.read(path), contexts_of(path)).result()]


def _compose(setting: RecipeContext, path: Path) -> Iterable[BuiltSystem]:
    from cudamend.sources.recipe import compose

    return compose.read(setting, path)


def _notebook(setting: RecipeContext, path: Path) -> Iterable[BuiltSystem]:
    from cudamend.sources.recipe import notebook

    return [notebook.read(setting, path)]


def _in_place(setting: RecipeContext, path: Path) -> tuple[BuiltSystem, Document]:
    document = setting.files.read(path)
    system = bases.from_folder(setting, path, pythons.stated(setting, path, document))
    return system, replace(document, path=absolute(path.name, system.workdir))


def _environment(setting: RecipeContext, path: Path) -> Iterable[BuiltSystem]:
    system, document = _in_place(setting._replace(machine=None), path)
    system.default.kind = "conda"
    is_yaml = re.search(r"^dependencies:", document.text, re.MULTILINE) or "y" in path.suffix.lower()
    read = conda.read_environment if is_yaml else conda.read_list
    read(Session.start(system), document, system.default)
    # An environment that names its toolkit means to be served by it alone.
    system.complete = any(len(supply.components) > 1 for supply in system.default.supplies)
    system.complete &= any(supply.components == ("cudnn",) for supply in system.default.supplies)
    return [system]


def _packages(setting: RecipeContext, path: Path) -> Iterable[BuiltSystem]:
    system, document = _in_place(setting, path)
    reader, allowed = RequirementsReader(system, PipRequest(document.origin(1)), system.workdir), ""
    if path.suffix.lower() == ".toml":
        allowed = projects.python_range(document)
        reader.request.flags.add("--locked")
        if not projects.read_pyproject(reader, document, ()) and (script := system.open("setup.py", system.workdir)):
            setup_py.read(reader, script, ())
    elif path.suffix.lower() == ".py":
        allowed = setup_py.python_range(document)
        setup_py.read(reader, document, ())
    elif path.suffix.lower() == ".cfg":
        projects.read_cfg(reader, document, ())
    else:
        reader.file(document)
        # A requirements file cannot hold this option of uv's, but its heading can say how it is installed.
        backend = re.search(r"^#.*--torch-backend[ =](\w+)", "\n".join(document.lines[:5]), re.MULTILINE)
        reader.request.backend = backend[1] if backend else ""
        if os.path.isfile(beside := path.with_name("pyproject.toml")):
            allowed = projects.python_range(setting.files.read(beside))
    if not document.text.strip():
        system.gaps.append(f"{document.source}, which is empty")
    site = system.default
    if site.python is None:
        site.python = pythons.assumed(setting.resolver.as_of, document.source, allowed, reader.request.wanted)
    install(reader, site)
    return [system]


def _lock(setting: RecipeContext, path: Path) -> Iterable[BuiltSystem]:
    """Read uv's or Poetry's lock as its project installs it; without the project, as the list of pins that it is."""
    if os.path.isfile(project := path.with_name("pyproject.toml")):
        projects.load(setting.files.read(path), whole=True)
        return _packages(setting, project)
    system, document = _in_place(setting, path)
    reader = RequirementsReader(system, PipRequest(document.origin(1), flags={"uv", "--no-deps"}), system.workdir)
    allowed = projects.read_lone_lock(reader, document)
    site = system.default
    site.python = site.python or pythons.assumed(
        setting.resolver.as_of, document.source, allowed, reader.request.wanted
    )
    install(reader, site)
    return [system]


def _project(setting: RecipeContext, folder: Path) -> list[BuiltSystem]:
    """Return what following the project's own instructions would install."""
    from cudamend.sources.project import recipes

    declared = recipes.read(setting, folder)
    if declared.environment:
        return list(_environment(setting, declared.environment))
    system = bases.from_folder(setting, folder / "README", declared.python)
    system.origin = Origin(setting.files.name(folder), None, system.origin.text)
    request = PipRequest(system.origin, declared.requirements, indexes=declared.indexes, locked=declared.locked)
    request.overrides = declared.overrides
    site = system.default
    site.python = site.python or pythons.assumed(
        setting.resolver.as_of, str(folder), declared.python_range, request.wanted
    )
    if any(map(providing, declared.of_conda)) and any(conda.is_toolkit(one.name) for one in declared.conda):
        # That build is for the toolkit named beside it, and is not the one that the index has.
        lines = {one.origin for one in declared.conda}
        request.wanted = [one for one in request.wanted if not (one.name in declared.of_conda and one.origin in lines)]
        for one in declared.conda:
            conda.add(Session.start(system), site, one.text, one.origin)
    install(RequirementsReader(system, request, system.workdir), site)
    return [system]


class Kind(NamedTuple):
    names: str  # patterns; an empty one never matches
    content: str
    read: Callable[[RecipeContext, Path], Iterable[BuiltSystem]]


KINDS = (
    Kind(r"\.ipynb$", r'\A\s*\{.{0,4000}"(cells|nbformat)"', _notebook),
    Kind(r"compose.*\.ya?ml$", r"^services:", _compose),
    Kind(r"^(docker|container)file|\.(docker|container)file$", r"^FROM +\S+( +[Aa][Ss] +\S+)? *$", _dockerfile),
    Kind(r"^(environment|env\b|conda).*\.ya?ml$", r"^dependencies:|^# \$ conda create|^@EXPLICIT", _environment),
    Kind(r"^pyproject.*\.toml$|^setup\.(py|cfg)$", "", _packages),
    Kind(r"^(uv|poetry)\.lock$|^pylock.*\.toml$", "", _lock),
    Kind(r"\.(txt|in|pip)$|requirements", "", _packages),
)


def kind_of(setting: RecipeContext, path: Path) -> Kind | None:
    """Identify a recipe by its file name, or else its content. For a name such as *.txt, the content comes first."""
    name = path.name.lower()
    if named := next((kind for kind in KINDS[:-1] if re.search(kind.names, name)), None):
        return named
    text = setting.files.read(path).text
    if not text.strip() and not re.search(KINDS[-1].names, name):
        raise InputError(f"{setting.files.name(path)} is empty")
    told = (
        kind for kind in KINDS if kind.content and re.search(kind.content, text[:100_000], re.MULTILINE | re.DOTALL)
    )
    return next(told, KINDS[-1] if name == "-" or re.search(KINDS[-1].names, name) else None)


def rank(setting: RecipeContext, path: Path) -> int:
    """Return a sort key that puts recipes which install from other files, such as Dockerfiles, first."""
    kind = None if os.path.isdir(path) else kind_of(setting, path)
    return (*KINDS, None).index(kind)


def read(setting: RecipeContext, path: Path) -> list[BuiltSystem] | None:
    """Return the systems that a recipe builds, or None if it is no recipe. Raises InputError if it is malformed."""
    setting.files.name(path)
    if os.path.isdir(path):
        return [replace(system, is_project=True) for system in _project(setting, path)]
    kind = kind_of(setting, path)
    return list(kind.read(setting, path)) if kind else None

"""The libraries that each framework would load, worked out from what the recipe installs instead of from files."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from cudamend.catalog import libraries
from cudamend.catalog.releases import NEWEST
from cudamend.frameworks import FRAMEWORKS, Framework
from cudamend.model.stack import Build, Library, Origin
from cudamend.model.version import Version
from cudamend.sources.recipe.system import TOOLKIT, BuiltSystem, Installed, Site
from cudamend.sources.recipe.words import UNKNOWN

# Folders that hold nothing of NVIDIA's but what the image, apt, conda or pip put there.
_USUAL = re.compile(
    r"|/usr/local/(cuda[\d.-]*|nvidia)/.*|(/usr|/usr/local)?/lib(64)?(/x86_64-linux-gnu)?/?"
    r"|.*-packages/nvidia/.*|.*conda.*",
    re.DOTALL,
)
_WHEEL_CUDA = {11: Version("11.8"), 12: Version("12.9"), 13: Version("13.0")}


class Held(NamedTuple):
    file: str
    version: Version | None  # of cuDNN
    origin: Origin
    wheel: str | None = None  # the folder, if a wheel holds it


def held(system: BuiltSystem, site: Site) -> list[Held]:
    """List NVIDIA's library files in the system: the wheels' first, then those that any program finds."""
    found = [file for package in site.packages.values() for file in _in_wheel(package, site)]
    for supply in (*site.supplies, *system.supplies):
        found += [_file_of(part, supply.version, supply.origin) for part in supply.components]
    return found


def _name(component: str, version: Version) -> str:
    return f"libcudnn.so.{version.major}" if component == "cudnn" else libraries.file_name(component, version)


def _file_of(component: str, version: Version, origin: Origin, wheel: str | None = None) -> Held:
    return Held(_name(component, version), version if component == "cudnn" else None, origin, wheel)


def _in_wheel(package: Installed, site: Site) -> Iterator[Held]:
    for major, cuda in _WHEEL_CUDA.items() if package.name.startswith("nvidia-") else ():
        for component in (*TOOLKIT, "cudnn"):
            if libraries.wheel_for(component, major) != package.name or (component == "cudnn" and not package.version):
                continue
            version = Version(package.version or "") if component == "cudnn" else cuda
            stem = re.sub(r"^nvidia-|-cu\d+$", "", package.name).replace("-", "_")
            folder = f"{site.folder}/nvidia/{stem if '-cu1' in package.name else 'cu13'}/lib"
            yield _file_of(component, version, package.origin, folder)


def _on_path(system: BuiltSystem, folder: str) -> bool:
    """Whether a wheel's folder is on the search path. Only its end is compared, since the prefix may differ."""
    entries = [*system.values().get("LD_LIBRARY_PATH", "").split(":"), *system.searched]
    return any(
        entry.startswith(UNKNOWN) or entry.rstrip("/").endswith(folder.partition("-packages")[2]) for entry in entries
    )


def needed(framework: Framework, build: Build, version: Version) -> Iterator[tuple[str, bool]]:
    """Yield each library file that the build loads, and whether only some programs need it."""
    essential = framework.packaging.essential
    for component in framework.required_libraries(version, build.cuda.value) if build.cuda else ():
        if component in TOOLKIT and build.cuda and component not in framework.packaging.linked_in:
            yield libraries.file_name(component, build.cuda.value), bool(essential) and component not in essential
    if build.cudnn:
        yield f"libcudnn.so.{build.cudnn.value.major}", False


def predicted(
    system: BuiltSystem, site: Site, framework: Framework, build: Build, package: Installed, lender: Build | None
) -> Iterator[Library]:
    """Yield the framework's predicted loads. One fails only if every place that could hold the file is known."""
    version, files = Version(package.version or "0"), held(system, site)
    # The program is taken to import the lender first.
    borrows = framework.borrows_libraries or framework.follows_toolkit
    if lender and lender.cuda and borrows:
        files += [Held(_name(part, lender.cuda.value), None, lender.cuda.origin) for part in TOOLKIT]
        files += [Held(_name("cudnn", lender.cudnn.value), None, lender.cudnn.origin)] if lender.cudnn else []
    lent_is_known = lender is None or lender.cpu_only or (lender.cudnn and borrows) or _wheels_are_known(site, lender)
    certain = lent_is_known and _all_is_known(system, site)
    searched = framework.finds_wheels(version) or framework.own_preloading(NEWEST)  # the program may preload them
    for file, optional in needed(framework, build, version):
        copies = [copy for copy in files if copy.file == file]
        reached = (copy for copy in copies if not copy.wheel or searched or _on_path(system, copy.wheel))
        if copy := next(reached, None) or (None if certain else next(iter(copies), None)):
            known = copy.version if certain or copy.wheel else None
            yield Library(file, "loaded", copy.origin, wanted_by=framework.name, predicted=True, version=known)
        elif certain and not _may_be_elsewhere(system):
            yield Library(
                file, "failed", package.origin, wanted_by=framework.name, predicted=True, optional=optional,
                problem="absent",
            )  # fmt: skip
        elif system.complete:
            system.gaps.append(f"Whether {framework.title} finds all its libraries")


def _all_is_known(system: BuiltSystem, site: Site) -> bool:
    with_extras = (other for other in site.packages.values() if other.cause and other.cause.requirement.extras)
    return system.complete and not system.unread & {"libraries", "everything"} and all(p.resolved for p in with_extras)


def _may_be_elsewhere(system: BuiltSystem) -> bool:
    """Whether LD_LIBRARY_PATH has a folder whose content is not known. If so, a warning is recorded."""
    path = system.variables.get("LD_LIBRARY_PATH")
    other = next((entry for entry in (path.value if path else "").split(":") if not _USUAL.fullmatch(entry)), None)
    if path and other:
        summary = f"A library that the recipe does not install may be in {other}, whose content is not known"
        system.doubt(path.origin, summary, "nothing")
    return other is not None


def _wheels_are_known(site: Site, lender: Build) -> bool:
    """Whether all of NVIDIA's wheels that the lender brings are listed. Its own index is not asked for them."""
    package, since = site.packages[lender.framework], FRAMEWORKS[lender.framework].packaging.wheels_since
    resolved = package.resolved and not package.label
    return package.version is not None and (resolved or Version(package.version).below(since))


def on_disk(system: BuiltSystem, site: Site) -> Iterator[Library]:
    for copy in held(system, site):
        yield Library(copy.file, "on-disk", copy.origin, copy.wheel or "/usr/lib", predicted=True, version=copy.version)

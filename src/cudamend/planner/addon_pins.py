"""Choosing the add-ons and dependencies that go with a release of a framework."""

import re
from collections.abc import Callable, Collection

from cudamend import frameworks
from cudamend.catalog import addons, dependencies, pairings
from cudamend.catalog.releases import Release
from cudamend.findings.cure import Case
from cudamend.findings.messages.programs import programs_in
from cudamend.frameworks import Framework
from cudamend.frameworks.base import cuda_of_label, label_of_cuda
from cudamend.model.actions import CondaInstall, Install, Uninstall
from cudamend.model.changes import Change, SetPackage
from cudamend.model.goals import Dependency, MatchingAddOn
from cudamend.model.stack import Stack
from cudamend.model.version import Version
from cudamend.planner.planned import Planned

_MOST_PATCHES = 6


def made_for(framework: Framework, release: Release | None, name: str) -> Version | None:
    """Return the minor of this add-on that was made for this release."""
    known = addons.ADD_ONS.get(name)
    if release is None or known is None or known.framework != framework.name:
        return None
    series = str(release.version.series)
    minor = addons.ONLY_PATCH.get((name, series)) or release.add_ons.get(name) or known.releases.get(series)
    return Version(minor) if minor else None


def pins(framework: Framework, release: Release, present: Collection[str]) -> dict[str, str]:
    """Return a requirement for each of these packages that has to move with the framework."""
    minors = ((name, made_for(framework, release, name)) for name in addons.ADD_ONS if name in present)
    return {name: f"{name}=={minor}.*" for name, minor in minors if minor}


def limits(release: Release) -> dict[str, str]:
    """Return a requirement for each dependency whose newer releases break this one."""
    return {name: f"{name}<{limit}" for name, limit in release.limits.items()}


def versions_after(framework: Framework, release: Release, pinned: Collection[str]) -> list[Change]:
    """Return the versions that `pins` and `limits` leave."""
    moved = [SetPackage(name, minor) for name in pinned if (minor := made_for(framework, release, name))]
    held = [SetPackage(name, Version(dependencies.last_before(name, limit))) for name, limit in release.limits.items()]
    return [*moved, *held]


def in_use(stack: Stack, framework: Framework) -> set[str]:
    """Return the packages that the Stack shows, and the add-ons that it suggests. Only a listing shows one absent."""
    shown = {package.name for package in stack.packages}
    shown |= {addons.distribution_of(copy.module) for copy in stack.copies}
    shown |= {program.lower() for program in programs_in(stack)}
    listed = stack.inspection or sum(package.origin.basis == "observed" for package in stack.packages) > 1
    known = addons.of_framework(framework.name)
    return shown | {one.name for one in known if (one.usual and not listed) or shown.intersection(one.implied_by)}


def matching_add_on(case: Case, goal: MatchingAddOn) -> Planned | None:
    stack, framework, name = case.stack, case.framework, goal.name
    parts = framework.matching_parts(stack) if framework else None
    if framework and parts and (framework.is_provided_by(name) or not stack.inspection):
        summary = f"Install {', '.join(framework.distributions)} and the CUDA plugin together, so that they match"
        summary = summary if parts[0][1:] else f"Install the {parts[0][0]} that matches its compiled part"
        return Planned(summary, (Uninstall(parts[0]), Install((parts[1],))))
    host = frameworks.host_of(name)
    wanted = made_for(host, host.release(stack), name)
    if name in addons.ADD_ONS and addons.ADD_ONS[name].same_index and not _is_usual_build(stack, host, name, wanted):
        return _from_one_index(stack, host, name, wanted)
    summary = f"Install the {name} that was made for this {host.title}"
    if wanted is None:
        version, package = host.version(stack), host.package(stack)
        paired = pairings.requirement_for(name, version.value) if version and name not in pairings.SERVERS else None
        label = package.variant if package else ""
        return Planned(summary, (paired_install(name, paired, label),)) if paired else None
    return Planned(summary).then(dependency(case, Dependency(f"{name}=={wanted}.*", wanted)))


def paired_install(name: str, requirement: str, label: str) -> Install:
    """Return the install of an add-on's paired release, which must not bring another build of the framework."""
    if not addons.is_for_one_build(name):
        return Install((requirement,))
    backend = label if cuda_of_label(label) else None
    return Install((requirement,), alone=True, backend=backend, replacing=(name,) if backend else ())


def _is_usual_build(stack: Stack, host: Framework, name: str, wanted: Version | None) -> bool:
    """Whether the examined framework is the usual index's, which then has the add-on's right release too."""
    package, present = host.package(stack), stack.version_of(name)
    usual = stack.inspection and stack.os == "linux" and package and not (package.variant or package.from_conda)
    return bool(usual and wanted and present and not present.matches(wanted))


def _from_one_index(stack: Stack, host: Framework, name: str, wanted: Version | None) -> Planned:
    package, built = host.package(stack), host.build(stack).cuda
    backend = label_of_cuda(built.value.series) if built and len(built.value.parts) > 1 else "auto"
    both = (host.name, name)
    requirements = (f"{host.name}=={package.version}", f"{name}=={wanted}.*") if package and wanted else both
    changes = (SetPackage(name, wanted, package.variant),) if package and wanted else ()
    install = Install(requirements, backend=backend, replacing=both)
    summary = f"Install {host.name} and {name} together, from one index"
    moves = "" if package and wanted else f". That moves {host.title} to its newest there"
    return Planned(summary + moves, (install,), changes)


def dependency(case: Case, goal: Dependency) -> Planned:
    """Plan it with conda if conda installed the present copy, which pip must not overwrite."""
    name = re.split(r"[^\w.-]", goal.requirement)[0]
    present, wanted = case.stack.package(name), (goal.requirement,)
    install = CondaInstall(wanted) if present and present.from_conda else Install(wanted, alone=goal.alone)
    return Planned(actions=(install,), changes=(SetPackage(name, goal.version),) if goal.version else ())


def accepts(framework: Framework, release: Release | None, name: str, allows: Callable[[str], bool]) -> bool | None:
    """Whether the add-on that was made for this release has a version that is allowed. None if that is not known."""
    minor = made_for(framework, release, name)
    return any(allows(f"{minor}.{patch}") for patch in range(_MOST_PATCHES)) if minor else None

"""Turns a missing name into a requirement: the nearest release that has it, or of the asker that does without it."""

import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from http.client import HTTPException
from zipfile import BadZipFile

from packaging.version import InvalidVersion, Version

from cudamend import frameworks
from cudamend.catalog import addons, releases
from cudamend.catalog.breaks import WITHOUT_PKG_RESOURCES
from cudamend.frameworks import Framework
from cudamend.index.contents import open_release
from cudamend.index.nearest import Releases, highest, nearest
from cudamend.index.resolve import IndexUnreachable, Unresolvable
from cudamend.model.failure import Lookup
from cudamend.planner import addon_pins
from cudamend.planner.repair import describe
from cudamend.planner.repair.context import Context
from cudamend.planner.repair.goals import Demands, Wanted
from cudamend.planner.repair.packages import plan_packages
from cudamend.planner.repair.versions import name_of
from cudamend.sources.machine.requirements import declarations
from cudamend.sources.names import askers, members
from cudamend.sources.names.files import Files, WheelFiles
from cudamend.sources.names.modules import Modules

_Test = Callable[[WheelFiles], bool]


class NameSearch:
    def __init__(self, context: Context, search_path: Sequence[str]) -> None:
        self._context, self._search_path = context, search_path
        self._requirement = cache(self._find)  # a second plan asks again
        self._needs_old_setuptools = cache(self._needs_absent_pkg_resources)
        self.obstacles: list[str] = []

    def settle(self, demands: Demands) -> None:
        """Add a requirement for each missing name. Where there is none, `obstacles` says why."""
        for lookup, diagnosis in demands.names.items():
            if (requirement := self._requirement(lookup)) is None:
                demands.answered.remove(diagnosis)
                continue
            framework = frameworks.providing(name_of(requirement))
            demands.requirements[requirement] = Wanted(
                framework.name if framework else None, diagnosis.sentence, diagnosis
            )
            if framework:
                demands.rebuild.setdefault(framework.name, diagnosis.sentence)
                demands.cannot_run.add(framework.name)
            elif self._needs_old_setuptools(requirement):
                reason = f"That release of {name_of(requirement)} imports pkg_resources, which later setuptools lack"
                demands.requirements[f"setuptools<{WITHOUT_PKG_RESOURCES}"] = Wanted(None, reason)

    def _needs_absent_pkg_resources(self, requirement: str) -> bool:
        """Whether this release imports pkg_resources, and the environment does not have that."""
        has_it = Modules(Files(self._search_path)).exists("pkg_resources")
        return not has_it and bool(self._try(requirement, _imports_pkg_resources))

    def _find(self, lookup: Lookup) -> str | None:
        sought, reasons = lookup.sought, []
        moves: list[tuple[str, str, _Test]] = [(lookup.provider, f"has {sought.path}", partial(_has, lookup))]
        if lookup.asker and lookup.asker != lookup.provider:
            moves.append((lookup.asker, f"does without {sought.path}", partial(_does_without, lookup)))
        moves.sort(key=lambda move: bool(_framework_moved_with(move[0])))  # moving a framework is the last resort
        for name, quality, test in moves:
            try:
                return self._move(name, quality, test)
            except Unresolvable as error:
                reasons.append(describe.one_line(error))
        self.obstacles.append(". ".join(reasons))
        return None

    def _move(self, name: str, quality: str, test: _Test) -> str:
        """Return the requirement for the nearest release that passes. Raises Unresolvable, with the reason."""
        context = self._context
        installed = self._movable(name)
        context.tell(f"Looking on your package index for the nearest {name} that {quality}")
        python = str(context.target.python)
        declared = ((by, needs) for by in context.inventory for needs in declarations(by, python) if by.name != name)
        limits = [(by, needs) for by, needs in declared if needs.name == name and needs.specifier]
        framework = _framework_moved_with(name)
        limits = [] if framework else limits  # a framework and its add-ons move together
        tried: dict[Version, bool | None] = {}

        def passes(version: Version) -> bool:
            if version not in tried:
                tried[version] = self._try(f"{name}=={version}", test)
            return bool(tried[version])

        def search(*constraints: str) -> Version | None:
            return nearest(Releases(partial(highest, context.resolve, name, constraints), passes), installed)

        found = search(*(f"{name}{needs.specifier}" for _, needs in limits))
        if found is None and limits and (found := search()):
            against = (
                f"{by.name} {by.full_version} requires {needs}" for by, needs in limits if found not in needs.specifier
            )
            if objection := " and ".join(against):
                raise Unresolvable(f"{name} {found} {quality}, but {objection}")
        if found is None:
            raise Unresolvable(_none_found(name, quality, tried, str(context.target.python.series)))
        low, high = sorted((found, installed))
        between = sorted((one for one in tried if low < one < high), reverse=found > installed)
        if between and tried[between[0]] is None:  # then the search has gone past the release that it was after
            raise Unresolvable(f"{name} {found} {quality}, but {between[0]}, which is nearer, could not be read")
        if framework:
            return _framework_requirement(framework, name, found, installed)
        requirement = f"{name}=={found}"
        try:
            plan = plan_packages(context, (), Demands(requirements={requirement: Wanted(None, "")}))
        except Unresolvable as error:
            raise Unresolvable(
                f"{name} {found} {quality}, but cannot be installed: {describe.one_line(error)}"
            ) from None
        if plan.contradicts:
            raise Unresolvable(f"{name} {found} {quality}, but with what it needs, {plan.contradicts[0]} in vain")
        return requirement

    def _movable(self, name: str) -> Version:
        """Return the installed version, or raise Unresolvable if the package has to stay."""
        inventory = self._context.inventory
        copy = inventory.copies[name][0]
        what = f"{name} {copy.full_version}"
        framework = _framework_moved_with(name)
        if framework and not framework.build(self._context.stack).cuda:
            raise Unresolvable(
                f"{what} stays, since {framework.title} is no CUDA build here; change the release by hand"
            )
        if addons.compiled(name) and not framework:
            raise Unresolvable(
                f"{what} stays, since it goes with a CUDA build; `cudamend setup` makes an environment with another"
            )
        if not inventory.from_index(copy):
            raise Unresolvable(f"{what} stays, since it was not installed from an index")
        try:
            return Version(Version(copy.full_version).public)
        except InvalidVersion:
            raise Unresolvable(f"{what} stays, since its version cannot be compared with others") from None

    def _try(self, requirement: str, test: _Test) -> bool | None:
        """Return None for a release that cannot be read."""
        context = self._context
        (pin,) = context.resolve([requirement], files=True, dependencies=False).pins.values()
        python = context.stack.inspection.python if context.stack.inspection else None
        archive = open_release(pin, python or "", context.environ, context.prefix)
        if archive is None:
            return None
        try:
            with archive:
                return test(WheelFiles(archive, self._search_path))
        except (BadZipFile, RecursionError):
            return None
        except (OSError, HTTPException) as error:
            raise IndexUnreachable(f"Failed to fetch {requirement}: {error}") from None


def _paired_releases(name: str) -> list[tuple[str, str]]:
    """Return each minor of this add-on's framework, with the minor of the add-on that was made for it."""
    host = frameworks.host_of(name)
    rows = ((row, addon_pins.made_for(host, row, name)) for row in releases.table(host.name).releases)
    return [(str(row.version.series), str(minor.series)) for row, minor in rows if minor]


def _framework_moved_with(name: str) -> Framework | None:
    """Return the framework that this distribution is, or with whose releases its own are paired."""
    is_paired = addons.compiled(name) and _paired_releases(name)
    return frameworks.providing(name) or (frameworks.host_of(name) if is_paired else None)


def _framework_requirement(framework: Framework, name: str, found: Version, installed: Version) -> str:
    """Return the requirement on the framework that brings in `found`, its own release or that of its add-on."""
    series = f"{found.major}.{found.minor}"
    if framework.is_provided_by(name):
        return f"{name}>={found}" if found > installed else f"{name}>={series},<={found}"
    if host := next((host for host, add_on in _paired_releases(name) if add_on == series), None):
        return f"{framework.name}=={host}.*"
    raise Unresolvable(f"{name} {found} would do, but it is not known which {framework.title} it was made for")


def _has(lookup: Lookup, files: WheelFiles) -> bool:
    in_wheel = lookup.module.partition(".")[0] in files.tops
    return in_wheel and members.presence(Modules(files), lookup.sought, lookup.module) in ("has", "perhaps")


def _imports_pkg_resources(files: WheelFiles) -> bool:
    sources = (files.read(path) or b"" for top in files.tops for path in files.sources(top))
    return any(re.search(rb"(?m)^(?:import |from |__import__\(.)pkg_resources", source) for source in sources)


def _does_without(lookup: Lookup, files: WheelFiles) -> bool:
    module = lookup.asker_module or ""
    return any(files.sources(module)) and not any(askers.users(files, module, lookup.sought))


def _none_found(name: str, quality: str, tried: dict[Version, bool | None], python: str) -> str:
    read = sorted(version for version, answer in tried.items() if answer is not None)
    unread = len(tried) - len(read)
    if not tried:
        return f"Your index has no other release of {name} for Python {python}"
    which = f"{len(read)} read, from {read[0]} to {read[-1]}" if read else "none read"
    which += f"; {unread} too large to read, or without a wheel" if unread else ""
    return f"No release of {name} for Python {python} was found that {quality} ({which})"

"""Chooses for a project: the build nearest to its author's that runs on this GPU, and the rest as of its day."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from ctypes.util import find_library
from dataclasses import replace
from datetime import date, timedelta
from functools import cache
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from cudamend import frameworks
from cudamend.catalog import addons, breaks, old_code
from cudamend.catalog.modules import NIGHTLY, OPENCV
from cudamend.commands.setup.order import Order
from cudamend.commands.setup.project import conda, period, stepping
from cudamend.commands.setup.project.nearest import Nearest
from cudamend.commands.setup.project.requirements import Requirements, comes_with_framework, is_gpu_layer
from cudamend.commands.setup.pythons import Python
from cudamend.commands.setup.solver import Chooser, Design, NothingFits
from cudamend.frameworks import Framework
from cudamend.index.resolve import IndexUnreachable, Pin, Unresolvable
from cudamend.model.version import Version
from cudamend.model.words import all_of
from cudamend.planner.compiled.records import SourceBuild
from cudamend.planner.repair import describe
from cudamend.planner.repair.builds import Choice, choice_of, nearest_sets
from cudamend.planner.repair.context import Context
from cudamend.planner.repair.versions import name_of
from cudamend.sources.project import code
from cudamend.sources.project.reader import Project
from cudamend.sources.project.trial import Trial
from cudamend.sources.project.wheels import WheelModules

_SETS_TRIED, _MOST_LOOSENED, _MOST_STEPS_BACK, _LATER_PYTHONS = 6, 15, 4, 4
_SAME_TIME, _OTHER_TIME = timedelta(days=60), timedelta(days=365)
_FIRST_WITH_LIBRARY = {"soundfile": ("0.12.1", "sndfile")}  # the first with it in a wheel for glibc 2.17
_TYPING = "typing-extensions"
_SETUPTOOLS = "69.5.1"  # the last whose pkg_resources has all that old packages import from it


class ProjectDesign(NamedTuple):
    order: Order
    design: Design
    wanted: Requirements
    reasons: tuple[str, ...]
    departures: tuple[str, ...]
    day: date
    context: Context
    programs: conda.Programs = conda.Programs()
    compilers: SourceBuild | None = None  # for what its code compiles as it is imported


def _follow_cuda(choices: Sequence[Choice], pins: Mapping[str, Pin], wanted: Requirements) -> None:
    """Move an add-on of the project's day that has no library for the chosen CUDA."""
    for name, firsts in addons.FIRST_FOR_CUDA.items():
        for cuda in (one.variant.cuda for one in choices if one.variant and one.framework is frameworks.host_of(name)):
            first = firsts.get(str(cuda.series))
            if first and name in pins and Version(pins[name].version).below(first):
                wanted.limits.setdefault(name, first)
                wanted.loosened[name] = f"it has no library for CUDA {cuda.series}"


def _unstated_needs(choices: Sequence[Choice]) -> Iterator[str]:
    """Yield what these builds import without asking for it, and what an older framework beside them may hold back."""
    for choice in choices:
        first, need = breaks.UNSTATED_NEEDS.get(choice.framework.name, ("", ""))
        if need and not choice.version.below(first):
            yield need


def _bring_libraries(pins: Mapping[str, Pin], wanted: Requirements) -> Iterator[str]:
    """Move a package that counts on a library of the system, which this one lacks, to a wheel that carries it."""
    for name, (first, library) in _FIRST_WITH_LIBRARY.items():
        is_bare = name in pins and (pins[name].url or "").endswith("-any.whl")
        if is_bare and Version(pins[name].version).below(first) and not find_library(library):
            wanted.limits.setdefault(name, first)
            wanted.loosened[name] = f"{pins[name].version} needs the system's lib{library}, which this machine lacks"
            yield f"{name} is {wanted.limits[name]}, because {wanted.loosened[name]}"


class ProjectChooser:
    def __init__(
        self, project: Project, order: Order, chooser: Chooser, tell: Callable[[str], None], environ: Mapping[str, str]
    ) -> None:
        overrides = tuple(text for text in project.declared.overrides if not is_gpu_layer(name_of(text)))
        self._project, self._order = project, order._replace(overrides=overrides)
        self._chooser, self._tell = chooser, tell
        self._wheels, self._wanted = WheelModules(environ), Requirements.of(project.declared)
        self._day = self._authors_day = project.day  # the first may move on with the framework
        self._reasons = list[str]()
        self._trial = cache(lambda pins: Trial(self._wheels, pins, self._project))
        self._served: dict[str, bool] = {}
        self._periods: dict[Version, tuple[Requirements, dict[str, Pin]]] = {}

    def choose(self) -> ProjectDesign:
        """Raises NothingFits with the reason."""
        self._tell("Working out what the project's author had")
        try:
            self._day, source = period.day_of(
                self._project, self._context(self._nearest.authors_python()), self._wanted
            )
            self._reasons.append(
                f"What it leaves open is taken as of {self._day}, a guess at when it last worked, from {source}"
            )
            self._authors_day = self._day
            self._move_with_framework()
            self._solve_conda()
            used = self._frameworks_used()
        except Unresolvable as error:
            raise NothingFits(f"Its requirements cannot be resolved: {describe.one_line(error)}") from None
        self._order = self._order._replace(frameworks={one.name: SpecifierSet() for one in used})
        try:
            found = self._first_that_fits(used)
        except IndexUnreachable:
            self._served.clear()
            self._chooser.do_without_torch_index()  # if it was the user's own index, that shows again
            found = self._first_that_fits(used)
        return self._with_older_framework(found, used)

    @property
    def _nearest(self) -> Nearest:
        return Nearest(self._project, self._wanted, self._day, self._order, self._chooser)

    def _context(self, python: Version) -> Context:
        return self._chooser.context(self._order, Python(python))

    def _move_with_framework(self) -> None:
        """Take the day of the nearest build for this GPU, if the framework's libraries cannot stay behind."""
        named = {*self._wanted.wanted, *(wanted.top for wanted, _ in self._project.code.imports)}
        for framework in (frameworks.FRAMEWORKS[name] for name in breaks.MOVES_ITS_LIBRARIES if name in named):
            order = self._order._replace(frameworks={framework.name: SpecifierSet()})
            for choice in self._nearest._replace(order=order).candidates(framework)[:1]:
                if choice.release and (day := choice.release.released) and day > self._day + _SAME_TIME:
                    if day > self._day + _OTHER_TIME:
                        self._leave_its_time(choice)
                    self._day = day
                    self._reasons.append(
                        f"That day moves to {day}, with {framework.title} {choice.version}: the libraries of an older "
                        f"{framework.title} do not run on the builds for this GPU"
                    )

    def _leave_its_time(self, choice: Choice) -> None:
        """Give up the lock for the project's own ranges, and give up the pins of the framework's libraries."""
        declared, time = self._project.declared, f"the time of {choice.framework.title} {choice.version}"
        if declared.locked:
            self._project = self._project._replace(declared=replace(declared, locked={}))
            self._wanted = Requirements.of(self._project.declared)
            self._wanted.left_out.append(f"not the releases of its lock: they are from long before {time}")
        libraries = breaks.MOVES_ITS_LIBRARIES[choice.framework.name]
        self._wanted.loosened |= dict.fromkeys(libraries, f"it has to be of {time}")

    def _solve_conda(self) -> None:
        if self._project.declared.of_conda:
            self._tell("Solving its conda packages")
            python = self._nearest.authors_python()
            day = max(self._day, period.wheels_since(python))
            said = conda.apply_solution(self._project.declared, self._wanted, self._context(python), day)
            self._reasons += filter(None, [said])

    def _frameworks_used(self) -> list[Framework]:
        """Add what the code imports and nothing brings, and return the frameworks that are to run on the GPU."""
        project, wanted = self._project, self._wanted
        for one in [one for one in project.declared.repositories if one.is_head_of_known_package]:
            project.declared.repositories.remove(one)
            wanted.wanted.setdefault(one.name, Requirement(one.name))
            self._reasons.append(f"{one.name} is the release of that day, since its repository has moved on")
        for nightly in [name for name in NIGHTLY if name in wanted.wanted and not wanted.is_pinned(name)]:
            del wanted.wanted[nightly]
            wanted.wanted.setdefault(NIGHTLY[nightly], Requirement(NIGHTLY[nightly]))
            self._reasons.append(f"{NIGHTLY[nightly]} stands for {nightly}, whose builds of that day are not kept")
        pins, elsewhere = self._authors_pins(), project.declared.repositories
        for name, origin in code.undeclared(
            project.code, {*pins, *wanted.wanted, *(one.name for one in elsewhere)}
        ).items():
            wanted.wanted[name] = Requirement(name)
            self._reasons.append(
                f"{name} is added: {origin.source}, line {origin.line}, imports it, and no recipe names it"
            )
            self._periods.clear()
        if project.code.compiling:
            wanted.wanted.setdefault("ninja", Requirement("ninja"))
            self._periods.clear()
        present = {*self._authors_pins(), *wanted.wanted}
        used = list(dict.fromkeys(filter(None, map(frameworks.providing, sorted(present)))))
        if not used:
            raise NothingFits("It neither needs nor imports a framework that cudamend knows, so pip alone installs it")
        return used

    def _authors_pins(self) -> dict[str, Pin]:
        """Resolve on the author's Python or, if the index has no wheel of the framework for that, on a later one."""
        first, errors = self._nearest.authors_python().parts[1], list[Unresolvable]()
        for minor in range(first, first + _LATER_PYTHONS + 1):
            try:
                return self._of_its_time(Version(f"3.{minor}"))[1]
            except Unresolvable as error:
                errors.append(error)
                if not any(map(comes_with_framework, error.without_wheels)):
                    break
        raise errors[0]

    def _of_its_time(self, python: Version) -> tuple[Requirements, dict[str, Pin]]:
        if python.series not in self._periods:
            wanted = self._wanted.copy()
            pins = period.resolve_as_of(self._context(python), wanted, self._day, self._project.declared.of_conda)
            self._periods[python.series] = wanted, pins
        wanted, pins = self._periods[python.series]
        return wanted.copy(), pins

    def _first_that_fits(self, used: list[Framework]) -> ProjectDesign:
        refused: list[str] = []
        for choices in nearest_sets([self._nearest.candidates(one) for one in used]):
            if len(refused) >= _SETS_TRIED:
                break
            found, failures = list[ProjectDesign](), list[str]()
            pythons = self._nearest.pythons(choices)
            if not (pythons and all(self._is_served(one, pythons[0]) for one in choices)):
                continue
            if conflict := self._conflict(choices, pythons[0]):
                refused.append(f"{describe.builds(choices)}: {conflict}")
                continue
            for python in pythons:
                self._tell(f"Resolving {describe.builds(choices)} on Python {python.version.series}")
                try:
                    given_up = self._of_its_time(python.version)[0].lacks_wheels
                    if any(one.wanted.lacks_wheels <= given_up for one in found):
                        continue  # it keeps none of the pins that a nearer Python gave up
                    found.append(self._design(choices, python))
                except Unresolvable as error:
                    failures.append(f"{describe.builds(choices)}: {describe.one_line(error)}")
                if found and not (found[-1].wanted.lacks_wheels and found[-1].departures):
                    break
            if found:
                best = self._with_undeclared(min(found, key=lambda one: len(one.departures)))
                best = self._with_names_mended(self._with_numpy_for_late_wheels(self._with_one_opencv(best)))
                why = (
                    *self._nearest.held_back(choices),
                    *self._nearest.moved_on(choices),
                    *(f"Not {text}" for text in refused[:2]),
                )
                return best._replace(reasons=(*best.reasons, *why))
            refused += failures[:1]
        raise NothingFits(
            next(iter(refused), f"No build of {all_of([one.title for one in used])} runs on this GPU and driver")
        )

    def _conflict(self, choices: Sequence[Choice], python: Python) -> str:
        """Return why these builds exclude each other. That is far quicker to learn without the project's packages."""
        context = self._context(python.version)
        plain = [
            choice_of(context, c.framework, c.release, c.variant) if c.release and c.variant else c for c in choices
        ]
        try:
            if plain[1:]:
                backend = next(filter(None, (one.backend for one in plain)), None)
                context.resolve([*(one.requirement for one in plain), *_unstated_needs(plain)], backend=backend)
        except Unresolvable as error:
            return describe.one_line(error)
        return ""

    def _is_served(self, choice: Choice, python: Python) -> bool:
        """Whether the index has this build. A mirror may lack old ones."""
        if choice.requirement not in self._served:
            self._served[choice.requirement] = False
            with suppress(Unresolvable):
                self._context(python.version).resolve([choice.requirement], backend=choice.backend, dependencies=False)
                self._served[choice.requirement] = True
        return self._served[choice.requirement]

    def _design(
        self, choices: Sequence[Choice], python: Python, limits: Mapping[str, str] | None = None
    ) -> ProjectDesign:
        wanted, pins = self._of_its_time(python.version)
        wanted.limits |= limits or {}
        moved = dict(self._nearest.moves(choices, wanted))
        _follow_cuda(choices, pins, wanted)
        said = list(_bring_libraries(pins, wanted))
        preferred = {"setuptools": _SETUPTOOLS, **self._preferred(choices, python, wanted, pins)}
        if not Version(preferred["setuptools"]).below(breaks.WITHOUT_PKG_RESOURCES):
            preferred["setuptools"] = breaks.LAST_WITH_PKG_RESOURCES  # many import that, and some hide its failure
        for _ in range(_MOST_LOOSENED):
            others = (
                *wanted.others(),
                *(_unstated_needs(choices) if choices[1:] else ()),
                *(f"{name}=={version}" for name, version in wanted.limits.items()),
                "pip",
                "setuptools",
            )
            order = self._order._replace(others=others, preferred=preferred)
            try:
                plan = self._chooser.plan(order, choices, python)
            except Unresolvable as error:
                period.loosen(wanted, error, self._project.declared.of_conda)
                continue
            departures = tuple(wanted.departures(plan.versions, moved))
            design, context = Design(python, plan), self._chooser.context(order, python)
            return ProjectDesign(order, design, wanted, (*self._reasons, *said), departures, self._day, context)
        raise Unresolvable(f"more than {_MOST_LOOSENED} of its pins conflict with that build")

    def _preferred(
        self, choices: Sequence[Choice], python: Python, wanted: Requirements, pins: Mapping[str, Pin]
    ) -> dict[str, str]:
        """Return the releases of the project's day, except for what a younger framework needs of its own time."""
        locked = {name: text for name, text in self._project.declared.locked.items() if name not in wanted.loosened}
        found = {name: pin.version for name, pin in pins.items() if pin.from_source or not is_gpu_layer(name)}
        found |= {name: version for name, version in locked.items() if not is_gpu_layer(name)}
        for choice in choices:
            if choice.release and choice.release.released and choice.release.released > self._day:
                own = self._context(python.version).resolve([choice.requirement], backend=choice.backend).pins
                found = {name: version for name, version in found.items() if name not in own or name in wanted.wanted}
                found = {name: version for name, version in found.items() if not addons.compiled(name)}
                if _TYPING in own and _TYPING in wanted.wanted:
                    found[_TYPING] = self._typing_for(choice, choice.release.released, python, wanted, found)
        return found

    def _typing_for(
        self, choice: Choice, released: date, python: Python, wanted: Requirements, found: Mapping[str, str]
    ) -> str:
        """Frameworks import its newer names without asking for a release, and its later ones break little."""
        had = found.get(_TYPING, "0")
        with suppress(Unresolvable):
            then = self._context(python.version).resolve([_TYPING], as_of=released - timedelta(days=365)).pins[_TYPING]
            if Version(had).below(then.version):
                wanted.loosened[_TYPING] = f"it is older than what {choice.framework.title} {choice.version} imports"
                return then.version
        return had

    def _with_undeclared(self, found: ProjectDesign) -> ProjectDesign:
        """Add what a dependency imports without asking for it, as its conda package or its own manual would."""
        plan, python = found.design.plan, found.design.python
        lacking = self._trial(tuple(plan.wheels)).undeclared(python.version)
        added = {
            name: asker
            for name, asker in lacking.items()
            if name not in plan.versions and not comes_with_framework(name)
        }
        if not added:
            return found
        before = self._wanted.copy(), self._periods, self._reasons
        self._wanted.wanted |= {name: Requirement(name) for name in added}
        said = (f"{name} is added: {asker} imports it, and does not ask for it" for name, asker in added.items())
        self._periods, self._reasons = {}, [*self._reasons, *said]
        try:
            return self._design(plan.packages.choices, python)
        except Unresolvable as error:
            self._wanted, self._periods, self._reasons = before
            found.wanted.notes.append(f"It also needs {all_of(list(added))}: {describe.one_line(error)}")
            return found

    def _with_one_opencv(self, found: ProjectDesign) -> ProjectDesign:
        """OpenCV's distributions write into one folder, and work together only in the same release."""
        versions = {name: text for name, text in found.design.plan.versions.items() if name in OPENCV}
        pinned = [text for name, text in versions.items() if found.wanted.is_pinned(name)]
        for version in dict.fromkeys([*pinned, *versions.values()]) if len(set(versions.values())) > 1 else ():
            with suppress(Unresolvable):
                limits = dict.fromkeys(versions, version)
                other = self._design(found.design.plan.packages.choices, found.design.python, limits)
                reason = f"{all_of(list(versions))} share their files, so all are {version}"
                return other._replace(reasons=(*other.reasons, reason))
        return found

    def _with_numpy_for_late_wheels(self, found: ProjectDesign) -> ProjectDesign:
        """A package that moved on by years to its first wheel may not load beside the NumPy of the project's day."""
        pins, version = {pin.name: pin for pin in found.design.plan.wheels}, breaks.LAST_NUMPY_FOR_OLD_CODE
        if "numpy" not in pins or found.wanted.is_pinned("numpy") or not Version(pins["numpy"].version).below(version):
            return found
        python = found.design.python
        then = max(self._day, period.wheels_since(python.version)) + 2 * _OTHER_TIME
        compiled = (pin for pin in pins.values() if not (pin.from_source or (pin.url or "").endswith("-any.whl")))
        for pin in (pin for pin in compiled if not is_gpu_layer(pin.name) and (pin.uploaded or then) > then):
            with suppress(Unresolvable):
                if "numpy" in self._context(python.version).resolve([f"{pin.name}=={pin.version}"]).pins:
                    limits = found.wanted.limits | {"numpy": version}
                    other = self._design(found.design.plan.packages.choices, python, limits)
                    reason = f"numpy is {version}, because {pin.name} {pin.version} was compiled years after that day"
                    is_worse = len(other.departures) > len(found.departures)
                    return found if is_worse else other._replace(reasons=(*found.reasons, reason))
        return found

    def _with_names_mended(self, found: ProjectDesign) -> ProjectDesign:
        """Step back, or forth, where one of the chosen wheels imports a name that another lacks."""
        self._tell("Holding what the project and its packages import against the chosen wheels")
        context, said, hopeless = self._context(found.design.python.version), list[str](), dict[object, str]()
        for _ in range(_MOST_STEPS_BACK):
            pins, versions = {pin.name: pin for pin in found.design.plan.wheels}, found.design.plan.versions
            broken = self._trial(tuple(pins.values())).broken()
            if (first := next((one for one in broken if one.wanted.path not in hopeless), None)) is None:
                break
            ways = stepping.ways_out(context, self._wheels, first, pins, found.wanted, self._authors_day)
            if step := self._step(found, ways):
                name, other = step
                said.append(f"{name} is {other.wanted.limits[name]}, because {stepping.in_words(first, versions)}")
                found = other._replace(reasons=found.reasons)
            else:
                hopeless[first.wanted.path] = (
                    f"{stepping.in_words(first, versions)}, and no other release that its pins allow helps"
                )
        found.wanted.notes += hopeless.values()
        return found._replace(reasons=(*found.reasons, *said))

    def _with_older_framework(self, found: ProjectDesign, used: list[Framework]) -> ProjectDesign:
        """A package that the code holds at an old release may need a name that the framework has dropped."""
        broken, own = self._trial(tuple(found.design.plan.wheels)).broken(), self._project.code
        outdated = [
            code.Outdated(removal._replace(change=f"change the code so that it takes a later {one.asker}"), one.start)
            for one in broken
            for removal in old_code.IN_PYTHON
            if one.asker and removal.framework in self._order.frameworks and removal.covers(one.wanted.path)
        ]
        if outdated:
            self._project = self._project._replace(code=own._replace(outdated=(*own.outdated, *outdated)))
            with suppress(NothingFits):
                other = self._first_that_fits(used)
                if len(self._trial(tuple(other.design.plan.wheels)).broken()) < len(broken):
                    return other
        return found

    def _step(self, found: ProjectDesign, ways: Iterable[tuple[str, str]]) -> tuple[str, ProjectDesign] | None:
        """Return the first move to a release whose own imports work; failing that, the first that can be made."""
        possible: list[tuple[str, ProjectDesign]] = []
        for name, version in ways:
            with suppress(Unresolvable):
                limits = found.wanted.limits | {name: version}
                other = self._design(found.design.plan.packages.choices, found.design.python, limits)
                if len(other.departures) <= len(found.departures):
                    if all(one.asker != name for one in self._trial(tuple(other.design.plan.wheels)).broken()):
                        return name, other
                    possible.append((name, other))
        return next(iter(possible), None)

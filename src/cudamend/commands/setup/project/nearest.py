"""The builds and Pythons that can run a project on this GPU, the nearest to its author's first."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date
from typing import NamedTuple

from msgspec import structs
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from cudamend.catalog import addons, breaks, releases
from cudamend.catalog.old_code import WITH_NEW_NAMES
from cudamend.commands.setup import reasons
from cudamend.commands.setup.order import Order
from cudamend.commands.setup.project import period
from cudamend.commands.setup.project.requirements import Requirements
from cudamend.commands.setup.pythons import OLDEST, Python
from cudamend.commands.setup.solver import Chooser, NothingFits, system_with
from cudamend.frameworks import FRAMEWORKS, Framework
from cudamend.model.version import Version
from cudamend.planner import addon_pins
from cudamend.planner.builds import shortcoming
from cudamend.planner.repair.allowed_builds import admits, fully_supporting, nearest_first, with_machine_code
from cudamend.planner.repair.builds import Choice
from cudamend.sources.project.code import Outdated
from cudamend.sources.project.reader import Project

_PYTHONS_TRIED, _CHANGES_SHOWN = 3, 4


class Nearest(NamedTuple):
    project: Project
    wanted: Requirements
    day: date
    order: Order
    chooser: Chooser

    def authors_python(self) -> Version:
        if stated := self.project.declared.python:
            return max(stated.value.series, self._least_python)
        possible = [Version(f"3.{minor}") for minor in range(self._least_python.parts[1], 20)]
        for framework in FRAMEWORKS.values():
            rows = [
                row for row in releases.table(framework.name).releases if admits(self.wanted.allowed_of(framework), row)
            ]
            if self.wanted.allowed_of(framework) and rows:
                possible = [one for one in possible if not one.above(rows[-1].python[1])] or possible
        possible = list(filter(self._accepts, possible)) or possible
        # People stay a year or two behind the newest Python.
        usual = [one for one in possible if period.wheels_since(one).year + 1 <= self.day.year - (self.day.year > 2021)]
        return usual[-1] if usual else possible[0]

    @property
    def _least_python(self) -> Version:
        return self.project.code.python.value if self.project.code.python else OLDEST

    def _accepts(self, python: Version) -> bool:
        with suppress(InvalidSpecifier):
            allowed = SpecifierSet(self.project.declared.python_range)
            return any(allowed.contains(f"{python.series}.{patch}") for patch in (0, 99))
        return True

    def candidates(self, framework: Framework) -> list[Choice]:
        """Return the builds that can run the code: those that the pins allow first, and the nearest in time."""
        stack, allowed = system_with(self.order.hardware), self.wanted.allowed_of(framework)
        pinned = self.chooser.candidates(self.order._replace(frameworks={framework.name: allowed}), framework)
        choices = with_machine_code(stack, [*pinned, *self.chooser.candidates(self.order, framework)])
        choices += self._early_build(framework, choices)
        choices = fully_supporting(stack, self._taking_its_code(framework, choices))
        choices = self._having_its_names(framework, choices)
        rows = releases.table(framework.name).releases
        own = [row for row in rows if admits(allowed, row)] or list(rows)
        # A row that spans several series has the day of its last, and began after the row before.
        began = {
            row.first: row.released if row.first.matches(row.version.series) else before.released
            for before, row in zip((rows[0], *rows), rows, strict=False)
        }
        authors = next((row for row in reversed(own) if (began[row.first] or date.max) <= self.day), own[0])
        return nearest_first(framework, choices, pinned, self._row_of_add_ons(framework) or authors)

    def _early_build(self, framework: Framework, choices: list[Choice]) -> list[Choice]:
        early = breaks.EARLY_BUILDS.get(framework.name)
        like = next((one for one in choices if early and str(one.version) == early.like and one.variant), None)
        if not (
            early and like and any(not like.version.below(one.removal.gone_in) for one in self._outdated(framework))
        ):
            return []
        row = releases.release(framework.name, version := Version(early.version))
        assert row
        row = structs.replace(row, version=version, released=early.released, limits=row.limits | early.limits)
        requirement = like.requirement.replace(early.like, early.version)
        return [like._replace(version=version, requirement=requirement, release=row, variant=row.variants[0])]

    def _taking_its_code(self, framework: Framework, choices: list[Choice]) -> list[Choice]:
        """Return the builds that still have all that the code uses. Raises NothingFits if there is none."""
        outdated = self._outdated(framework)
        hopeless = [one for one in outdated if not any(build.version.below(one.removal.gone_in) for build in choices)]
        if hopeless:
            (removal, origin), *others = hopeless
            more = "".join(f". In {at.source}, line {at.line}, {one.change}" for one, at in others[:_CHANGES_SHOWN])
            raise NothingFits(
                f"Its code has to change. {origin.source}, line {origin.line}, has `{origin.text}`, which "
                f"{framework.title} {removal.gone_in} no longer takes, and no older build that can be had runs "
                f"properly on {reasons.hardware_in_words(self.order)}. There, {removal.change}{more}"
            )
        return [build for build in choices if all(build.version.below(one.removal.gone_in) for one in outdated)]

    def _having_its_names(self, framework: Framework, choices: list[Choice]) -> list[Choice]:
        """Drop the builds from before a name in the code. A pin on one of them shows that the code gets by without."""
        least, allowed = self.project.code.torch, self.wanted.allowed_of(framework)
        if framework.name != WITH_NEW_NAMES or not least or self._row_of_add_ons(framework):
            return choices
        late = [one for one in choices if not one.version.below(least.value)]
        return late if any(allowed.contains(str(one.version)) for one in late) else choices

    def _outdated(self, framework: Framework) -> list[Outdated]:
        outdated = self.project.code.outdated
        return [one for one in outdated if one.removal.framework == framework.name and one.removal.stops]

    def held_back(self, choices: Sequence[Choice]) -> Iterator[str]:
        """Yield the line of code that rules out later builds, where the chosen one does not fully support the GPU."""
        for choice in choices:
            outdated, stack = self._outdated(choice.framework), system_with(self.order.hardware)
            is_early = choice.release and not choice.framework.runs_on(stack, choice.release)
            if outdated and choice.variant and (is_early or shortcoming(stack, choice.framework, choice.variant)):
                removal, origin = min(outdated, key=lambda one: Version(one.removal.gone_in))
                early = ", whose CUDA support on the Python index was still experimental" * bool(is_early)
                yield (
                    f"{origin.source}, line {origin.line}, needs {choice.framework.title} before {removal.gone_in}"
                    f"{early}. For a later one, {removal.change}"
                )

    def moved_on(self, choices: Sequence[Choice]) -> Iterator[str]:
        """Yield the line of code that takes a build from after the project's day."""
        least = self.project.code.torch
        for choice in (one for one in choices if one.framework.name == WITH_NEW_NAMES and one.release):
            released = (choice.release and choice.release.released) or self.day
            if least and choice.version.matches(least.value) and released > self.day:
                origin = least.origin
                yield f"{origin.source}, line {origin.line}, uses a name that came with PyTorch {least.value}"

    def _row_of_add_ons(self, framework: Framework) -> releases.Release | None:
        """Return the release that a pinned add-on, such as torchvision, was made for."""
        for name, one in self.wanted.wanted.items():
            if name in addons.ADD_ONS and str(one.specifier).startswith("=="):
                for row in releases.table(framework.name).releases:
                    if addon_pins.accepts(framework, row, name, one.specifier.contains):
                        return row
        return None

    def pythons(self, choices: Sequence[Choice]) -> list[Python]:
        """Return the nearest to the author's; one that is installed comes before one of the same distance."""
        groups, authors = self.chooser.pythons_of(choices), self.authors_python().parts[1]
        by_series = {one.version.series: one for group in reversed(groups) for one in group}
        new_enough = [one for one in by_series.values() if not one.version.below(self._least_python)]
        possible = new_enough or list(by_series.values())
        usable = [one for one in possible if self._accepts(one.version)] or possible
        return sorted(
            usable, key=lambda one: (abs(one.version.parts[1] - authors) + 1.5 * (one.path is None), one.version)
        )[:_PYTHONS_TRIED]

    def moves(self, choices: Sequence[Choice], wanted: Requirements) -> Iterator[tuple[str, str]]:
        """Yield each framework that cannot be the pinned one, with the reason, and set its add-ons free."""
        where = "beside the other frameworks" if choices[1:] else "here"
        for choice in choices:
            framework, allowed = choice.framework, wanted.allowed_of(choice.framework)
            rows = [row for row in releases.table(framework.name).releases if admits(allowed, row)]
            is_other = not allowed.contains(str(choice.version))
            if is_other:
                order = self.order._replace(frameworks={framework.name: allowed})
                why = reasons.why_not(order, framework, rows[-1], self.chooser.torch_index) if rows else None
                if rows and not (why or framework.runs_on(system_with(order.hardware), rows[-1])):
                    why = "its makers kept the CUDA builds of that time on a page of their own, which is not asked"
                yield framework.name, why or f"that release cannot be installed {where}, or does not run on this GPU"
            add_ons = (one.name for one in addons.of_framework(framework.name) if one.name != framework.name)
            for name in filter(wanted.is_pinned, add_ons):
                fits = addon_pins.accepts(framework, choice.release, name, wanted.wanted[name].specifier.contains)
                if is_other if fits is None else not fits:
                    wanted.loosened[name] = f"it has to match {framework.title} {choice.version}"

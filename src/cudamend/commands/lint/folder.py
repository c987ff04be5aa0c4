"""What only a whole project shows: imports that its requirements no longer serve, and code for an older framework."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import date
from pathlib import Path

from msgspec.structs import replace

from cudamend import frameworks
from cudamend.catalog.dependencies import REMOVED_FROM_PYTHON
from cudamend.catalog.modules import NEEDS_OF_SYSTEM
from cudamend.catalog.old_code import Removal
from cudamend.commands.lint import installing
from cudamend.commands.lint.confidence import Prediction
from cudamend.commands.lint.needs import is_for_here, lacking_here
from cudamend.commands.setup.project import stepping
from cudamend.commands.setup.project.requirements import is_gpu_layer, lacking_of_system
from cudamend.findings.cure import Case
from cudamend.findings.fault import Diagnosis, Fault
from cudamend.findings.libraries.missing import LIBRARY_NOT_INSTALLED
from cudamend.findings.packages.cpu_builds import CPU_ONLY_PACKAGE
from cudamend.findings.packages.numpy_and_protobuf import TOO_NEW
from cudamend.findings.packages.recipes import (
    PROJECT_CODE_OUTDATED,
    PROJECT_DOES_NOT_INSTALL,
    PROJECT_IMPORT_FAILS,
    RECIPE_DOES_NOT_INSTALL,
    RECIPE_UNRESOLVED,
    ProjectFolder,
)
from cudamend.frameworks import FRAMEWORKS, providing
from cudamend.index.resolve import IndexUnreachable, Resolution, Target, Unresolvable
from cudamend.model.actions import Run
from cudamend.model.report import Finding
from cudamend.model.stack import Fact, Origin, Platform, Stack
from cudamend.model.version import Version
from cudamend.model.words import all_of, first_of
from cudamend.planner.cures import plan_cures
from cudamend.planner.planned import Planned
from cudamend.planner.repair import describe
from cudamend.planner.repair.context import Context
from cudamend.planner.repair.inventory import Inventory
from cudamend.reporting import finding_of
from cudamend.sources.names.imports import Reached
from cudamend.sources.project import code
from cudamend.sources.project.code import KNOWN, Outdated
from cudamend.sources.project.reader import read_project
from cudamend.sources.project.trial import Trial
from cudamend.sources.project.wheels import WheelModules
from cudamend.system import native

_HERE = Stack(platform=Platform(os=Fact(native.NAME, Origin("system", None, ""))))  # where the user types `setup`
_OF_CUDA = re.compile(r"cuda|cudnn|cupy|gpu|torch")


class FolderCheck:
    """Raises InputError if the folder holds no project."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._project = folder, read_project(folder, ())

    def joined(self, prediction: Prediction, as_of: date | None) -> tuple[Prediction, list[Finding]]:
        """Return the recipe's prediction and the project's own findings.

        A fault that both show stays only in the prediction, which has an edit for it.
        """
        told, own = list(prediction.diagnoses), list[Finding]()
        for one in (*self._of_libraries(prediction), *self._diagnoses(prediction, as_of)):
            if one.severity == "error":
                told = [
                    replace(other, severity="error", confidence="likely") if _is_proved_by(one, other) else other
                    for other in told
                    if (one.fault, other.fault) != (PROJECT_DOES_NOT_INSTALL, RECIPE_UNRESOLVED)
                ]
            if all(other.fault is not TOO_NEW.get(one.subject or "") for other in told):
                own.append(finding_of(Case(_HERE, one), _cures(one)))
        return prediction._replace(diagnoses=told), own

    @staticmethod
    def in_order(findings: Iterable[Finding]) -> list[Finding]:
        """Sort them as a user would meet them: in the install, in the imports, and then on the GPU."""
        of_install = (PROJECT_DOES_NOT_INSTALL.code, RECIPE_DOES_NOT_INSTALL.code)
        return sorted(findings, key=lambda one: (one.code not in of_install, one.cause != "dependency-mismatch"))

    def _of_libraries(self, prediction: Prediction) -> Iterator[Diagnosis]:
        """A project is mostly installed where it is linted, so this machine has to supply what its recipes do not."""
        lacking = list(lacking_here(prediction))
        # conda's packages, or another framework that runs on the GPU, may bring the files.
        on_gpu = [one for one, build in frameworks.builds(prediction.stack) if not build.cpu_only]
        of_conda = (_OF_CUDA.search(one.text) or is_gpu_layer(one.canonical) for one in self._project.declared.conda)
        sure = {one.name for one in on_gpu} <= {name for name, _, _ in lacking} and not any(of_conda)
        for name, parts, files in lacking:
            package = prediction.used[name]
            more = f" and {len(files) - 1} more" if files[1:] else ""
            summary = (
                f"{FRAMEWORKS[name].title} {package.version} would not use the GPU. It needs NVIDIA's {all_of(parts)} "
                f"from the system, and this machine's search path lacks the library file {files[0]}{more}"
            )
            yield self._diagnosis(LIBRARY_NOT_INSTALLED, summary, package.origin, sure)

    def _diagnoses(self, prediction: Prediction, as_of: date | None) -> Iterator[Diagnosis]:
        project, python = self._project, prediction.site.python
        versions = {name: one.version for name, one in prediction.site.packages.items() if one.version}
        too_old = {one.subject for one in prediction.diagnoses if one.cause == "gpu-unsupported"}
        if (stated := project.declared.python) and (least := project.code.python) and stated.value.series < least.value:
            summary = f"This line needs Python {least.value}, and {stated.origin.source} names {stated.value.series}"
            yield self._diagnosis(PROJECT_IMPORT_FAILS, summary, least.origin, True)
        if python and not python.value.below("3.6"):
            context = Context(Stack(), Inventory(), Target(python.value.series, glibc=Version("2.35")), os.environ)
            assumed = f" (on Python {python.value.series}, which is assumed)" * (python.origin.basis == "inferred")
            try:
                resolution = installing.resolved(project.declared, context, as_of, versions)
                versions = {name: pin.version for name, pin in resolution.pins.items()} | versions
                yield from self._of_packages(resolution, context, assumed, not is_for_here(prediction))
            except Unresolvable as error:
                wanted = {one.name: one.origin for one in project.declared.requirements}
                origins = [wanted[name] for name in error.names_among(wanted)] or [prediction.system.origin]
                # conda, and an index of the project's own, may have what ours lacks.
                sure = not (project.declared.of_conda or project.declared.indexes)
                summary = f"The requirements cannot be installed{assumed}: {describe.conclusion(error)}"
                if sure or all(one.fault is not RECIPE_UNRESOLVED for one in prediction.diagnoses):
                    yield self._diagnosis(PROJECT_DOES_NOT_INSTALL, summary, origins[0], sure)
            except IndexUnreachable:
                pass  # the recipe's own check says so
        yield from self._of_code(versions, too_old)

    def _of_packages(
        self, resolution: Resolution, context: Context, assumed: str, elsewhere: bool
    ) -> Iterator[Diagnosis]:
        project, declared, pins = self._project, self._project.declared, resolution.pins
        for build in installing.failing_builds(declared, pins, context, assumed):
            yield self._diagnosis(PROJECT_DOES_NOT_INSTALL, *build)
        trial = Trial(WheelModules(context.environ), pins.values(), project)
        versions = {name: pin.version for name, pin in pins.items()}
        yield from self._of_absent(trial.absent(context.target.python), resolution, context.target.python, assumed)
        for name, summary in lacking_of_system(pins).items():
            # Where no import leads to it, a plug-in or a function may still load it.
            start = trial.leading_to(name) or Origin(declared.requirements[0].origin.source, None, name)
            sure = start in project.code.of_main and not (declared.conda or elsewhere)
            yield replace(self._diagnosis(PROJECT_IMPORT_FAILS, summary, start, sure), subject=name)
        for broken in trial.broken():
            is_told = not broken.asker and broken.start in {origin for _, origin in self._gone(versions)}
            if is_told and not (broken.below and broken.start in project.code.of_main):
                continue  # that finding also says what to write
            sure = broken.start in project.code.of_main and not self._is_condas_choice(broken.provider, broken.asker)
            summary = stepping.in_words(broken, versions) + assumed * bool(broken.because)
            found = self._diagnosis(PROJECT_IMPORT_FAILS, summary, broken.start, sure)
            is_framework = broken.asker in FRAMEWORKS and broken.provider in TOO_NEW
            yield replace(found, subject=broken.provider) if is_framework else found

    def _is_condas_choice(self, *names: str | None) -> bool:
        """Whether conda may pick another release of one of these than the index gives."""
        declared = self._project.declared
        fixed = {one.name for one in declared.requirements if str(one.requirement.specifier).startswith("==")}
        return not (declared.of_conda - fixed).isdisjoint(names) or (
            bool(declared.of_conda) and "numpy" in {*names} - fixed
        )

    def _of_absent(
        self, absent: list[Reached], resolution: Resolution, python: Version, assumed: str
    ) -> Iterator[Diagnosis]:
        project, declared = self._project, self._project.declared
        named = {*(one.name for one in declared.requirements), *(one.name for one in declared.repositories)}
        not_followed = declared.left_to_user or declared.undecided
        all_known = not (declared.repositories or declared.of_conda or not_followed or resolution.leaves)
        # A module that is not well known may come out of a build, or out of a submodule.
        all_at_hand = not (declared.packages or declared.absent or os.path.exists(self._folder / ".gitmodules"))
        by_asker: dict[str | None, dict[str, Reached]] = {}
        for one in absent:
            top = one.wanted.top
            name = KNOWN.get(top, top) if top != "pkg_resources" else top
            if not code.is_among(name.replace("_", "-"), named) and (top in KNOWN or not declared.repositories):
                by_asker.setdefault(one.asker, {})[name] = one
        for asker, lacking in by_asker.items():
            sure = [
                one.start
                for name, one in lacking.items()
                if one.start in project.code.of_main and name.lower().replace("_", "-") not in declared.mentioned
                if one.wanted.top in (*KNOWN, *REMOVED_FROM_PYTHON) or all_at_hand
                if all_known or name == "pkg_resources"
                if name != "pkg_resources" or self._has_no_old_setuptools(python)
            ]
            who = f"{asker} {resolution.pins[asker].version}" if asker else "The code"
            of_python = assumed * any(name in (*REMOVED_FROM_PYTHON, "pkg_resources") for name in lacking)
            summary = f"{who} imports {first_of(list(lacking), 8)}, which no recipe installs{of_python}"
            first = sure[0] if sure else next(iter(lacking.values())).start
            yield self._diagnosis(PROJECT_IMPORT_FAILS, summary, first, bool(sure))

    def _has_no_old_setuptools(self, python: Version) -> bool:
        """pip keeps the setuptools that came with the environment. conda's is of today, and venv's is an old one."""
        declared = self._project.declared
        first = "3.10" if declared.is_python_of_conda and "setuptools" not in declared.mentioned else "3.12"
        return not (declared.of_conda or python.below(first))

    def _gone(self, versions: Mapping[str, str]) -> Iterator[Outdated]:
        for one in self._project.code.outdated:
            if (version := _version_for(one.removal, versions)) and not Version(version).below(one.removal.gone_in):
                yield one

    def _of_code(self, versions: Mapping[str, str], too_old: Collection[str | None]) -> Iterator[Diagnosis]:
        gone = list(self._gone(versions))
        coming = [one for one in self._project.code.outdated if one.removal.framework in too_old and one not in gone]
        told: set[object] = set()
        for removal, origin in (*gone, *coming):
            if not told.isdisjoint(keys := {removal, (removal.framework, origin)}):
                continue
            told |= keys
            framework = FRAMEWORKS.get(removal.framework)
            needs = f"This line needs {framework.title if framework else removal.framework} before {removal.gone_in}"
            is_gone = Outdated(removal, origin) in gone
            if is_gone:
                summary = f"{needs}, and the requirements give {_version_for(removal, versions)}. To run it on that"
            else:
                summary = f"{needs}, and a build for this GPU may be newer. To run it on one"
            # One of NumPy's old names often stands in a function that is never called.
            sure = is_gone and framework is not None and removal.stops
            yield self._diagnosis(PROJECT_CODE_OUTDATED, f"{summary}, {removal.change}", origin, sure)

    def _diagnosis(self, fault: Fault, summary: str, origin: Origin, sure: bool) -> Diagnosis:
        folder = ProjectFolder(os.path.join(self._folder, "") if self._folder.name else ".")
        if sure:
            return Diagnosis(fault, "likely", (origin,), summary, facts=folder)
        return Diagnosis(fault, "possible", (origin,), summary, "warning", facts=folder)


def _is_proved_by(error: Diagnosis, other: Diagnosis) -> bool:
    # A CPU build was excused by the framework beside it, which turns out to miss the GPU too.
    is_excused = error.fault is LIBRARY_NOT_INSTALLED and other.fault is CPU_ONLY_PACKAGE
    return other.fault is TOO_NEW.get(error.subject or "") or (is_excused and other.confidence != "possible")


def _cures(diagnosis: Diagnosis) -> list[Planned]:
    if diagnosis.fault is LIBRARY_NOT_INSTALLED:  # its usual cures are for an environment that exists
        setup = Run("cudamend setup {} --change-versions", (diagnosis.fact(ProjectFolder).path,))
        return [Planned("Build an environment that has these libraries in it", (setup,))]
    if needs := NEEDS_OF_SYSTEM.get(diagnosis.subject or ""):
        return [Planned(f"Install {needs[0]}")]
    return plan_cures(Case(_HERE, diagnosis))


def _version_for(removal: Removal, versions: Mapping[str, str]) -> str | None:
    framework = FRAMEWORKS.get(removal.framework)
    names = (name for name in versions if (providing(name) is framework if framework else name == removal.framework))
    return next((versions[name] for name in names), None)

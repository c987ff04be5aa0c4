"""Linting recipes. An edit is offered only if linting the edited recipe shows that it helps."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import date
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from cudamend.commands.lint.confidence import Prediction, predict
from cudamend.commands.lint.edits import Rewrite, rewrites
from cudamend.commands.lint.needs import predicted_builds
from cudamend.commands.lint.results import LintReport, PredictedBuild, RecipeChange
from cudamend.findings.addons.binaries import KERNEL_COMPILER_MISSING
from cudamend.findings.addons.cpu_builds import EXTENSION_BUILT_WITHOUT_CUDA
from cudamend.findings.compilers.failed_build import FailedBuild
from cudamend.findings.cure import Case
from cudamend.findings.driver.containers import CONTAINER_WITHOUT_GPU
from cudamend.findings.fault import Diagnosis
from cudamend.findings.packages.numpy_and_protobuf import TOO_NEW
from cudamend.findings.packages.recipes import OF_THE_RECIPE, RECIPE_DOES_NOT_INSTALL
from cudamend.installers.commands import remedy
from cudamend.model.causes import LIBRARY_CAUSES
from cudamend.model.report import Finding, InputError, Remedy
from cudamend.model.stack import Stack
from cudamend.planner.cures import plan_cures
from cudamend.reporting import finding_of
from cudamend.sources import hardware
from cudamend.sources.recipe import reader
from cudamend.sources.recipe.bases import RecipeContext
from cudamend.sources.recipe.budget import Budget
from cudamend.sources.recipe.files import Files
from cudamend.sources.recipe.resolver import NotRemembered, Resolver
from cudamend.sources.snapshot import snapshot_file

if TYPE_CHECKING:
    from cudamend.commands.lint.folder import FolderCheck

_DRIVER_OR_BUILD = ("driver-too-old", "driver-mismatch", "gpu-unsupported", "cpu-only-build")
_ABOUT_CUDA = (*LIBRARY_CAUSES, "cudnn-mismatch", *_DRIVER_OR_BUILD)
# These get an edit as warnings too.
_WORTH_AN_EDIT = (CONTAINER_WITHOUT_GPU, EXTENSION_BUILT_WITHOUT_CUDA, KERNEL_COMPILER_MISSING, *TOO_NEW.values())
_REWRITES_TRIED = 6
_READINGS_FOR_REWRITES = 3  # checking all edits of a file may cost this many times the limit for one recipe


class Linted(NamedTuple):
    report: LintReport
    hardware: Stack


def lint(
    paths: Sequence[Path], named: Stack | None = None, as_of: date | None = None, machine: Stack | None = None
) -> Linted:
    """Lint the recipes for the `named` GPU and driver. Those that name no image are installed into `machine`."""
    files = Files()
    snapshots = [path for path in paths if os.path.isfile(path) and _is_snapshot(files, path)]
    if len(snapshots) + (machine is not None) > 1:
        raise InputError("give one snapshot, or --python, but not several machines")
    for path in snapshots:
        machine = snapshot_file.from_json(files.name(path), [files.text(path, snapshot_file.LIMIT_MB)])
    recipes = [path for path in dict.fromkeys(paths) if path not in snapshots]
    if not recipes:
        raise InputError("name a recipe beside the snapshot; `cudamend explain` reads a snapshot alone")
    given = named or (hardware.lasting(machine) if machine else None)
    with ThreadPoolExecutor(1) as pool:  # the driver answers while uv works
        target = pool.submit(lambda: given or hardware.of_this_machine())
        return Linted(_Run(RecipeContext(files, Resolver(as_of), machine), target).report(recipes), target.result())


def _folder_check(path: Path) -> "FolderCheck | None":
    if not os.path.isdir(path):
        return None
    from cudamend.commands.lint.folder import FolderCheck

    return FolderCheck(path)


def _is_snapshot(files: Files, path: Path) -> bool:
    return path.suffix.lower() != ".ipynb" and '"cudamend_snapshot"' in files.text(path, snapshot_file.LIMIT_MB)


class _Run:
    def __init__(self, context: RecipeContext, target: Future[Stack]) -> None:
        self._context, self._target = context, target
        self._for_rewrites = Budget()

    def report(self, paths: Sequence[Path]) -> LintReport:
        files = self._context.files
        findings: list[Finding] = []
        builds: list[PredictedBuild] = []
        gaps: list[str] = []
        stacks: list[Stack] = []
        covered: set[str] = set()
        # A file that another one installs from is judged there, on that one's image.
        for path in sorted(paths, key=lambda path: reader.rank(self._fresh_context(), path)):
            if files.name(path) in covered:
                continue
            whole = _folder_check(path)
            systems = reader.read(self._fresh_context(), path)
            if systems is None:
                gaps.append(f"{files.name(path)}, which is no kind of recipe that lint knows")
            self._for_rewrites = Budget(_READINGS_FOR_REWRITES)
            for number, prediction in enumerate([predict(system, self._target.result()) for system in systems or ()]):
                joined, own = whole.joined(prediction, self._context.resolver.as_of) if whole else (prediction, [])
                found = [*self._findings(path, number, joined), *own]
                findings += whole.in_order(found) if whole else found
                builds += predicted_builds(prediction)
                gaps += prediction.stack.inspection.gaps if prediction.stack.inspection else ()
                stacks.append(prediction.stack)
                covered |= prediction.system.read
        return LintReport(
            recognised=bool(stacks),
            findings=tuple(sorted(dict.fromkeys(findings), key=lambda finding: finding.severity != "error")),
            unexplained=(),
            other_machines=(),
            gaps=tuple(dict.fromkeys(gaps)),
            stack=msgspec.to_builtins(stacks[0], enc_hook=str) if stacks else {},
            builds=tuple(dict.fromkeys(builds)),
        )

    def _fresh_context(self) -> RecipeContext:
        """Return the context with a new budget, since the limits apply to each named file separately."""
        return self._context._replace(files=self._context.files.edited((), Budget()))

    def _findings(self, path: Path, number: int, prediction: Prediction) -> Iterator[Finding]:
        accepted: list[tuple[Rewrite, Prediction]] = []
        refused = [prediction.package(one) for one in prediction.diagnoses if one.fault is RECIPE_DOES_NOT_INSTALL]
        for diagnosis in prediction.diagnoses:
            if diagnosis.fault not in OF_THE_RECIPE and diagnosis.subject and prediction.package(diagnosis) in refused:
                continue  # about a package that is never installed
            working = [rewrite for rewrite, after in accepted if _is_cured(diagnosis, after)]
            if not working and (diagnosis.severity == "error" or diagnosis.fault in _WORTH_AN_EDIT):
                accepted += (found := list(self._working_rewrites(path, number, prediction, diagnosis)))
                working = [rewrite for rewrite, _ in found]
            case = Case(prediction.stack, diagnosis)
            remedies = (*map(_change, working), *_advice(case, bool(working)))
            yield msgspec.structs.replace(finding_of(case, []), remedies=remedies, will_not_help=())

    def _working_rewrites(
        self, path: Path, number: int, prediction: Prediction, diagnosis: Diagnosis
    ) -> Iterator[tuple[Rewrite, Prediction]]:
        """Yield the first rewrite that cures the diagnosis, and a second if checking it needs no further run of uv."""
        resolver, offered = self._context.resolver, 0
        tried = set[object]()
        for rewrite in islice(dict.fromkeys(rewrites(prediction, diagnosis)), _REWRITES_TRIED):
            if rewrite.edits in tried:  # two cures can come to the same lines
                continue
            tried.add(rewrite.edits)
            files = self._context.files.edited(rewrite.edits, self._for_rewrites)
            try:
                systems = reader.read(self._context._replace(files=files, resolver=resolver), path) or []
                after = predict(systems[number], self._target.result())
            except (NotRemembered, InputError, IndexError):
                continue
            if _is_cured(diagnosis, after) and _no_worse(prediction, after, diagnosis):
                yield rewrite, after
                resolver, offered = resolver.from_memory(), offered + 1
                if offered == 2:
                    return


def _is_cured(diagnosis: Diagnosis, after: Prediction) -> bool:
    return not any((other.fault, other.subject) == (diagnosis.fault, diagnosis.subject) for other in after.diagnoses)


def _no_worse(before: Prediction, after: Prediction, cured: Diagnosis) -> bool:
    """Whether an edit adds no error and no unread step, and a change of CUDA leaves its framework working."""

    def serious(prediction: Prediction) -> list[Diagnosis]:
        return [one for one in prediction.diagnoses if one.severity == "error" or one.fault in OF_THE_RECIPE]

    known = [one.fault for one in serious(before)]
    # A build stops at its first fault, so curing that may bring the next one to light.
    left = [
        one.fault for one in serious(after) if not (cured.fact(FailedBuild).package and one.fact(FailedBuild).package)
    ]
    about_cuda = cured.cause in _ABOUT_CUDA or cured.fault is RECIPE_DOES_NOT_INSTALL
    subject = cured.subject and (cured.subject.removesuffix("-gpu"))
    still = [one for one in after.diagnoses if one.severity == "error" and subject and one.subject == subject]
    broken = about_cuda and any(one.cause != "dependency-mismatch" for one in still)
    return all(left.count(fault) <= known.count(fault) for fault in left) and not broken


def _change(rewrite: Rewrite) -> RecipeChange:
    lines = (line.strip() for edit in rewrite.edits for line in edit.new.split("\n") if line != edit.old)
    return RecipeChange(summary=rewrite.summary, commands=tuple(lines), shell="recipe", edits=rewrite.edits)


def _advice(case: Case, has_change: bool) -> Iterator[Remedy]:
    """Yield the remedies that are not edits: the first cure's summary if no edit works, and any driver update."""
    cures = plan_cures(case)
    general = [cure for cure in cures if not cure.only_changes_driver]
    yield from (Remedy(summary=cure.summary) for cure in general[:1] if not has_change)
    yield from (remedy(case.stack, cure.summary, cure.actions) for cure in cures if cure.only_changes_driver)

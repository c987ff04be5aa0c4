"""What `setup` does differently for a project: its choice in words, and the work after the packages are in place."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import NamedTuple

from cudamend.catalog.modules import CPU_ONLY_ON_INDEX
from cudamend.commands.setup.build import build, removed_on_failure
from cudamend.commands.setup.project import compilers, conda, own_packages, period, unbuilt
from cudamend.commands.setup.project.proof import MOST_MENDS, EntryResult, prove
from cudamend.commands.setup.project.requirements import lacking_of_system
from cudamend.commands.setup.project.solver import ProjectDesign
from cudamend.commands.setup.records import SetupOptions
from cudamend.installers.staging import Progress
from cudamend.model.addresses import hidden
from cudamend.model.version import Version
from cudamend.model.words import all_of, file_size, first_of
from cudamend.planner.repair.inventory import Inventory
from cudamend.planner.repair.plan import Plan, PlanStep
from cudamend.sources.machine.reader import Machine
from cudamend.sources.project.reader import Project

LOCK = "requirements.lock"
_CYTHON_3 = date(2023, 7, 17)


class Proof(NamedTuple):
    entries: tuple[EntryResult, ...]
    notes: tuple[str, ...]
    packages: dict[str, str]


def whole_plan(project: Project, found: ProjectDesign) -> Plan:
    plan = own_packages.planned(found.design.plan, found.context, project.declared)
    programs = found.programs
    steps = [
        PlanStep(
            summary=f"Add conda-forge's {', '.join(programs.names)}, in a folder of its own inside the environment "
            f"({file_size(programs.solution.size)})",
            reason="Its conda recipe names that, and this machine lacks it",
            download_bytes=programs.solution.size,
        )
    ] * bool(programs.names)
    if found.compilers and (toolchain := found.compilers.toolchain):
        origin, size = project.code.compiling[0], toolchain.conda.size
        source = f"from conda-forge ({file_size(size)})" if toolchain.conda.records else "that this machine has"
        steps.append(
            PlanStep(
                summary=f"Give the environment the compilers for {found.compilers.host.title} {source}",
                reason=f"{origin.source}, line {origin.line}, compiles an extension as it is imported",
                download_bytes=size,
            )
        )
    steps += [
        PlanStep(
            summary=f"Run the imports of {first_of(project.code.entries, 3)}, and mend up to {MOST_MENDS} failures "
            "with packages from your index",
            reason="That shows whether its code can start",
        )
    ] * bool(project.code.entries)
    caution = "This runs the project's code, and the build scripts of its packages, with your rights"
    return plan._replace(steps=(*plan.steps, *steps), caution=caution)


def what_to_expect(project: Project, found: ProjectDesign) -> Iterator[str]:
    declared = project.declared
    yield from found.wanted.notes
    for removal, origin in dict(reversed(project.code.outdated)).items():
        version = found.design.plan.versions.get(removal.framework)
        if version and not removal.stops and not Version(version).below(removal.gone_in):
            yield (
                f"{origin.source}, line {origin.line}, has `{origin.text}`, which fails on {removal.framework} "
                f"{version} once it is reached. There, {removal.change}"
            )
    for folder, origin in declared.absent:
        yield (
            f"{folder}, which {origin.source} installs, is missing or empty, so it is left out. If it is a submodule, "
            "run `git submodule update --init --recursive` first"
        )
    for origin in project.code.compiling[:1] if found.compilers is None else ():
        yield (
            f"{origin.source}, line {origin.line}, compiles an extension as it is imported. That takes the "
            "nvcc of the framework's CUDA on PATH or in CUDA_HOME, which this environment does not bring"
        )
    for name in filter(found.design.plan.versions.__contains__, CPU_ONLY_ON_INDEX):
        yield f"The index's {name} runs on the CPU alone. For the GPU, replace it as its own installation page says"
    for sentence in lacking_of_system(found.design.plan.versions).values():
        yield f"{sentence}. Install that yourself"
    for origin in declared.left_to_user:
        yield f"{origin.source}, line {origin.line}, also has `{origin.text}`. Run that yourself in the new environment"
    for origin in declared.undecided[:1]:
        others = f", and {len(declared.undecided) - 1} more like it" * bool(declared.undecided[1:])
        yield (
            f"{origin.source}, line {origin.line}, has `{origin.text}`{others}. That is left out, because only "
            "running the script would show whether it runs, and what it installs"
        )
    if programs := [name for name in declared.programs if name not in found.programs.names]:
        yield f"Its conda recipe also names {all_of(programs)}, which pip does not have. Install that if you lack it"
    for index in {one.value: one for one in reversed(declared.indexes)}.values():
        if "download.pytorch.org" not in index.value:
            yield f"The index {hidden(index.value, indexes=True)}, which {index.origin.source} names, is not asked"
    if declared.python and not found.design.python.version.matches(declared.python.value.series):
        why = "on which that choice cannot be installed here"
        if (least := project.code.python) and declared.python.value.series < least.value:
            why = f"but {least.origin.source}, line {least.origin.line}, needs {least.value}"
        yield f"It names Python {declared.python.value.series}, {why}"


def read_in_words(project: Project) -> str:
    sources = [one.origin.source for one in project.declared.requirements]
    conda = "; conda's packages are taken from your Python index" * bool(project.declared.of_conda)
    return (
        f"Its requirements are from {all_of(list(dict.fromkeys(sources)))}{conda}"
        if sources
        else "It declares no requirements"
    )


@contextmanager
def _for_old_build_scripts(environ: Mapping[str, str], day: date) -> Iterator[Mapping[str, str]]:
    """Yield the variables under which source packages are built with a setuptools that still has pkg_resources."""
    with tempfile.TemporaryDirectory(prefix="cudamend-") as folder:
        (limits := Path(folder, "limits.txt")).write_text(
            "setuptools<78\n" + "cython<3\n" * (day < _CYTHON_3), encoding="ascii"
        )
        yield {"UV_BUILD_CONSTRAINT": limits.as_uri(), **environ}


def _day(found: ProjectDesign) -> date:
    return max(found.day, period.wheels_since(found.design.python.version))


def build_and_prove(
    project: Project, found: ProjectDesign, options: SetupOptions, environ: Mapping[str, str], progress: Progress,
    root: Path,
) -> Proof:  # fmt: skip
    folder, was_there = options.environment, options.environment.exists()
    with _for_old_build_scripts(environ, _day(found)) as variables:

        def built(plan: Plan) -> Machine:
            return build(found.order, found.design._replace(plan=plan), folder, variables, progress, root)

        machine, left_out = unbuilt.build_without(built, found, project.code, options.change_versions)
        with removed_on_failure(folder, was_there):
            proof = _finish(project, found, machine, options.change_versions, progress)
    return proof._replace(notes=(*left_out, *proof.notes))


def _finish(
    project: Project, found: ProjectDesign, machine: Machine, change_versions: bool, progress: Progress
) -> Proof:
    assert machine.interpreter
    if found.programs.names:
        progress.say(f"Installing: {all_of(found.programs.names)}")
        conda.install(found.programs, Path(machine.interpreter.prefix), machine.environ)
    if found.compilers:
        progress.say("Installing: the compilers")
        compilers.install(found.compilers, machine)
    plan, day = found.design.plan, _day(found)
    failures = list(
        own_packages.install(plan, found.context, project.declared, day, machine, progress, change_versions)
    )
    entries, mends = prove(project, machine.again(), found.wanted, change_versions, progress)
    installed = Inventory([machine.interpreter.site])
    packages = {
        one.name: one.full_version for one in sorted(installed, key=lambda one: one.name) if installed.from_index(one)
    }
    lines = [
        f"# python {found.design.python.version.series}",
        *(f"{name}=={version}" for name, version in packages.items()),
    ]
    Path(machine.interpreter.prefix, LOCK).write_text("\n".join([*lines, ""]), encoding="utf-8")
    return Proof(tuple(entries), (*failures, *(f"Mended on the way. {mend}" for mend in mends)), packages)

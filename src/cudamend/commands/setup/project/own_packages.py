"""The packages that do not come from an index: the project's own folders, and the repositories that it names."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from pathlib import Path

from packaging.utils import canonicalize_name

from cudamend import in_target
from cudamend.catalog import building, source_builds
from cudamend.commands.setup.project import repositories
from cudamend.frameworks import FRAMEWORKS
from cudamend.index.resolve import Unresolvable
from cudamend.index.source_trees import copy_source, read_source
from cudamend.index.uv import UvFailed, uv_pip
from cudamend.installers import pip
from cudamend.installers.compiled.compiling import compile_wheel
from cudamend.installers.home import RepairError
from cudamend.installers.staging import Progress
from cudamend.model.actions import Install
from cudamend.model.addresses import hidden
from cudamend.planner.compiled import source
from cudamend.planner.compiled.describe import add_on_steps
from cudamend.planner.compiled.packages import host_for
from cudamend.planner.compiled.records import Replacement, Source
from cudamend.planner.repair import describe
from cudamend.planner.repair.context import Context
from cudamend.planner.repair.inventory import Inventory
from cudamend.planner.repair.plan import Plan, PlanStep
from cudamend.sources.machine.reader import Machine
from cudamend.sources.project.declared import Declared, Repository
from cudamend.system.files import text_of

_HOOK = "_cudamend_project"
_REASON = "The project installs it"
_NO_SOLUTION = "No solution found"
_WHEEL = "wheel<0.46"  # setuptools before 70.1 builds nothing without it
_NO_EXTENSION = re.compile(r"--(?:no|without|skip|disable)[-_].*(?:cuda|ext)")
_ALONE = pip.arguments(Install((), alone=True), for_uv=True)[1:]
_IN_PLACE = pip.arguments(Install((), isolated=False), for_uv=True)[1:]


def planned(plan: Plan, context: Context, declared: Declared) -> Plan:
    """Add the steps for these packages. Raises Unresolvable if an extension cannot be compiled here."""
    host = host_for(context, FRAMEWORKS[building.FRAMEWORK], plan.packages.choices)
    compiled: list[Replacement] = []
    for folder in declared.packages if host else ():
        name, tree = str(canonicalize_name(folder.resolve().name)), read_source(folder)
        is_declined = any(map(_NO_EXTENSION.match, declared.switches.get(folder, ())))
        if host and "cpp_extension" in tree.script and tree.cuda_files + tree.cxx_files and not is_declined:
            compiled.append(
                Replacement(name, "", source.plan_build(context, name, Source(folder.resolve()), host), reason=_REASON)
            )
    for one in declared.repositories:
        name, origin = source_builds.of_repository(one.name), _source_at(one.address)
        if host and origin and source_builds.needs(name, {}, True):
            compiled.append(Replacement(name, "", source.plan_build(context, name, origin, host), reason=_REASON))
    plan = plan._replace(packages=plan.packages._replace(add_ons=(*plan.packages.add_ons, *compiled)))
    steps = [*plan.steps, *add_on_steps(context, compiled)]
    perhaps = f". If it is an extension, fetch compilers and build it for {host.title}" if host else ""
    steps += [
        PlanStep(summary=f"Install {one.name} from {hidden(one.address)}{perhaps}", reason=_REASON)
        for one in _plain_repositories(plan, declared)
    ]
    steps += [
        PlanStep(
            summary=f"Install the package in {one} from a copy, and import its source from where it is", reason=_REASON
        )
        for one in _plain_folders(plan, declared)
    ]
    return plan._replace(steps=tuple(steps))


def _plain_repositories(plan: Plan, declared: Declared) -> list[Repository]:
    compiled = {one.name for one in plan.packages.add_ons}
    return [one for one in declared.repositories if source_builds.of_repository(one.name) not in compiled]


def _plain_folders(plan: Plan, declared: Declared) -> list[Path]:
    compiled = {one.name for one in plan.packages.add_ons if not one.version}
    built = filter(_is_built, declared.packages)
    return [folder for folder in built if canonicalize_name(folder.resolve().name) not in compiled]


def _is_built(folder: Path) -> bool:
    """uv installs only the requirements of a project that names no build system."""
    if not os.path.isfile(folder / "uv.lock") or os.path.isfile(folder / "setup.py"):
        return True
    return bool(re.search(r"(?m)^(?:\[build-system\]|package ?= ?true)", text_of(folder / "pyproject.toml")))


def install(
    plan: Plan, context: Context, declared: Declared, day: date, machine: Machine, progress: Progress,
    change_versions: bool = False,
) -> Iterator[str]:  # fmt: skip
    """Install those that were not compiled, and yield a sentence for each that fails. The proof shows if it matters."""
    python, host = machine.interpreter, host_for(context, FRAMEWORKS[building.FRAMEWORK], plan.packages.choices)
    assert python
    with tempfile.TemporaryDirectory(prefix="cudamend-", ignore_cleanup_errors=True) as scratch:
        kept = Path(scratch, "kept.txt")
        kept.write_text(
            "".join(f"{one.name}=={one.full_version}\n" for one in Inventory(python.path)), encoding="utf-8"
        )
        keeping = ["--constraint", str(kept), "--"]
        jobs = [
            (one.name, [*keeping, repositories.as_of(one.address, day, machine.environ)])
            for one in _plain_repositories(plan, declared)
        ]
        for number, folder in enumerate(_plain_folders(plan, declared)):
            copy_source(folder, copy := Path(scratch, str(number), folder.resolve().name))
            arguments = pip.arguments(Install((str(copy),), alone=True, afresh=True), for_uv=True)[1:]
            switches = [f"--config-setting=--global-option={one}" for one in declared.switches.get(folder, ())]
            jobs.append((f"The package in {folder}", [*switches, *arguments]))

        def uv(*arguments: str) -> None:
            command = ["install", "--python", python.executable, *arguments]
            uv_pip(command, environ=machine.environ, prefix=python.prefix, folder=scratch)

        for name, arguments in jobs:
            progress.say(f"Installing: {name}")
            try:
                try:
                    uv(*arguments)
                except UvFailed as error:
                    if _NO_SOLUTION in str(error) and change_versions and arguments[:1] == keeping[:1]:
                        uv("--override", *arguments[1:])
                        yield f"{name} is installed against its own pins: {_reason(error)}"
                        continue
                    if "No module named" not in str(error):
                        raise
                    origin = _source_at(arguments[-1]) if f"named '{building.FRAMEWORK}'" in str(error) else None
                    if host and origin:
                        build = source.plan_build(context, name, origin, host)
                        uv(*keeping, str(compile_wheel(name, build, machine, progress)))
                    else:  # an old setup.py imports pip or NumPy without saying so
                        with suppress(UvFailed):
                            uv(*keeping, _WHEEL)
                        uv(*_IN_PLACE, *arguments)
            except UvFailed as error:
                said = f"{name} could not be installed: {_reason(error)}"
                if error.unbuilt and change_versions and arguments[:1] == keeping[:1]:
                    with suppress(UvFailed):
                        uv(*_ALONE, *arguments)
                        said = f"{name} is installed without its requirements, since {error.unbuilt} cannot be built"
                yield said
            except (RepairError, Unresolvable) as error:
                yield f"{name} could not be installed: {error}"
    link_sources(declared, Path(python.site))


def _reason(error: UvFailed) -> str:
    if _NO_SOLUTION in (text := str(error)):
        return hidden(describe.conclusion(Unresolvable(text[text.index(_NO_SOLUTION) :])))[:300]
    lines = [line.strip() for line in text.strip().splitlines()]
    return hidden(next((line for line in reversed(lines) if re.search(r"rror:|^fatal:", line)), lines[-1]))[:300]


def _source_at(address: str) -> Source | None:
    parts = re.fullmatch(r"git\+(.*://[^#]*?)(?:@([^/@#]+))?(?:#.*?(?:subdirectory=([^&]*).*)?)?", address)
    return Source(None, parts[1], parts[2] or "HEAD", parts[3] or "") if parts else None


def link_sources(declared: Declared, site: Path) -> None:
    roots = [root.resolve() for folder in declared.packages for root in (folder / "src", folder) if root.is_dir()]
    homes = {
        entry.name: str(root) for root in reversed(roots) for entry in root.iterdir()
        if entry.name.isidentifier() and os.path.isdir(site / entry.name) and any(entry.glob("*.py"))
    }  # fmt: skip
    if roots:
        shutil.copy(Path(in_target.__file__).with_name("project_hook.py"), site / f"{_HOOK}.py")
        # As with `pip install -e`, what the build leaves out is found too.
        line = f"import sys, {_HOOK}; {_HOOK}.install({homes!a}); sys.path += {list(map(str, roots))!a}\n"
        (site / f"{_HOOK}.pth").write_text(line, encoding="ascii")

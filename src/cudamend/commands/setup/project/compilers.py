"""Gives the environment compilers of its own, for a project whose code compiles an extension as it is imported."""

import shutil
import tempfile
from pathlib import Path

from cudamend import in_target
from cudamend.catalog import building
from cudamend.frameworks import FRAMEWORKS
from cudamend.index import conda_forge
from cudamend.index.resolve import IndexUnreachable, Unresolvable
from cudamend.index.source_trees import SourceTree
from cudamend.installers.compiled import workshop
from cudamend.planner.compiled.packages import host_for
from cudamend.planner.compiled.records import Source, SourceBuild
from cudamend.planner.compiled.toolchain import plan_toolchain, targets_for
from cudamend.planner.repair.context import Context
from cudamend.planner.repair.plan import Plan
from cudamend.sources.machine.reader import Machine

_FOLDER = "compilers"
_HOOK = "_cudamend_compilers"
_SELECTING = ("CC", "CXX", "CPATH", "CUDA_HOME", "CUDA_PATH", "LIBRARY_PATH")


def planned(plan: Plan, context: Context) -> SourceBuild | None:
    """Choose the compilers for the planned build of the framework, or return None if they cannot be had."""
    host = host_for(context, FRAMEWORKS[building.FRAMEWORK], plan.packages.choices)
    present = [gpu.capability for gpu in context.stack.gpus if gpu.capability]
    if context.target.windows or not (host and host.cuda and present):
        return None
    try:
        targets, toolchain = targets_for(present, host.cuda), plan_toolchain(context, host, with_nvcc=True)
    except (Unresolvable, IndexUnreachable):
        return None
    return SourceBuild(Source(None), SourceTree(), host, targets, 1, Path(), toolchain)


def install(build: SourceBuild, machine: Machine) -> None:
    """Put the compilers into the environment, with a hook that selects them.

    What they compile later stays there too, since the framework's own cache mixes its releases.
    """
    assert machine.interpreter and build.toolchain
    home, site = Path(machine.interpreter.prefix, _FOLDER), Path(machine.interpreter.site)
    if build.toolchain.conda.records:
        with tempfile.TemporaryDirectory(dir=home.parent) as downloads:
            conda_forge.install(build.toolchain.conda, home / "conda-forge", Path(downloads), machine.environ)
    found = workshop.lay_out("", build, home / "conda-forge", machine.interpreter, home / "cuda", lasting=True)
    fixed = {name: found[name] for name in _SELECTING}
    usual = {"TORCH_CUDA_ARCH_LIST": found["TORCH_CUDA_ARCH_LIST"], "TORCH_EXTENSIONS_DIR": str(home / "extensions")}
    shutil.copy(Path(in_target.__file__).with_name("compilers_hook.py"), site / f"{_HOOK}.py")
    (site / f"{_HOOK}.pth").write_text(f"import {_HOOK}; {_HOOK}.install({fixed!a}, {usual!a})\n", encoding="ascii")

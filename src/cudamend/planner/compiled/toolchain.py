"""Chooses the compilers for a build: the machine's own where they fit, and else conda-forge's."""

import re
import shutil
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from cudamend.binaries.elf import Damaged, Elf, Foreign
from cudamend.binaries.linux import LinuxSystem
from cudamend.catalog import building, cuda
from cudamend.index import conda_forge
from cudamend.index.resolve import Unresolvable
from cudamend.index.sandbox import cache_folder
from cudamend.model.version import Version
from cudamend.planner.compiled.records import Host, Toolchain
from cudamend.planner.repair.context import Context
from cudamend.sources.machine.child import NoAnswer, output_of

_SECONDS = 10
_OLDEST_GLIBC, _USUAL_GLIBC = Version("2.17"), Version("2.28")
_NEWEST_GCC_TAKEN = 13  # later ones reject more of the code that add-ons hold
READY = "ready"  # marks a toolchain's folder in the cache as complete


def plan_toolchain(context: Context, host: Host, with_nvcc: bool) -> Toolchain:
    """Raises Unresolvable if the compilers cannot be had."""
    wanted = host.cuda if with_nvcc else None
    toolkit = _own_toolkit(context, wanted) if wanted else None
    specs = []
    if wanted and toolkit is None:
        if wanted.below(building.FIRST_NVCC_ON_CONDA_FORGE):
            raise Unresolvable(
                f"nvcc for CUDA {wanted} is neither on conda-forge nor in NVIDIA's wheels; install that toolkit, and "
                "set CUDA_HOME to it"
            )
        specs += [f"cuda-version {wanted.series}.*", *building.CONDA_COMPILER]
        specs += [] if host.from_wheel else building.CONDA_HEADERS
    first, last = building.first_gcc(host.version), building.last_gcc(wanted, host.version) if wanted else 99
    glibc = context.target.glibc or _OLDEST_GLIBC
    unreadable = wanted and not glibc.below(building.GLIBC_THAT_NVCC_CANNOT_READ)
    gxx = None if unreadable else _own_gxx(context, min(first, last), last)
    if gxx is None:
        # What a later GCC makes would not load with this system's libstdc++.
        major = min(last, _NEWEST_GCC_TAKEN, max(first, runtime_gcc(context)))
        specs += [f"gxx_impl_{{subdir}} {major}.*", f"sysroot_{{subdir}} {sysroot_for(context)}.*"]
        specs += ["libxcrypt"] * context.target.python.below(building.FIRST_PYTHON_WITHOUT_CRYPT)
    if context.executable and not python_headers(context):
        specs.append(f"python {context.target.python.series}.* *_cp*")
    if not specs:
        return Toolchain(toolkit=toolkit, gxx=gxx)
    context.tell("Looking for compilers on conda-forge")
    solution = conda_forge.solve(specs, context.target.machine, context.environ, context.prefix)
    return Toolchain(solution, toolkit, gxx)


def sysroot_for(context: Context) -> Version:
    """Return the glibc to link against, so that what conda-forge's GCC makes loads here."""
    return _OLDEST_GLIBC if (context.target.glibc or _OLDEST_GLIBC).below(_USUAL_GLIBC) else _USUAL_GLIBC


def folder_of(toolchain: Toolchain, environ: Mapping[str, str]) -> Path:
    return cache_folder(environ) / "compilers" / toolchain.conda.key


def is_fetched(toolchain: Toolchain, environ: Mapping[str, str]) -> bool:
    return (folder_of(toolchain, environ) / READY).exists()


def targets_for(capabilities: Iterable[Version], toolkit: Version) -> tuple[Version, ...]:
    """Return what to compile for: each GPU's own capability, or the nearest below that this nvcc knows."""
    found = set()
    for capability in capabilities:
        family = (Version(f"{capability.major}.{minor}") for minor in range(capability.parts[1], -1, -1))
        known = (one for one in family if not toolkit.below(cuda.first_compiler(one) or _first_of_unlisted(one)))
        if (target := next(known, None)) is None:
            raise Unresolvable(f"nvcc {toolkit} cannot compile for compute capability {capability}")
        found.add(target)
    return tuple(sorted(found))


def _first_of_unlisted(capability: Version) -> Version:
    """The catalogue lists the compilers from Volta on. A later capability that it lacks does not exist."""
    return Version("0" if capability.below("7.5") else "99")


def runtime_gcc(context: Context) -> int:
    """Return the newest GCC whose programs this Python can load, going by its libstdc++; 0 if that is unknown."""
    with suppress(OSError, Damaged, Foreign):
        system = LinuxSystem(context.executable or sys.executable, context.environ)
        if path := system.process().open("libstdc++.so.6")[0].path:
            return building.gcc_of_runtime(Elf(path).versions)
    return 0


def python_headers(context: Context) -> bool:
    """Whether this Python has its Python.h. A distribution's Python has it in a package apart."""
    code = "import os, sysconfig; print(os.path.exists(sysconfig.get_path('include') + '/Python.h'))"
    return "False" not in _said([context.executable or "", "-I", "-c", code], context)


def _own_toolkit(context: Context, wanted: Version) -> Path | None:
    """Return the toolkit that the user has selected, if it is whole and of the framework's CUDA."""
    nvcc = shutil.which("nvcc", path=context.environ.get("PATH", ""))
    named = [context.environ.get(name) for name in ("CUDA_HOME", "CUDA_PATH")]
    for folder in (*map(Path, filter(None, named)), *([Path(nvcc).resolve().parents[1]] if nvcc else [])):
        if (folder / "include/cuda_runtime.h").is_file() and (folder / "include/cusparse.h").is_file():
            release = re.search(r"release (\d+\.\d+)", _said([str(folder / "bin/nvcc"), "--version"], context))
            if release and Version(release[1]).matches(wanted.series):
                return folder
    return None


def _own_gxx(context: Context, first: int, last: int) -> Path | None:
    """Return a g++ of an accepted version that has its gcc beside it."""
    versioned = (f"g++-{major}" for major in range(min(last, 16), first - 1, -1))
    for name in (*filter(None, [context.environ.get("CXX")]), "g++", *versioned):
        path = shutil.which(name, path=context.environ.get("PATH", ""))
        if path and "g++" in Path(path).name and "clang" not in path and gcc_beside(Path(path)).exists():
            major = re.match(r"\d+", _said([path, "-dumpversion"], context))
            if major and first <= int(major[0]) <= last:
                return Path(path)
    return None


def gcc_beside(gxx: Path) -> Path:
    return gxx.with_name(gxx.name.replace("g++", "gcc"))


def _said(command: list[str], context: Context) -> str:
    try:
        return output_of(command, _SECONDS, context.environ).decode(errors="replace")
    except NoAnswer:
        return ""

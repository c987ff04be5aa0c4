"""Lays out the compilers for one build: a folder that looks like a CUDA toolkit, and the variables that select it."""

import re
import shlex
import shutil
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from cudamend import in_target
from cudamend.catalog import building
from cudamend.index import conda_forge
from cudamend.installers.home import locked
from cudamend.installers.staging import Progress
from cudamend.model.words import file_size
from cudamend.planner.compiled.records import SourceBuild, Toolchain
from cudamend.planner.compiled.toolchain import READY, folder_of, gcc_beside
from cudamend.sources.machine.interpreter import Interpreter
from cudamend.system.files import text_of

# They would bring another toolkit, or another compiler's flags, into the build.
_DROPPED = re.compile(r"CUDA_INC_PATH|CUDNN_(?:HOME|PATH)|PYTORCH_NVCC|NVCC_\w+|LDSHARED|PYTHONSAFEPATH|UV_NO_BUILD\w*")


def fetch_compilers(toolchain: Toolchain, environ: Mapping[str, str], progress: Progress) -> Path:
    """Return the folder in cudamend's cache that holds conda-forge's part of the toolchain."""
    folder = folder_of(toolchain, environ)
    if not toolchain.conda.records:
        return folder
    work = folder.with_suffix(".download")
    with locked(work, lambda: progress.say("Waiting for another run of cudamend to fetch the compilers")):
        if not (folder / READY).exists():
            progress.say(f"Downloading the compilers from conda-forge ({file_size(toolchain.conda.size)})")
            shutil.rmtree(folder, ignore_errors=True)
            try:
                conda_forge.install(toolchain.conda, folder, work / "packages", environ)
            finally:
                shutil.rmtree(work / "packages", ignore_errors=True)
            (folder / READY).touch()
    return folder


def lay_out(
    name: str, build: SourceBuild, compilers: Path, python: Interpreter, folder: Path, lasting: bool = False
) -> dict[str, str]:
    """Fill `folder` with links and small scripts, and return the variables that make a build use them.

    A `lasting` one starts the compilers directly, so that it works without cudamend.
    """
    toolchain, sites = build.toolchain or Toolchain(), [Path(entry) for entry in python.path]
    programs, headers, libraries = folder / "bin", folder / "include", folder / "lib64"
    for part in (programs, headers, libraries):
        part.mkdir(parents=True)
    gxx = toolchain.gxx or next(compilers.glob("bin/*-g++"))
    standard = _standard(sites)
    _script(programs / "gcc", [gcc_beside(gxx)])
    for alias in ("g++", "c++"):
        _script(programs / alias, [gxx] if lasting else _stand_in(gxx, standard, ""))
    if toolchain.gxx is None:
        tools = {path.name.rpartition("-gnu-")[2]: path for path in compilers.glob("bin/*-gnu-*")}
        for tool in ("ar", "ld", "nm", "objcopy", "ranlib", "strip"):
            (programs / tool).symlink_to(tools[tool])
        _link(compilers.glob("include/crypt.h"), headers)
        # Debian's pyconfig.h includes one from this folder, where a compiler with its own system root does not look.
        for inner in Path("/usr/include").glob("*-linux-gnu/python3*"):
            _link([inner], headers / inner.parent.name)
    python_headers = next(compilers.glob("include/python3*"), None)
    variables = {
        "CC": str(programs / "gcc"),
        "CXX": str(programs / "g++"),
        "CPATH": ":".join(map(str, filter(None, (headers, python_headers)))),
        "MAX_JOBS": str(build.jobs),
        "CMAKE_BUILD_PARALLEL_LEVEL": str(build.jobs),
    }
    if build.capabilities:
        home = toolchain.toolkit or compilers
        targets = ",".join(str(capability).replace(".", "") for capability in build.capabilities)
        nvcc = home / "bin/nvcc"
        _script(programs / "nvcc", [nvcc] if lasting else _stand_in(nvcc, standard, targets))
        _link_cuda(home, sites, headers, libraries)
        variables |= dict.fromkeys(("CUDA_HOME", "CUDA_PATH"), str(folder)) | building.variables(build.capabilities)
        variables |= {"CUDACXX": str(programs / "nvcc"), "NVCC_THREADS": "1"}
        variables["LIBRARY_PATH"] = f"{libraries}:{libraries / 'stubs'}"
    return variables | dict(building.recipe(name).variables)


def without_other_toolkits(environ: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environ.items() if not _DROPPED.fullmatch(name)}


def _standard(sites: Iterable[Path]) -> int:
    """Return the C++ standard in which the installed framework compiles extensions."""
    source = next(filter(None, (text_of(site / building.EXTENSION_BUILDER) for site in sites)), "")
    return max(map(int, re.findall(r"['\"]-std=c\+\+([12]\d)['\"]", source)), default=0)


def _stand_in(compiler: Path, standard: int, targets: str) -> list[object]:
    script = Path(in_target.__file__).with_name("compiler.py")
    return [sys.executable, "-I", "-S", script, compiler, standard, targets]


def _script(file: Path, command: list[object]) -> None:
    file.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n', encoding="utf-8")
    file.chmod(0o755)


def _link_cuda(home: Path, sites: list[Path], headers: Path, libraries: Path) -> None:
    """Link the toolkit's files, and then those of NVIDIA's wheels, which add cuBLAS, cuDNN and the others."""
    roots = [*home.glob("targets/*")] or [home]
    roots += [root for site in sites for root in sorted(site.glob("nvidia/*"))]
    for root in roots:
        _link(root.glob("include/*"), headers)
        _link((*root.glob("lib64/*"), *root.glob("lib/*")), libraries)
    for file in sorted(libraries.glob("*.so.*")):  # the linker looks for a name without a version
        if not (plain := libraries / f"{file.name.partition('.so.')[0]}.so").is_symlink():
            plain.symlink_to(file)


def _link(files: Iterable[Path], folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for file in files:
        if not (folder / file.name).is_symlink():
            (folder / file.name).symlink_to(file)

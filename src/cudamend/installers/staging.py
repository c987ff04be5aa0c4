"""Downloading all that a plan needs into the journal's folder, before anything in the environment is touched."""

import contextlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from cudamend import frameworks
from cudamend.catalog import libraries
from cudamend.catalog.breaks import NOT_IN_A_BUILD
from cudamend.index import conda_forge
from cudamend.index.conda_forge import CondaPackage, Solution
from cudamend.index.resolve import Pin
from cudamend.index.sandbox import cache_folder
from cudamend.index.uv import UvFailed, uv_pip
from cudamend.installers import pip
from cudamend.installers.home import Home, RepairError
from cudamend.model.actions import Install
from cudamend.model.words import counted, file_size
from cudamend.planner.compiled import c_compiler
from cudamend.planner.repair.plan import Plan
from cudamend.planner.repair.supply import Supply
from cudamend.sources.machine.reader import Machine
from cudamend.sources.machine.repairs import LIBRARIES
from cudamend.system import native
from cudamend.system.files import existing_parent


class Progress(Protocol):
    def say(self, text: str) -> None: ...

    def bar(self, label: str, size: int) -> contextlib.AbstractContextManager[Callable[[int], None]]: ...


def make_sure_of_space(plan: Plan, folder: Path, environ: Mapping[str, str]) -> None:
    """Raise RepairError if disk space is short. uv's cache counts separately only if it is on another disk."""
    cache = environ.get("UV_CACHE_DIR") or cache_folder(environ)
    here, there = existing_parent(folder), existing_parent(Path(cache).absolute())
    needs = {here: plan.bytes_on_disk}
    if here.stat().st_dev != there.stat().st_dev:
        needs[there] = plan.wheel_bytes_on_disk
    for place, size in needs.items():
        if (free := shutil.disk_usage(place).free) < size:
            hint = "" if place == here else "; UV_CACHE_DIR moves the download cache"
            raise RepairError(
                f"this needs about {file_size(size)} on the disk of {place}, and {file_size(free)} are free{hint}"
            )


def stage(plan: Plan, machine: Machine, home: Home, staging: Path, progress: Progress) -> dict[Path, Path]:
    """Download and unpack the plan's files into `staging`. Return a map from each destination to its staged file."""
    put: dict[Path, Path] = {}
    supplied = (wheel for supply in plan.supplies if supply.in_site for wheel in supply.wheels)
    if in_site := [*plan.packages.install, *supplied]:
        prefix = staging / "packages"
        install_pins(in_site, ["--prefix", str(prefix)], plan.packages.backend, machine, progress)
        put |= destinations(prefix, home)
    for supply in plan.supplies:
        apart = staging / LIBRARIES
        if supply.wheels and not supply.in_site and not (apart / supply.folder).exists():
            install_pins(supply.wheels, ["--target", str(apart / supply.folder)], None, machine, progress)
        for package in supply.conda:
            if package.name != "libgomp" or machine.system.process().open("libgomp.so.1")[0].problem:
                folder = apart / f"{supply.conda[0].name}-{supply.conda[0].version}"
                _add_conda(package, supply, folder, staging, progress)
    if plan.c_compiler.records:
        _add_c_compiler(plan.c_compiler, staging, machine.environ, progress)
    put |= {home.site / file.relative_to(staging): file for file in _files(staging / LIBRARIES)}
    if plan.extra_files:
        plan.extra_files.lay_out(machine, (beside := staging / "extra"), progress.say)
        put |= {home.site / file.relative_to(beside): file for file in _files(beside)}
    return put


def destinations(prefix: Path, home: Home) -> dict[Path, Path]:
    """Return a map from its place in the environment to each file that was installed under `prefix`."""
    put = {}
    sites = sorted({info.parent for info in prefix.glob("**/*-packages/*.dist-info")})
    for file in _files(prefix):
        site = next((site for site in sites if file.is_relative_to(site)), None)
        # Records name scripts relative to the site folder, which is as deep in every layout.
        top = native.base_of(sites[0])
        put[home.site / file.relative_to(site) if site else home.base / file.relative_to(top)] = file
    return put


def install_wheel(wheel: Path, prefix: Path, machine: Machine) -> None:
    assert machine.interpreter
    install = pip.arguments(Install((str(wheel),), alone=True), for_uv=True)
    install += ["--no-cache", "--link-mode=copy", "--python", machine.interpreter.executable, "--prefix", str(prefix)]
    uv_pip(install, environ=machine.environ, prefix=machine.interpreter.prefix)
    (prefix / ".lock").unlink(missing_ok=True)


def install_pins(
    pins: Sequence[Pin], where: list[str], backend: str | None, machine: Machine, progress: Progress
) -> None:
    assert machine.interpreter
    progress.say(f"Downloading {counted(len(pins), 'package')}")
    # Plain == would also accept another build of that version.
    bundling = tuple(framework.name for framework in frameworks.BUNDLING)
    exact = tuple(f"{pin.name}{'===' if pin.name.startswith(bundling) else '=='}{pin.version}" for pin in pins)
    install = pip.arguments(Install(exact, alone=True, backend=backend), for_uv=True)
    install += ["--python", machine.interpreter.executable, *where]
    # A symbolic link would lead into this user's cache, which others may not read.
    environ = {name: value for name, value in machine.environ.items() if (name, value) != ("UV_LINK_MODE", "symlink")}
    _lending_to_builds(install, {pin.name: pin.version for pin in pins}, environ, machine.interpreter.prefix)
    Path(where[1], ".lock").unlink(missing_ok=True)


def _lending_to_builds(install: list[str], versions: Mapping[str, str], environ: dict[str, str], prefix: str) -> None:
    """Install, and try again if an old build script imports NumPy or the like without asking for it."""
    # It gets them all, since setuptools passes over a Cython source in silence where Cython is missing.
    lent = [f"{name}=={versions[name]}" if name in versions else name for name in map(str.lower, NOT_IN_A_BUILD)]
    borrowers: list[str] = []
    with tempfile.TemporaryDirectory(prefix="cudamend-", ignore_cleanup_errors=True) as folder:
        while True:
            try:
                uv_pip(install, environ=environ, prefix=prefix, folder=folder, progress=True)
                return
            except UvFailed as error:
                built = re.search(r"Failed to (?:download and )?build `([\w.-]+)==", str(error))
                is_lacking = any(f"No module named '{one}'" in str(error) for one in NOT_IN_A_BUILD)
                if not (built and is_lacking) or built[1] in borrowers:
                    raise
                borrowers.append(built[1])
            lines = (f"{json.dumps(package)} = {json.dumps(lent)}\n" for package in borrowers)
            (settings := Path(folder, "uv.toml")).write_text("[extra-build-dependencies]\n" + "".join(lines), "utf-8")
            if environ.get("UV_NO_CONFIG"):  # otherwise uv joins this file with the user's
                environ = {"UV_CONFIG_FILE": str(settings), **environ}


def _files(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
        yield from (Path(parent, name) for name in (*files, *links))


def _add_c_compiler(solution: Solution, staging: Path, environ: Mapping[str, str], progress: Progress) -> None:
    progress.say(f"Downloading the compiler's files from conda-forge ({file_size(solution.size)})")
    conda_forge.install(solution, folder := staging / c_compiler.FOLDER, staging / "conda-packages", environ)
    # Of conda-forge's Python only the headers are needed.
    for unused in (*folder.glob("lib/python3.*"), folder / "share", folder / "conda-meta"):
        unused.unlink() if unused.is_symlink() else shutil.rmtree(unused, ignore_errors=True)


def _add_conda(package: CondaPackage, supply: Supply, folder: Path, staging: Path, progress: Progress) -> None:
    """Download a conda package, and put its libraries in `folder`. Of the huge toolkit, only those that are needed."""
    work = staging / "conda"
    with progress.bar(f"Downloading {package.name} {package.version}", package.size) as advance:
        conda_forge.unpack(package, work, advance)
    wanted = {*supply.components, *(["cublaslt", "cupti"] if "cublas" in supply.components else [])}
    (folder / "lib").mkdir(parents=True, exist_ok=True)
    kept = []
    for file in sorted(work.glob("files/lib/*.so*")):
        name = libraries.parse(file.name)
        unused = file.name.startswith(("libcusolverMg", "libcufftw"))
        if package.name != "cudatoolkit" or (name and name.component.partition("-")[0] in wanted and not unused):
            file.rename(folder / "lib" / file.name)
            kept.append(f"lib/{file.name}")
    for bitcode in work.glob("files/lib/libdevice.10.bc"):
        (folder / "nvvm/libdevice").mkdir(parents=True, exist_ok=True)
        bitcode.rename(folder / "nvvm/libdevice" / bitcode.name)
    if (licences := work / "files/info/licenses").is_dir():
        shutil.copytree(licences, folder / "licenses" / package.name, dirs_exist_ok=True)
    # `check` names a library's package from this record.
    (folder / "conda-meta").mkdir(exist_ok=True)
    record = folder / "conda-meta" / f"{package.name}-{package.version}-{package.build}.json"
    record.write_text(json.dumps({"files": kept}), encoding="ascii")
    shutil.rmtree(work)

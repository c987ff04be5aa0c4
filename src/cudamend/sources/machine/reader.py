"""From the live machine to a Stack."""

import os
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cudamend.loaders.elf import Damaged, Foreign
from cudamend.loaders.linux import LinuxProcess, LinuxSystem
from cudamend.model.findings import InputError
from cudamend.model.merge import merge
from cudamend.model.stack import Fact, Inspection, Origin, Platform, Stack
from cudamend.model.version import Version
from cudamend.sources.machine import host, interpreter
from cudamend.sources.machine.child import NoAnswer
from cudamend.sources.machine.driver import read_driver
from cudamend.sources.machine.environment import MODULES, Environment
from cudamend.sources.machine.interpreter import Interpreter


def read(python: str | None = None, root: Path = Path("/"), environ: Mapping[str, str] = os.environ) -> Stack:
    """`root` stands for / wherever the system's own files are read, so that tests can lay out a machine."""
    if sys.platform != "linux":
        raise InputError("examining a machine works on Linux and WSL2 only; here, use `cudamend explain` on a log")
    active = interpreter.active_python(environ)
    chosen = interpreter.chosen_python(python, environ) if python is not None else active
    found, system, gaps = _start(chosen, root, environ)
    variables = found.environ if found else environ
    process = LinuxProcess(system)
    driver_files = (process.open("libcuda.so.1")[0], process.open("libnvidia-ml.so.1")[0])
    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(read_driver, *driver_files, root, _for_driver(environ, variables))
        packages = Environment(found, system, root).read() if found else Stack()
        driver, gpus, driver_gaps = asking.result()
    origin = Origin(chosen or "PATH", None, f"Python {found.version}" if found else "")
    traits = host.read_traits(root, variables)
    conda = found and os.path.isdir(f"{found.prefix}/conda-meta")
    platform = Platform(
        os=Fact("linux", Origin("system", None, "Linux")),
        distribution=host.read_distribution(root),
        python=Fact(Version(found.version).series, origin) if found else None,
        interpreter=Fact(chosen, origin) if chosen and (chosen != active or Path(chosen).name != "python") else None,
        installer=Fact("uv", origin) if found and not packages.package("pip") and not conda else None,
        traits=(*traits, Fact("conda", origin)) if conda else traits,
    )
    inspection = merge(
        host.read_memory(root), Inspection(python=found.executable if found else chosen, gaps=(*gaps, *driver_gaps))
    )
    return merge(Stack(platform, gpus, driver, settings=host.read_settings(variables), inspection=inspection), packages)


def _start(
    python: str | None, root: Path, environ: Mapping[str, str]
) -> tuple[Interpreter | None, LinuxSystem, list[str]]:
    """The interpreter and its loader. If it is broken, the driver is looked for as cudamend's Python would."""
    reason = "No Python was found on PATH (name one with --python)"
    if python:
        try:
            found = interpreter.ask(python, MODULES, environ)
            return found, LinuxSystem(found.binary, found.environ, root), []
        except NoAnswer as failure:
            reason = f"{python} is not a working Python 3.6 or later: it {failure}"
        except (OSError, Damaged, Foreign):
            reason = f"{python} is not a 64-bit program that can be read"
    return None, LinuxSystem(os.path.realpath(sys.executable), environ, root), [f"{reason}. No packages were examined"]


def _for_driver(environ: Mapping[str, str], variables: Mapping[str, str]) -> dict[str, str]:
    """The driver is asked by cudamend's own Python, under the CUDA variables that the target's start-up leaves."""
    return {**environ, **{name: value for name, value in variables.items() if name.startswith("CUDA_")}}

"""Making the environment. If that fails, the folder is left as it was found."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from uv import find_uv_bin

from cudamend.commands.setup.order import Order
from cudamend.commands.setup.solver import Design
from cudamend.findings.addons.compiled_parts import FFMPEG_MISSING
from cudamend.frameworks import FRAMEWORKS
from cudamend.installers import transaction
from cudamend.installers.apply import make_changes
from cudamend.installers.home import RepairError, homes, locked
from cudamend.installers.interrupts import ending_politely, uninterrupted
from cudamend.installers.staging import Progress, make_sure_of_space
from cudamend.model.report import InputError
from cudamend.planner.repair.errors import errors
from cudamend.sources.machine.cpu_mark import mark_for_cpu
from cudamend.sources.machine.reader import Machine
from cudamend.sources.machine.repairs import JOURNALS
from cudamend.system.files import may_write
from cudamend.tfod import setup as tfod

_UNFINISHED = "setup-unfinished"  # marks a folder that holds only an interrupted build


def make_sure_it_is_free(folder: Path) -> None:
    if os.path.lexists(folder) and not folder.is_dir():
        raise InputError(f"{folder} exists, and is not a folder")
    if not may_write(folder) or any(os.path.lexists(parent) and not parent.is_dir() for parent in folder.parents):
        raise InputError(f"this user cannot make or fill the folder {folder}")
    if folder.is_dir() and not (folder / JOURNALS / _UNFINISHED).exists():
        ours = (folder / JOURNALS, folder / JOURNALS / "lock")
        if any(entry not in ours for entry in (*folder.iterdir(), *folder.glob(f"{JOURNALS}/*"))):
            raise InputError(f"{folder} {_holding(folder)}, and is left alone. Name a new folder with --dir")


def _holding(folder: Path) -> str:
    if folder.samefile(sys.prefix):  # as in cudamend's own clone, where `fix` would have nothing to repair
        return "is the environment that cudamend itself runs from"
    return (
        "holds an environment, which `cudamend fix` can repair" if (folder / "pyvenv.cfg").exists() else "is not empty"
    )


def build(
    order: Order, design: Design, folder: Path, environ: Mapping[str, str], progress: Progress, root: Path
) -> Machine:
    """Build the environment in `folder` under a lock, with the Object Detection API if the plan has it."""
    make_sure_of_space(design.plan, folder, environ)
    marker = folder / JOURNALS / _UNFINISHED
    with locked(marker.parent, lambda: progress.say("Waiting for another run of cudamend")):
        make_sure_it_is_free(folder)
        try:
            with ending_politely():
                marker.touch()
                _empty(folder)
                machine = _install(order, design, folder, environ, progress, root)
                tfod.finish(design.plan, folder, progress.say, machine)
                if order.cpu:
                    mark_for_cpu(folder, machine.stack())
                marker.unlink()
                return machine
        except BaseException:
            with uninterrupted():
                _empty(folder)
                marker.unlink(missing_ok=True)
            raise


@contextmanager
def removed_on_failure(folder: Path, was_there: bool) -> Iterator[None]:
    """Guard the work on an environment that has just been built, and that takes the lock for itself."""
    marker = folder / JOURNALS / _UNFINISHED
    try:
        with ending_politely():
            marker.parent.mkdir(exist_ok=True)
            marker.touch()
            yield
            marker.unlink()
    except BaseException:
        with uninterrupted(), locked(marker.parent, lambda: None):
            _empty(folder)
            marker.unlink(missing_ok=True)
        for made in (marker.parent,) if was_there else (marker.parent, folder):
            with suppress(OSError):
                made.rmdir()
        raise


def _empty(folder: Path) -> None:
    journals = folder / JOURNALS
    for entry in (*folder.iterdir(), *journals.iterdir()):
        if entry in (journals, journals / "lock", journals / _UNFINISHED):
            continue
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
        else:
            entry.unlink()


def _install(
    order: Order, design: Design, folder: Path, environ: Mapping[str, str], progress: Progress, root: Path
) -> Machine:
    python = design.python
    progress.say(f"Making the environment with Python {python.version}")
    uv_venv = [find_uv_bin(), "venv", "--quiet", "--no-project", "--allow-existing"]
    command = [*uv_venv, "--python", python.path or str(python.version), str(folder)]
    made = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, env=environ, encoding="utf-8", errors="replace"
    )
    if made.returncode:
        advice = "" if python.path else f". Install Python {python.version} yourself, and run this again"
        raise RepairError(f"the environment could not be made: {' '.join(made.stderr.split())}{advice}")
    # A PYTHONPATH of the user's must not pass for a part of the new environment.
    own = {name: value for name, value in environ.items() if name not in ("PYTHONPATH", "PYTHONHOME")}
    machine = Machine(str(folder), root, own, order.hardware)
    if machine.interpreter is None:
        raise RepairError("the new environment's Python does not start")
    home = homes(machine.interpreter)[0]
    journal = transaction.begin(home, ())
    outcome = make_changes(design.plan._replace(extra_files=None), machine, home, journal, progress)
    journal.discard()
    for name, startup in outcome.startups.items():
        if startup.error:
            raise RepairError(f"{FRAMEWORKS[name].title} does not import: {startup.error}")
    for found in () if order.cpu else errors(outcome.machine.stack()):
        # The others are about this shell or this machine, not about the environment.
        if found.subject and found.fault is not FFMPEG_MISSING:
            raise RepairError(f"the new environment does not pass the check: {found.sentence}")
    return outcome.machine.again()

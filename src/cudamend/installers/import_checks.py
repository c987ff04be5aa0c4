"""Imports the packages that a repair could break, before and after it, in child processes."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from cudamend import in_target
from cudamend.frameworks import MEMORY_GROWTH
from cudamend.installers.home import RepairError
from cudamend.installers.staging import Progress
from cudamend.model.words import first_of
from cudamend.planner.repair.dependents import modules_of
from cudamend.planner.repair.inventory import Inventory
from cudamend.planner.repair.plan import Plan
from cudamend.sources.machine.child import NoAnswer, follow
from cudamend.sources.machine.reader import Machine

SECONDS = 180  # for each module: a first import without bytecode, from a network disk
_TOGETHER = 16  # they share the seconds that their framework's import takes, and the process stays small


class _Import(Struct):
    error: str


def that_import(plan: Plan, machine: Machine, progress: Progress) -> list[str]:
    """Return those of the plan's modules that import now."""
    if plan.imports:
        progress.say(f"Trying the imports as they are: {first_of(plan.imports, 4)}")
    return [module for module, error in _errors(plan.imports, machine).items() if not error]


def verify(modules: Sequence[str], machine: Machine, progress: Progress) -> None:
    """Raise RepairError if one of these modules does not import."""
    if modules:
        progress.say(f"Importing again: {first_of(modules, 4)}")
    for module, error in _errors(modules, machine).items():
        # It may have failed only through a neighbour in its process.
        if error and (len(modules) == 1 or (error := _errors([module], machine)[module])):
            raise RepairError(
                f"after the change, {module} no longer imported ({error}). Mend that cause, or uninstall the package "
                "to repair without it, and run this again"
            )


def of_mended(plan: Plan, machine: Machine, progress: Progress) -> list[str]:
    """Import the packages that were at fault, and return a sentence for each that still fails."""
    assert machine.interpreter
    inventory = Inventory(machine.interpreter.path) if plan.mended else Inventory()
    copies = (inventory.copies[name][0] for name in plan.mended if name in inventory.copies)
    of_add_ons = (module for copy in copies for module in modules_of(inventory, copy))
    modules = list(dict.fromkeys((*of_add_ons, *plan.failed_modules)))
    if modules:
        progress.say(f"Importing {first_of(modules, 4)}")
    return [f"{module} still does not import: {error}" for module, error in _errors(modules, machine).items() if error]


def _errors(modules: Sequence[str], machine: Machine) -> dict[str, str]:
    """Return each module's error, or an empty text. After a crash or a hang, a new process takes the rest."""
    assert machine.python
    script = str(Path(in_target.__file__).with_name("import_each.py"))
    environ = {**machine.environ, **dict(MEMORY_GROWTH.values())}
    answers: list[_Import] = []
    while batch := modules[len(answers) : len(answers) + _TOGETHER]:
        expected = len(answers) + len(batch)
        with tempfile.TemporaryDirectory(prefix="cudamend-", ignore_cleanup_errors=True) as folder:
            try:
                end = follow([machine.python, "-B", script, folder, *batch], SECONDS, environ, _Import, answers.append)
            except NoAnswer as failure:
                raise RepairError(f"Python {failure}") from None
        if len(answers) < expected:
            answers.append(_Import(f"it took over {SECONDS} seconds" if end.code is None else "it ended Python"))
    return {module: answer.error for module, answer in zip(modules, answers, strict=False)}

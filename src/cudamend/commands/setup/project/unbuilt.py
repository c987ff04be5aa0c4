"""Does without a requirement that cannot be built, where the project's first script is not seen to need it."""

from collections.abc import Callable, Mapping
from contextlib import suppress

from packaging.utils import canonicalize_name

from cudamend.commands.setup.project.requirements import is_gpu_layer
from cudamend.commands.setup.project.solver import ProjectDesign
from cudamend.index.resolve import Pin, Unresolvable
from cudamend.index.uv import UvFailed
from cudamend.installers.apply import in_words
from cudamend.installers.home import RepairError
from cudamend.model.words import all_of
from cudamend.planner.repair.context import Context
from cudamend.planner.repair.plan import Plan
from cudamend.sources.machine.reader import Machine
from cudamend.sources.project.code import KNOWN, Code

_MOST_FAILURES = 3


def build_without(
    build: Callable[[Plan], Machine], found: ProjectDesign, code: Code, change_versions: bool
) -> tuple[Machine, list[str]]:
    """Build the plan, or else what is left of it. Return a sentence too for each thing that is left out."""
    plan, wanted, said = found.design.plan, found.wanted.wanted, list[str]()
    while True:
        try:
            return build(plan), said
        except UvFailed as error:
            failed = error.unbuilt
            pins = _graph(plan, found.context) if failed else {}
            gone = _with_askers(failed, pins) if failed and failed in pins else set()
            # The graph is without extras, so what only an extra brings has no asker in it.
            names = sorted(name for name in gone if name in wanted or not pins[name].required_by)
            is_needed = any(is_gpu_layer(name) or _is_imported(name, code) for name in gone)
            if is_needed or not names or len(said) >= _MOST_FAILURES:
                raise
            if not change_versions:
                advice = f"With --change-versions, {all_of(names)} would be left out"
                raise RepairError(f"{in_words(error)}. {advice}") from None
            said.append(f"The environment lacks {all_of(names)}, because {in_words(error)}")
        brought = [pin for pin in pins.values() if pin.required_by and pin.name not in (*wanted, "pip", "setuptools")]
        while unused := {pin.name for pin in brought if gone.issuperset(pin.required_by)} - gone:
            gone |= unused
        kept = tuple(pin for pin in plan.packages.install if pin.name not in gone)
        plan = plan._replace(packages=plan.packages._replace(install=kept))


def _graph(plan: Plan, context: Context) -> dict[str, Pin]:
    """Return the plan's pins, each with those that ask for it."""
    exact = [f"{pin.name}=={pin.version}" for pin in plan.packages.install]
    with suppress(Unresolvable):
        return context.resolve(exact, backend=plan.packages.backend).pins
    return {}


def _with_askers(name: str, pins: Mapping[str, Pin]) -> set[str]:
    found = [name]
    for one in found:
        found += [asker for asker in pins[one].required_by if asker in pins and asker not in found]
    return set(found)


def _is_imported(name: str, code: Code) -> bool:
    """A distribution's name often adds a word to its module's, as cuml-cu11 does."""
    tops = {wanted.top for wanted, origin in code.imports if origin in code.of_main}
    return any(KNOWN.get(top) == name or f"-{canonicalize_name(top)}-" in f"-{name}-" for top in tops)

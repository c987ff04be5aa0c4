"""The releases that a project's instructions give today, and those among them that will not build."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date
from typing import NamedTuple

from cudamend.catalog import breaks
from cudamend.catalog.building import FRAMEWORK
from cudamend.commands.setup.project import period
from cudamend.commands.setup.project.requirements import Requirements, comes_with_framework
from cudamend.index.resolve import IndexUnreachable, Pin, Resolution, Unresolvable
from cudamend.index.sizes import with_sizes
from cudamend.index.source_trees import SourceTree, read_source
from cudamend.model.stack import Origin
from cudamend.model.version import Version
from cudamend.planner.compiled.source import source_of_pin
from cudamend.planner.repair.context import Context
from cudamend.sources.project.declared import Declared
from cudamend.sources.recipe import build_script

_LARGEST_SOURCE = 20 << 20
_TOOLS = {"ninja", "patchelf", "setuptools"}  # conda's other packages may bring what a build needs


class FailingBuild(NamedTuple):
    summary: str
    origin: Origin
    sure: bool


def resolved(declared: Declared, context: Context, as_of: date | None, predicted: Mapping[str, str]) -> Resolution:
    """Keep to the `predicted` releases. Raises Unresolvable. What conda installs, and the index lacks, is no reason."""
    prefer = {**predicted, **declared.locked}
    wanted = Requirements.of(declared)
    texts = {name: wanted.text(name) for name in wanted.wanted}
    texts = {
        name: text for name, text in texts.items() if not (name in declared.of_conda and comes_with_framework(name))
    }
    while True:
        try:
            return context.resolve(
                list(texts.values()), prefer=prefer, as_of=as_of, files=True, overrides=declared.overrides
            )
        except Unresolvable as error:
            name = error.absent or next(iter(error.names_among(texts)), "")
            is_lacking = error.absent or error.lacks_wheel or re.search(r"no versions? of|is available", str(error))
            if not (is_lacking and name in declared.of_conda and name in texts):
                raise
            if texts[name] == name:
                del texts[name]
            else:
                texts[name] = name


def failing_builds(
    declared: Declared, pins: Mapping[str, Pin], context: Context, assumed: str
) -> Iterator[FailingBuild]:
    origins = {one.name: one.origin for one in declared.requirements}
    for pin in (pin for pin in pins.values() if pin.from_source and pin.name not in declared.of_conda):
        # Another requirement may have brought it, and then the file as a whole is quoted.
        origin = origins.get(pin.name) or Origin(declared.requirements[0].origin.source, None, pin.name)
        lacks = f"{pin.name} {pin.version} has no wheel{assumed or f' for Python {context.target.python}'}"
        if needs := breaks.HARD_TO_COMPILE.get(pin.name):
            yield FailingBuild(f"{lacks}, and compiling it takes {needs}", origin, declared.of_conda <= _TOOLS)
        elif reason := _stops(_source(context, pin), context):
            yield FailingBuild(f"The setup.py of {pin.name} {pin.version} {reason}", origin, declared.is_isolated)
        elif period.has_other_wheels(context, pin):
            yield FailingBuild(f"{lacks}, and compiling it usually fails", origin, False)
    for folder in declared.packages:
        with suppress(Unresolvable):
            tree, origin = read_source(folder), Origin(str(folder / "setup.py"), None, "")
            if reason := _stops(tree, context):
                yield FailingBuild(f"The project's setup.py {reason}", origin, declared.is_isolated)
            elif declared.is_isolated and _lacks_framework(tree):
                summary = f"The project's setup.py needs {FRAMEWORK}, which the isolated environment of its build lacks"
                yield FailingBuild(summary, origin, _is_always_isolated(declared, tree, context.target.python))


def _lacks_framework(tree: SourceTree) -> bool:
    asked = " ".join(tree.build_requires).lower()
    if FRAMEWORK in asked or (asked and "setuptools" not in asked):
        return False
    needs = build_script.needs(tree.script, {}, None, None)
    return bool(needs and needs.imports_framework)


def _is_always_isolated(declared: Declared, tree: SourceTree, python: Version) -> bool:
    """The pip of an older Python runs a lone setup.py in place, where an earlier step may have put the framework."""
    return bool(tree.build_requires) or not python.below("3.10" if declared.is_python_of_conda else "3.11")


def _source(context: Context, pin: Pin) -> SourceTree:
    (pin,) = with_sizes([pin])
    with suppress(Unresolvable, IndexUnreachable):
        if (pin.size or 0) <= _LARGEST_SOURCE and (place := source_of_pin(context, pin).place):
            return read_source(place)
    return SourceTree()


def _stops(tree: SourceTree, context: Context) -> str | None:
    """Return why the script cannot start in the empty environment in which pip builds."""
    asked = " ".join(tree.build_requires).lower()
    if asked and "setuptools" not in asked:
        return None  # another backend may never run the script
    for module in breaks.NOT_IN_A_BUILD:
        if tree.imports(module) and not asked and "fetch_build_eggs" not in tree.script:
            return f"imports {module}, which the isolated environment of its build does not have"
    if tree.imports("pkg_resources") and "<" not in asked and "==" not in asked:
        newest = context.resolve(["setuptools"], dependencies=False).pins["setuptools"].version
        if not Version(newest).below(breaks.WITHOUT_PKG_RESOURCES):
            return f"imports pkg_resources, and is built with setuptools {newest}, which does not have that"
    return None

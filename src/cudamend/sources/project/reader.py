"""All that is known of a project before any index is asked."""

from datetime import date
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from cudamend.model.report import InputError
from cudamend.sources.project import code, history, recipes
from cudamend.sources.project.code import Code
from cudamend.sources.project.declared import Declared
from cudamend.sources.recipe.bases import RecipeContext
from cudamend.sources.recipe.files import Files
from cudamend.sources.recipe.resolver import Resolver


class Project(NamedTuple):
    declared: Declared
    code: Code
    day: date
    day_from: str


def _place_clones(declared: Declared, found: Code) -> None:
    """A clone that the README does not install is a requirement if the code imports it. Else it may be data."""
    imported = {canonicalize_name(wanted.top) for wanted, _ in found.imports}
    for clone in declared.clones.values():
        if any(one.name == clone.name for one in declared.repositories):
            continue
        if clone.name in imported:
            declared.repositories.append(clone)
        else:
            declared.left_to_user.append(clone.origin)


def read_project(folder: Path, named: tuple[Path, ...]) -> Project:
    declared = recipes.read(RecipeContext(Files(), Resolver(None)), folder, named)
    found = code.read(declared)
    if not (declared.requirements or found.entries):
        where = f"{named[0]} names no requirement" if named else f"{folder} holds no Python project"
        raise InputError(f"{where}: no requirements, and no Python code, were found")
    _place_clones(declared, found)
    return Project(declared, found, *history.last_worked_on(declared))

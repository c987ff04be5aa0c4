"""What a project declares, in whichever of its recipes."""

import re
from dataclasses import dataclass, field
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

from cudamend.catalog.modules import DISTRIBUTIONS
from cudamend.model.report import InputError
from cudamend.model.stack import Fact, Origin
from cudamend.model.version import Version
from cudamend.sources.recipe.requirements import exact
from cudamend.sources.recipe.system import WrittenRequirement


class Repository(NamedTuple):
    """A requirement that is an address."""

    name: str
    address: str
    origin: Origin

    @property
    def is_head_of_known_package(self) -> bool:
        """Whether it names no commit, of a package that its makers also publish on the index."""
        at_head = re.fullmatch(r"git\+\w+://[^@#]+(?:@(?:main|master))?(?:#.*)?", self.address)
        return bool(at_head) and self.name in DISTRIBUTIONS.values()


class CondaSpec(NamedTuple):
    name: str  # as conda spells it
    canonical: str
    versions: str  # in pip's form
    text: str
    origin: Origin


@dataclass
class Declared:
    folder: Path
    requirements: list[WrittenRequirement] = field(default_factory=list)
    of_conda: set[str] = field(default_factory=set)  # the requirements that were conda's, by their name on the index
    conda: list[CondaSpec] = field(default_factory=list)  # all that it asks of conda, but Python
    programs: list[str] = field(default_factory=list)  # conda's packages that are no Python packages
    repositories: list[Repository] = field(default_factory=list)
    clones: dict[Path, Repository] = field(default_factory=dict)  # others that its README clones, by their folder
    packages: list[Path] = field(default_factory=list)  # its own folders that are installed
    switches: dict[Path, list[str]] = field(default_factory=dict)  # that the README gives to a package's setup.py
    absent: list[tuple[str, Origin]] = field(default_factory=list)  # those that are named and empty: submodules
    left_to_user: list[Origin] = field(default_factory=list)  # commands that build in place, or skip requirements
    undecided: list[Origin] = field(default_factory=list)  # a script's installs that depend on what it finds
    locked: dict[str, str] = field(default_factory=dict)
    overrides: list[str] = field(default_factory=list)
    python: Fact[Version] | None = None
    python_range: str = ""
    indexes: list[Fact[str]] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)  # that were read
    environment: Path | None = None  # conda's file, if one was read
    started: list[str] = field(default_factory=list)  # the scripts and modules that its README starts
    imported: list[str] = field(default_factory=list)  # the dotted names that its README's examples import
    mentioned: set[str] = field(default_factory=set)  # the words of all its README's install commands, optional or not
    is_isolated: bool = True  # no command builds a package in the environment itself

    @property
    def is_python_of_conda(self) -> bool:
        """Whether a command of conda's makes the environment, which then has today's pip and setuptools."""
        return bool(self.python and re.search(r"conda|mamba", self.python.origin.text))


def refuse_contradictions(wanted: list[WrittenRequirement]) -> None:
    by_name: dict[str, list[WrittenRequirement]] = {}
    for one in wanted:
        if not one.requirement.marker:
            by_name.setdefault(one.name, []).append(one)
    for one, other in (pair for same in by_name.values() for pair in permutations(same[:10], 2)):
        version = exact(one)
        if (
            version
            and f"=={version}" == str(one.requirement.specifier)
            and not other.requirement.specifier.contains(version, True)
        ):
            first, second = (
                f"{side.origin.source}, line {side.origin.line}, asks for {side.requirement}" for side in (one, other)
            )
            advice = (
                "Correct one of them"
                if one.origin.source == other.origin.source
                else "Name the file to follow with `setup -r FILE`"
            )
            raise InputError(f"the recipes contradict each other: {first}, and {second}. {advice}")

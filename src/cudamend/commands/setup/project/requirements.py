"""A project's requirements as the solver goes on to loosen them, with a reason for each departure."""

import os
import re
from collections.abc import Container, Iterator, Mapping
from ctypes.util import find_library
from dataclasses import dataclass, field, replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from cudamend import frameworks
from cudamend.catalog import addons
from cudamend.catalog.libraries import is_library_wheel
from cudamend.catalog.modules import NEEDS_OF_SYSTEM
from cudamend.planner.repair.versions import allows
from cudamend.sources.project.declared import Declared


def comes_with_framework(name: str) -> bool:
    """Whether the chosen build decides this package, so that the project's word on it is passed over."""
    return is_library_wheel(name) or bool(frameworks.providing(name) or re.fullmatch(addons.PARTS_OF_A_BUILD, name))


def is_gpu_layer(name: str) -> bool:
    return comes_with_framework(name) or name in addons.ADD_ONS


def lacking_of_system(packages: Container[str]) -> dict[str, str]:
    """Return a sentence for each of the packages that cannot start on this machine."""
    return {
        name: f"{name} needs {what}, which no wheel brings and which was not found here"
        for name, (what, library, folder) in NEEDS_OF_SYSTEM.items()
        if name in packages and not (find_library(library) or (folder and os.path.isdir(os.path.expanduser(folder))))
    }


@dataclass
class Requirements:
    wanted: dict[str, Requirement]
    loosened: dict[str, str] = field(default_factory=dict)  # why each pin is not kept
    limits: dict[str, str] = field(default_factory=dict)  # releases that were stepped back to
    solved: dict[str, str] = field(default_factory=dict)  # the releases that conda's solver picked
    left_out: list[str] = field(default_factory=list)  # a sentence for each requirement or lock that is given up
    notes: list[str] = field(default_factory=list)
    lacks_wheels: set[str] = field(default_factory=set)  # the pins that were given up, and another Python may keep

    @classmethod
    def of(cls, declared: Declared) -> "Requirements":
        wanted: dict[str, Requirement] = {}
        for one in declared.requirements:
            same = wanted.setdefault(one.name, Requirement(one.name))
            same.extras |= one.requirement.extras
            if one.requirement.specifier and not (one.requirement.marker and same.specifier):
                # In conda's files, pip runs last.
                same.specifier = one.requirement.specifier & (
                    SpecifierSet() if one.name in declared.of_conda else same.specifier
                )
        for name, version in declared.locked.items():
            if name in wanted and allows(wanted[name], version) and not frameworks.providing(name):
                wanted[name].specifier = SpecifierSet(f"=={version}")
        return cls(wanted)

    def copy(self) -> "Requirements":
        return replace(
            self, wanted=dict(self.wanted), loosened=dict(self.loosened), limits=dict(self.limits), notes=[*self.notes],
            left_out=[*self.left_out], lacks_wheels={*self.lacks_wheels},
        )  # fmt: skip

    def text(self, name: str) -> str:
        one = self.wanted[name]
        extras = f"[{','.join(sorted(one.extras))}]" if one.extras and not frameworks.providing(name) else ""
        return f"{name}{extras}{'' if name in self.loosened else one.specifier}"

    def others(self) -> list[str]:
        return [self.text(name) for name in self.wanted if not comes_with_framework(name)]

    def is_pinned(self, name: str) -> bool:
        return name in self.wanted and bool(self.wanted[name].specifier) and name not in self.loosened

    def allowed_of(self, framework: frameworks.Framework) -> SpecifierSet:
        own = (
            one.specifier
            for name, one in self.wanted.items()
            if name == framework.name
            or (name.startswith(f"{framework.name}-") and frameworks.providing(name) is framework)
        )
        return next(filter(None, own), SpecifierSet())

    def departures(self, versions: Mapping[str, str], moved: Mapping[str, str]) -> Iterator[str]:
        """Yield a sentence for each pin that these versions break. `moved` says why a framework is another."""
        yield from self.left_out
        for name, one in self.wanted.items():
            owner = frameworks.providing(name)
            twins = (owner.name, *owner.twins) if owner else ()
            version = next(filter(None, map(versions.get, (name, *twins))), None)
            if version and not allows(one, version.partition("+")[0]) and not is_library_wheel(name):
                reason = self.loosened.get(name) or moved.get(
                    name if owner is None else owner.name, "it goes with the framework"
                )
                yield f"{name} {version} in place of {name}{one.specifier}: {reason}"

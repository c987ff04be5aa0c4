"""Starts a project on paper: follows its imports through the chosen wheels, and finds those that would fail."""

from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from typing import NamedTuple

from packaging.utils import canonicalize_name

from cudamend.catalog import breaks
from cudamend.catalog.dependencies import REMOVED_FROM_PYTHON
from cudamend.catalog.libraries import is_library_wheel
from cudamend.catalog.modules import DISTRIBUTIONS, OPENCV
from cudamend.frameworks import providing
from cudamend.index.resolve import Pin
from cudamend.model.stack import Origin
from cudamend.model.version import Version
from cudamend.sources.names.imports import Import, Reached, missing, reached
from cudamend.sources.names.modules import Modules
from cudamend.sources.project.code import KNOWN, is_among
from cudamend.sources.project.reader import Project
from cudamend.sources.project.wheels import WheelModules

_MODULE_OF = {name: module for module, name in DISTRIBUTIONS.items()}


class BrokenImport(NamedTuple):
    wanted: Import
    provider: str  # the distribution that lacks it, or is too new
    asker: str | None  # None for the project's own code
    asker_module: str
    start: Origin  # the line of the project that leads there
    below: str = ""  # the provider's first release that breaks it, if that is known
    because: str = ""  # what is wrong with the asker, if no name is missing


class Trial:
    def __init__(self, wheels: WheelModules, pins: Iterable[Pin], project: Project) -> None:
        self._wheels, self._pins, self._project = wheels, {pin.name: pin for pin in pins}, project
        self._provider = cache(self._find_provider)

    def _candidates(self, top: str) -> list[Pin]:
        """Return the chosen releases whose names suggest this module, as ffmpeg-python does, the likeliest first."""
        name = DISTRIBUTIONS.get(top) or canonicalize_name(top)
        alike = OPENCV if name in OPENCV else (f"py{name}", f"python-{name}", f"{name}-python", f"{name}-pytorch")
        return [self._pins[one] for one in dict.fromkeys((name, *alike)) if one in self._pins]

    def _find_provider(self, top: str) -> tuple[str, Modules] | None:
        opened = ((pin.name, self._wheels.modules(pin)) for pin in self._candidates(top))
        return next(((name, modules) for name, modules in opened if modules and modules.file_of(top)), None)

    @cached_property
    def _reached(self) -> list[Reached]:
        """The imports of the code, and then those of each requirement's own module."""
        code, declared = self._project.code, self._project.declared
        own = [
            (Import(_MODULE_OF.get(one.name, one.name.replace("-", "_")), ""), one.origin)
            for one in declared.requirements
        ]
        self._wheels.fetch({pin for wanted, _ in (*code.imports, *own) for pin in self._candidates(wanted.top)})
        starts = [*code.imports, *(start for start in own if self._provider(start[0].top))]
        supplied = tuple(f"{path}." for path in code.patched)
        return [one for one in reached(starts, self._provider) if not f"{one.wanted.path}.".startswith(supplied)]

    def broken(self) -> list[BrokenImport]:
        """Return the first broken import between each two distributions."""
        found: dict[tuple[str, str | None], BrokenImport] = {}
        for one in self._reached:
            for broken in (*self._too_new(one), *self._missing_name(one)):
                found.setdefault((broken.provider, broken.asker), broken)
        return list(found.values())

    def leading_to(self, name: str) -> Origin | None:
        """Return the first line of the code or of a recipe that leads to an import of this distribution."""
        return next((one.start for one in self._reached if canonicalize_name(one.wanted.top) == name), None)

    def _missing_name(self, one: Reached) -> Iterator[BrokenImport]:
        owner = self._provider(one.wanted.top)
        if owner and owner[0] != one.asker and (wanted := missing(owner[1], one.wanted)):
            yield BrokenImport(wanted, owner[0], *one[1:])

    def _has(self, name: str, first: str) -> bool:
        return name in self._pins and not Version(self._pins[name].version).below(first)

    def _too_new(self, one: Reached) -> Iterator[BrokenImport]:
        wanted, name = one.wanted, one.wanted.name.partition(".")[0]
        gone = breaks.GONE_FROM_NUMPY.get(name) if wanted.module == "numpy" and one.asker != "numpy" else None
        if gone and self._has("numpy", gone):
            yield BrokenImport(wanted._replace(name=name), "numpy", *one[1:], gone)
        for pin in self._candidates(wanted.top)[:1] if self._has("numpy", "2") else ():
            first = breaks.FIRST_FOR_NUMPY_2.get(pin.name)
            if first and not (pin.from_source or self._has(pin.name, first)):
                yield BrokenImport(wanted, "numpy", pin.name, wanted.top, one.start, "2", "was compiled for NumPy 1")
        if (half := breaks.COMPILED_HALF.get(top := wanted.top)) and self._is_ahead(half, top):
            yield BrokenImport(wanted, half, top, top, one.start, because=f"takes no newer {half} than itself")
        is_generated = one.asker_module.endswith("_pb2") and self._has("protobuf", "4")
        if is_generated and (owner := self._provider(one.asker_module.partition(".")[0])):
            source = owner[1].files.read(owner[1].file_of(one.asker_module) or "") or b""
            if b"\n    _descriptor.FieldDescriptor(" in source:
                yield BrokenImport(wanted, "protobuf", *one[1:], "4", "has code that was generated for protobuf 3")

    def _is_ahead(self, half: str, of: str) -> bool:
        has_extra = any(one.name == of and one.requirement.extras for one in self._project.declared.requirements)
        return not has_extra and half in self._pins and of in self._pins and not self._has(of, self._pins[half].version)

    def absent(self, python: Version) -> list[Reached]:
        """Return the first import of each module that none of the wheels, and not this Python, would have."""
        found: dict[str, Reached] = {}
        for one in self._reached:
            if one.wanted.top not in found and self._is_absent(one, python):
                found[one.wanted.top] = one
        if found:
            self._wheels.fetch(self._pins.values())
        tops = {
            top for pin in self._pins.values() if found and (files := self._wheels.files(pin)) for top in files.tops
        }
        return [one for top, one in found.items() if top not in tops]

    def undeclared(self, python: Version) -> dict[str, str]:
        """Return the well-known distributions that a dependency imports and does not ask for, each with that one."""
        return {
            KNOWN[one.wanted.top]: one.asker
            for one in reversed(self._reached)
            if one.asker and one.start in self._project.code.of_main and one.wanted.top in KNOWN
            if not is_among(KNOWN[one.wanted.top], self._pins) and self._is_absent(one, python)
        }

    def _is_absent(self, one: Reached, python: Version) -> bool:
        top = one.wanted.top
        asker = self._wheels.files(self._pins[one.asker]) if one.asker else None
        if top in ("setuptools", "pkg_resources", "distutils"):  # venv brings them before Python 3.12
            is_there = "setuptools" in self._pins or python.below("3.12")
            lacking = (top == "pkg_resources" and self._has("setuptools", breaks.WITHOUT_PKG_RESOURCES)) or not is_there
        elif top in REMOVED_FROM_PYTHON:
            lacking = not python.below(REMOVED_FROM_PYTHON[top])
        elif top in KNOWN:
            lacking = not is_among(KNOWN[top], self._pins)
        else:
            lacking = not one.asker and not self._candidates(top) and not self._may_be_in_a_large_wheel(top)
        return lacking and not (asker and asker.mentions(top))  # some carry copies, which they put on the path

    def _may_be_in_a_large_wheel(self, top: str) -> bool:
        """Those of the frameworks and of well-known packages are known to bring little but their own names."""
        self._wheels.fetch(self._pins.values())
        unread = (pin.name for pin in self._pins.values() if self._wheels.files(pin) is None)
        known = {*KNOWN.values(), *OPENCV, "triton"}
        unknown = (name for name in unread if not (name in known or providing(name) or is_library_wheel(name)))
        return top in ("functorch", "torchgen", "mpl_toolkits", "pylab", "nvidia", "pip") or any(unknown)

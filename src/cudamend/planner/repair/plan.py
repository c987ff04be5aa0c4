"""A repair, ready to be shown and carried out."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from cudamend.findings.fault import Diagnosis
from cudamend.index.conda_forge import Solution
from cudamend.index.resolve import Pin
from cudamend.model.failure import Lookup
from cudamend.model.goals import Default
from cudamend.planner.compiled.records import Prebuilt, SourceBuild
from cudamend.planner.repair.application import ExtraFiles
from cudamend.planner.repair.packages import PackagePlan
from cudamend.planner.repair.supply import Supply

# Unpacked size over download size, rounded up from real packages. A conda archive is on the disk beside its contents.
_GROWTH = {"nvidia": 2.0, "other": 3.5, "conda": 4.0}
_SPARE_BYTES = 1 << 20


class PlanStep(Struct, frozen=True, kw_only=True):
    """One change. `download_bytes` counts only the files whose size the index gave."""

    summary: str
    reason: str
    download_bytes: int = 0
    changes_version: bool = False


class Plan(NamedTuple):
    packages: PackagePlan = PackagePlan()
    supplies: tuple[Supply, ...] = ()
    arrange: tuple[str, ...] = ()  # the frameworks whose libraries are to be chosen, once all files are in place
    compilers: tuple[str, ...] = ()
    variables: tuple[Default, ...] = ()
    steps: tuple[PlanStep, ...] = ()
    notes: tuple[str, ...] = ()  # what to know before agreeing
    obstacles: tuple[str, ...] = ()  # why an error is not repaired
    cures: tuple[Diagnosis, ...] = ()  # the log's diagnoses that it answers
    holds_back: bool = False  # --change-versions might repair more
    extra_files: ExtraFiles | None = None
    names: tuple[Lookup, ...] = ()  # the missing names that it answers, which are tried afterwards
    imports: tuple[str, ...] = ()  # the modules that must still import afterwards, if they do now
    wanted: tuple[str, ...] = ()  # the requirements that the cures ask for, such as "numpy<2"
    edit: tuple[str, ...] = ()  # the change to the project's file, as the lines of a diff
    mended: tuple[str, ...] = ()  # the add-ons that were at fault, which are imported afterwards
    failed_modules: tuple[str, ...] = ()  # likewise, those whose import the logs show failing
    c_compiler: Solution = Solution()  # what Triton needs of conda-forge
    caution: str = ""  # what to know before reading the steps

    @property
    def all_notes(self) -> tuple[str, ...]:
        return (self.caution, *self.notes) if self.caution else self.notes

    @property
    def wheels(self) -> Iterator[Pin]:
        yield from self.packages.install
        yield from (wheel for supply in self.supplies for wheel in supply.wheels)

    @property
    def versions(self) -> dict[str, str]:
        """The version of each wheel that it installs, in the order of their names, and then of each other add-on."""
        of_wheels = {pin.name: pin.version for pin in sorted(self.wheels)}
        return of_wheels | {one.name: one.version for one in self.packages.add_ons}

    @property
    def wheel_bytes_on_disk(self) -> int:
        sized = ((wheel.size or 0, "nvidia" if wheel.name.startswith("nvidia-") else "other") for wheel in self.wheels)
        return sum(int(size * _GROWTH[kind]) for size, kind in sized)

    @property
    def bytes_on_disk(self) -> int:
        conda = self.c_compiler.size + sum(package.size for supply in self.supplies for package in supply.conda)
        ways = [add_on.way for add_on in self.packages.add_ons]
        conda += sum(way.size for way in ways if isinstance(way, Prebuilt))
        conda += sum({way.toolchain.conda.size for way in ways if isinstance(way, SourceBuild) and way.toolchain})
        return self.wheel_bytes_on_disk + int(conda * _GROWTH["conda"]) + _SPARE_BYTES

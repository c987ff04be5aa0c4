"""A symbol is undefined. Who asks for it, and who should have had it, tells the faults apart."""

import re
from collections.abc import Iterator

from cudamend import frameworks
from cudamend.catalog import addons, libraries
from cudamend.findings.addons.cpu_builds import EXTENSION_BUILT_WITHOUT_CUDA
from cudamend.findings.addons.mismatch import COMPANION_BUILT_FOR_OTHER_CUDA, COMPANION_BUILT_FOR_OTHER_RELEASE
from cudamend.findings.addons.plugins import owner_of_cpu_library
from cudamend.findings.fault import FATAL, FROM_SYMBOLS, Diagnosis, Fault, rule
from cudamend.findings.libraries.missing import LIBRARY_OF_OTHER_SERIES
from cudamend.findings.libraries.runtimes import SYSTEM_RUNTIME_TOO_OLD
from cudamend.findings.libraries.search_path import LIBRARY_OUTSIDE_SEARCH_PATH
from cudamend.findings.libraries.shadowed import CUDNN_PARTS_DIFFER, OTHER_COPY_LOADS_FIRST
from cudamend.findings.messages.packages import UNDEFINED_SYMBOL
from cudamend.findings.packages.mixed_files import LEFTOVER_FILES
from cudamend.findings.packages.twins import TWIN_DISTRIBUTIONS
from cudamend.model.message import Check
from cudamend.model.paths import name_of
from cudamend.model.report import Confidence
from cudamend.model.stack import Stack, Symptom

_NVIDIA_SYMBOL = re.compile(
    r"_*(nccl|nvJitLink|nvrtc|cublas|cudnn|cusparse|cusolver|cufft|cupti|nvshmem|cuda)(?=[A-Z_]|\b)|_ZN?\d+(cudnn|cask)"
)
_OWNER = re.compile(r"-packages[\\/](\w+)")


def conclude(
    symptom: Symptom,
    fault: Fault,
    confidence: Confidence,
    summary: str = "",
    subject: str | None = None,
    *others: Fault,
) -> Diagnosis:
    """Return the diagnosis of one fatal message, with `others` as its alternatives."""
    alternatives = tuple(Diagnosis(other, "possible", (symptom.origin,), subject=subject) for other in others)
    check: Check | None = ("libraries" if fault is OTHER_COPY_LOADS_FIRST else "packages") if others else None
    return Diagnosis(
        fault,
        confidence,
        (symptom.origin,),
        summary,
        subject=subject,
        explains=(symptom,),
        alternatives=alternatives,
        next_check=check,
        impact=FATAL,
    )


@rule(FROM_SYMBOLS)
def undefined_symbols(stack: Stack) -> Iterator[Diagnosis]:
    """Diagnose each undefined symbol that a log shows."""
    for symptom in stack.all_seen(UNDEFINED_SYMBOL):
        if diagnosis := _undefined_symbol(stack, symptom):
            yield diagnosis


def _undefined_symbol(stack: Stack, symptom: Symptom) -> Diagnosis | None:
    path, symbol = symptom.details.get("file", ""), symptom.details["symbol"]
    file = name_of(path)
    if any(load.problem == "symbol" and load.origin.source == path for load in stack.predicted()):
        return None  # the machine shows this very failure, and why
    owner = match[1] if (match := _OWNER.search(path)) else None
    add_on = owner not in (
        None,
        "nvidia",
        *(module for one in frameworks.FRAMEWORKS.values() for module in one.modules),
    )
    by_module = addons.compiled(addons.distribution_of(file.partition(".")[0]))
    name = addons.distribution_of(owner) if owner else by_module.name if by_module else None
    nvidia_file, nvidia_symbol = libraries.parse(file), _NVIDIA_SYMBOL.match(symbol)
    if fell_back := owner_of_cpu_library(file):
        return conclude(symptom, EXTENSION_BUILT_WITHOUT_CUDA, "likely", "", fell_back, LIBRARY_OUTSIDE_SEARCH_PATH)
    if symbol.startswith(("__gxx_", "__cxa_", "_ZSt", "_ZNSt", "_ZNKSt", "_ZTVNSt", "_ZTTNSt")):
        summary = f"{file or 'A library'} needs a C++ runtime that is not loaded, or that is too old"
        return conclude(symptom, SYSTEM_RUNTIME_TOO_OLD, "likely", summary, name)
    # Without its folder, a module is still known to be no framework's by its name.
    extension = not owner and ".cpython-" in file and not any(f"/{one}/" in path for one in frameworks.FRAMEWORKS)
    if nvidia_symbol and (add_on or extension) and not nvidia_file:
        return conclude(symptom, COMPANION_BUILT_FOR_OTHER_CUDA, "likely", "", name, OTHER_COPY_LOADS_FIRST)
    if nvidia_file or nvidia_symbol:
        component = (
            (nvidia_symbol[1] or "cudnn").lower() if nvidia_symbol else nvidia_file.component if nvidia_file else ""
        )
        if (
            len({package.name for package in stack.packages if package.name.startswith(f"nvidia-{component}-cu")}) > 1
            and f"nvidia-{component}" in libraries.WHEELS_SHARING_A_FOLDER
        ):
            return conclude(symptom, TWIN_DISTRIBUTIONS, "likely", "", f"nvidia-{component}")
        summary = (
            f"{file or 'A library'} was given a copy of {component} from another release, which lacks a function "
            "that it calls"
        )
        rival = CUDNN_PARTS_DIFFER if component == "cudnn" else LIBRARY_OF_OTHER_SERIES
        return conclude(symptom, OTHER_COPY_LOADS_FIRST, "likely", summary, symptom.raised_by, rival)
    defining = next((one for one in frameworks.FRAMEWORKS.values() if one.defines(symbol)), None)
    holding = next(
        (one for one in frameworks.FRAMEWORKS.values() if any(part in file for part in one.own_binaries)), None
    )
    framework = defining or (holding if symbol.startswith("_Z") else None)
    if framework is None:
        return None
    if not add_on and (owner or holding):
        summary = f"{file} comes from another release than the rest of its package"
        return conclude(symptom, LEFTOVER_FILES, "likely", summary, owner or symptom.raised_by, OTHER_COPY_LOADS_FIRST)
    asker = name or file or "A compiled add-on"
    summary = f"{asker} was built for another {framework.title} release than the one installed"
    return conclude(symptom, COMPANION_BUILT_FOR_OTHER_RELEASE, "certain" if add_on else "likely", summary, name)

"""The right library is installed, but another copy, or a part of one, loads first."""

import re
from collections.abc import Iterator
from itertools import permutations

from cudamend import frameworks
from cudamend.catalog import libraries
from cudamend.findings.conditions import blamed_load
from cudamend.findings.cure import Case, Cure, cures
from cudamend.findings.facts import LibraryFiles
from cudamend.findings.fault import DEGRADED, FROM_FILES, Diagnosis, Fault, rule
from cudamend.findings.libraries.wheels import LOADABLE_ALONE, load_into_kernel, restore_cudnn, restore_wheels
from cudamend.findings.messages.kernels import CUBLAS_INVALID, CUBLAS_START, NO_ENGINE
from cudamend.findings.messages.libraries import (
    CUDNN_PART_NOT_LOADED,
    DLL_INIT_FAILED,
    JAX_CANNOT_LOAD,
    JAX_LIBRARY_OUTDATED,
    LIBRARY_VERSION_TAG,
    TORCH_DLL_NOT_LOADED,
)
from cudamend.findings.messages.packages import PROCEDURE_NOT_FOUND
from cudamend.findings.weights import Strength, Weight
from cudamend.frameworks.compatibility import accepts, predicted_cudnn
from cudamend.model.actions import Run, SearchFolder, SearchWheels, UnsetVariable
from cudamend.model.causes import LIBRARY_CAUSES
from cudamend.model.message import Message, wording
from cudamend.model.paths import slashed
from cudamend.model.stack import BY_PRELOADING, BY_RPATH, Setting, Stack, Symptom

CUDNN_SYMBOL_MISSING = Message(
    "cudnn-symbol-missing",
    wording("Could not load symbol", after=r" cu\w+"),
    order=510, follows=LIBRARY_CAUSES, check="libraries",
)  # fmt: skip


def _search_path_is_set(stack: Stack, _: Symptom) -> Setting | bool:
    path = stack.setting("LD_LIBRARY_PATH")
    return path if path and re.search("cuda|nvidia", path.value) else path is not None


OTHER_COPY_LOADS_FIRST = Fault(
    "other-copy-loads-first",
    "library-shadowed",
    "Another copy of a library loads before the right one",
    "A process holds one library of each name. A toolkit on LD_LIBRARY_PATH or PATH, or a framework that was imported "
    "earlier, can supply an older copy than the one that was installed for this framework.",
    example="ImportError: /env/lib/python3.11/site-packages/nvidia/cusparse/lib/libcusparse.so.12: undefined symbol: "
    "__nvJitLinkAddData_12_1",
    messages=[
        Message(
            "foreign-copy-loaded",
            # The loader's own trace: a wheel's dependency is taken from outside the wheels.
            wording(
                "generating link map",
                before=r"trying file=(?![^ ]*-packages/)[^ ]*/(?P<file>lib(?:nvJitLink|cublas|cudnn|nccl)[\w.]*) "
                r"(?:\d+: )*file=(?P=file) \[0\]; ",
            ),
            order=480,
        )
    ],
    suspect_in={
        LIBRARY_VERSION_TAG: 1,
        JAX_LIBRARY_OUTDATED: 4,
        CUDNN_SYMBOL_MISSING: 3,
        JAX_CANNOT_LOAD: 4,
        PROCEDURE_NOT_FOUND: 3,
        TORCH_DLL_NOT_LOADED: 1,
        DLL_INIT_FAILED: 1,
        CUBLAS_START: 1,
        NO_ENGINE: 3,
        CUBLAS_INVALID: 4,
    },
    weights=[Weight(_search_path_is_set, Strength.SLIGHTLY_FOR, "made-up-search-path-set")],
)
CUDNN_PARTS_DIFFER = Fault(
    "cudnn-parts-differ", "cudnn-mismatch", "cuDNN's parts come from different releases",
    "From version 8, cuDNN is a small front file that searches for its other files one by one. With two copies in "
    "reach it can pick parts of each.",
    example="CUDNN failure 1002: CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH",
    messages=[Message(
        "cudnn-parts-differ", "CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH", "cuDNN sublibrary version mismatch",
        sure=True,
    )],
    suspect_in={CUDNN_SYMBOL_MISSING: 2, CUDNN_PART_NOT_LOADED: 1},
)  # fmt: skip
IMPORT_ORDER_DECIDES = Fault(
    "import-order-decides", "library-shadowed", "The framework that starts first decides which cuDNN the other gets",
    "A process holds one cuDNN of each major. Each of two frameworks works alone, but one refuses the older cuDNN "
    "that the other loads. Start first the one that needs the newer.",
    example="torch/lib/libcudnn_ops_infer.so.8: version 8.5.0", from_text=False,
)  # fmt: skip


@rule(FROM_FILES)
def cudnn_parts(stack: Stack) -> Iterator[Diagnosis]:
    """Find parts of cuDNN that would load from two releases."""
    for framework in frameworks.in_question(stack):
        parts = [
            library
            for library in stack.predicted(framework.name)
            if libraries.is_cudnn_part(library.file) and library.version and not library.problem
        ]
        other = next(
            (
                part
                for part in parts
                if part.version and parts[0].version and not part.version.series.matches(parts[0].version)
            ),
            None,
        )
        if other:
            summary = f"{framework.title} gets cuDNN's parts from two releases, {parts[0].version} and {other.version}"
            evidence = (parts[0].origin, other.origin)
            yield Diagnosis(CUDNN_PARTS_DIFFER, "likely", evidence, summary, subject=framework.name, impact=DEGRADED)


@rule(FROM_FILES)
def import_order(stack: Stack) -> Iterator[Diagnosis]:
    """Find a framework that would get another's cuDNN. A process holds one of each major, the first to load."""
    loading = [
        (framework, build, cudnn)
        for framework, build in frameworks.builds(stack)
        if (cudnn := predicted_cudnn(stack, framework.name))
    ]
    for (first, _, winner), (second, build, own) in permutations(loading, 2):
        if (
            build.cudnn
            and winner.value.major == own.value.major
            and accepts(build.cudnn.value, own.value)
            and not accepts(build.cudnn.value, winner.value)
        ):
            summary = (
                f"If {first.title} starts before {second.title}, {second.title} gets its cuDNN {winner.value}, "
                f"and needs {build.cudnn.value}"
            )
            evidence = (winner.origin, own.origin)
            yield Diagnosis(IMPORT_ORDER_DECIDES, "certain", evidence, summary, "warning", subject=second.name)


@cures(OTHER_COPY_LOADS_FIRST, CUDNN_PARTS_DIFFER)
def right_copy_first(case: Case) -> Iterator[Cure]:
    if folder := case.diagnosis.fact(LibraryFiles).folder:
        yield from _prefer(case, folder)
        return
    if cure := restore_cudnn(case):
        yield cure
        return
    if case.stack.on_windows:
        if case.message_has("shm.dll"):  # no CUDA library comes into that one
            yield Cure("Put `import torch` before every other import, so that no other package's DLLs load first")
        summary = "Take the other toolkit or cuDNN off PATH. This lists the copies in the order in which they are found"
        yield Cure(summary, Run("where.exe cudnn*.dll cublas64*.dll"))
    elif case.framework and case.framework.uses_system_cudnn(case.stack) and case.stack.trait("conda"):
        summary = "Remove the conda environment's own copy, or install the right version there"
        yield Cure(summary, Run("conda list cud"))
    else:
        if case.stack.shell == "notebook":
            summary = "Restart the kernel, and before any import put the NVIDIA packages from pip before other copies"
            yield Cure(summary, SearchWheels(), load_into_kernel(LOADABLE_ALONE, None))
        elif not case.stack.trait("colab", "kaggle", "kubernetes", "singularity"):  # they find the driver through it
            summary = "Run without LD_LIBRARY_PATH, so that the framework finds the copies that came with it"
            yield Cure(summary, UnsetVariable("LD_LIBRARY_PATH"))
        if case.stack.shell != "notebook":
            yield Cure("Put the NVIDIA packages from pip before all other copies", SearchWheels())
    yield Cure("If the program uses two frameworks, import and use first the one that needs the newer library")


def _prefer(case: Case, folder: str) -> Iterator[Cure]:
    """Yield the way to get the right copy in front, which depends on what put the wrong one there."""
    wrong = blamed_load(case)
    how = (wrong.how or "") if wrong else ""
    if how == "LD_PRELOAD":
        yield Cure("Stop preloading the wrong copy", UnsetVariable("LD_PRELOAD"))
    elif (
        wrong
        and how.startswith((BY_RPATH, BY_PRELOADING))
        and "/nvidia/" in slashed(wrong.origin.source)
        and (cure := restore_wheels(case))
    ):
        yield cure  # no variable comes before these
    else:
        summary = "Have the system look at the right copy first, and start Python from this terminal"
        yield Cure(summary, SearchFolder(folder))


@cures(IMPORT_ORDER_DECIDES)
def _import_order(case: Case) -> Iterator[Cure]:
    title = case.framework.title if case.framework else "that framework"
    yield Cure(
        f"In a program that uses both, import {title} first, and run one operation of it on the GPU before "
        "the other is imported"
    )

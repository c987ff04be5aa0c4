"""NVRTC, CUDA's run-time compiler, is incomplete; or it and cuFFT do not know the GPU."""

from collections.abc import Iterator

from cudamend import frameworks
from cudamend.catalog import cuda, gpus
from cudamend.catalog.known_bugs import KNOWN_BUGS
from cudamend.findings.cure import Case, Cure, cures, on_that_machine
from cudamend.findings.fault import Diagnosis, Fault, rule
from cudamend.findings.libraries.known_bugs import RELEASE_HAS_KNOWN_BUG, Defect
from cudamend.findings.messages.compilers import NVRTC_ARCHITECTURE, NVRTC_COMPILE_ERROR
from cudamend.findings.program.misuse import OTHER_HEADER
from cudamend.frameworks.compatibility import first_to_know, fit_of
from cudamend.model.goals import Nvrtc, OtherBuild
from cudamend.model.message import Message, wording
from cudamend.model.stack import Stack

NVRTC_INCOMPLETE = Fault(
    "nvrtc-incomplete", "compiler-tools", "NVRTC, CUDA's run-time compiler, lacks its built-ins or headers",
    "NVRTC needs a built-ins library of exactly its own version, and kernels need CUDA's headers. Both are searched "
    "for apart from NVRTC itself.",
    example="nvrtc: error: failed to open libnvrtc-builtins.so.11.8.",
    messages=[
        Message(
            "nvrtc-broken", "failed to open libnvrtc-builtins", "failed to open nvrtc-builtins",
            "NVRTC_ERROR_BUILTIN_OPERATION_FAILURE", "Could not open libnvrtc for runtime linking",
            "Major version mismatch between CUDA runtime and NVRTC", "Failed to auto-detect CUDA root directory",
            "Failed to find CUDA headers", "NVRTC cannot be loaded",
            wording("cannot open source file", after=f"(?! {OTHER_HEADER})"),
            "Could not find any NVRTC library",
            order=680, sure=True,
        ),
        Message(
            "nvrtc-warning", "Applied workaround for CuDNN issue, install nvrtc.so",
            order=860, sure=True, fatal=False, severity="warning",
        ),
    ],
    suspect_in={NVRTC_COMPILE_ERROR: 3},
)  # fmt: skip
NVRTC_REJECTS_GPU = Fault(
    "nvrtc-rejects-gpu", "compiler-tools", "NVRTC, CUDA's run-time compiler, does not know this GPU",
    "NVRTC compiles only for the GPUs of its own CUDA version. The framework's ready-made kernels may still run, so "
    "only some operations fail.",
    example="RuntimeError: nvrtc: error: invalid value for --gpu-architecture (-arch)",
    suspect_in={NVRTC_ARCHITECTURE: 3},
)  # fmt: skip


@rule()
def cuda_knows_gpu(stack: Stack) -> Iterator[Diagnosis]:
    """Warn of a build whose own kernels run, but whose NVRTC or cuFFT is older than the GPU.

    In the log of a job that failed, only their own messages speak for that.
    """
    gpu = stack.newest_gpu
    if gpu is None or gpu.capability is None or gpus.is_jetson(stack) or (stack.failures and not stack.inspection):
        return
    for framework, build in frameworks.builds(stack):
        fit = fit_of(gpu.capability, build)
        if not (framework.bundles_libraries and build.cuda and build.version and (fit is None or fit[0] == "native")):
            continue
        built = build.cuda.value
        first = first_to_know(gpu.capability, framework, built)
        bug = next(
            (bug for bug in KNOWN_BUGS if bug.sign == "fft-fails" and bug.capability == str(gpu.capability)), None
        )
        start, evidence = f"{framework.named_in(stack)} brings CUDA {built}, whose", (gpu.origin, build.cuda.origin)
        if first and not framework.nvrtc_aims_lower(build.version.value, built):
            summary = f"{start} NVRTC does not know {gpu.in_words()}: operations that it compiles at run time fail" + (
                ", and so do Fourier transforms" if bug else ""
            )
            yield Diagnosis(NVRTC_REJECTS_GPU, "likely", evidence, summary, "warning", subject=framework.name)
        elif first and bug:
            summary = f"{start} cuFFT does not know {gpu.in_words()}: Fourier transforms fail, as in audio models"
            yield Diagnosis(
                RELEASE_HAS_KNOWN_BUG, "likely", evidence, summary, "warning", subject=framework.name, facts=Defect(bug)
            )


@cures(NVRTC_INCOMPLETE)
def _complete(case: Case) -> Iterator[Cure]:
    summary = (
        "Install NVRTC and CUDA's headers in the framework's own CUDA version, and have the system look there first"
    )
    yield Cure(summary, Nvrtc())


@cures(NVRTC_REJECTS_GPU)
def _newer(case: Case) -> Iterator[Cure]:
    capability = next((gpu.capability for gpu in case.stack.gpus if gpu.capability), None)
    first = cuda.first_compiler(capability) if capability else None
    built = case.built_cuda or next((toolkit.value for toolkit in case.stack.toolkits), None)
    if first and built and built.below(first):
        yield Cure("", OtherBuild(cuda_from=first))
    if not (first and built):
        # The files alone give only a warning, on which `fix` does not act.
        yield from on_that_machine(case, "the framework's release" if first else "the GPU", "check")
    which = f"CUDA {first} or later" if first else "a CUDA that knows this GPU"
    yield Cure(f"Install a build of the framework for {which}", fallback=True)

"""Compiling a package failed, for a reason other than a missing or wrong CUDA compiler."""

import re
from collections.abc import Iterator

from msgspec import Struct

from cudamend import frameworks
from cudamend.catalog.dependencies import REMOVED_FROM_PYTHON, RETIRED
from cudamend.findings.compilers.nvcc import BUILD_TOOLS
from cudamend.findings.cure import Case, Cure, adapts, cures
from cudamend.findings.fault import FATAL, Diagnosis, Fault
from cudamend.findings.memory.host import RAM_EXHAUSTED
from cudamend.model.actions import Install, Run, SearchFolder, SetVariable, SystemInstall, run_setup
from cudamend.model.message import Message, wording
from cudamend.model.stack import Failure, Stack


class FailedBuild(Struct, frozen=True):
    package: str = ""
    wanted: str = ""  # the module that its build script imports


SUBMODULES_ABSENT = Message(
    "submodules-absent", "does not contain a CMakeLists.txt file", "If you forgot the '--recursive' flag",
    "Did you run 'git submodule update", circumstantial=True,
)  # fmt: skip
# The refusing release, as an installer fetches it, or its own words. The name alone may be a build from source.
PLACEHOLDER_SHOWN = Message(
    "placeholder-shown", "pytorch-1.0.2", "tensorflow-gpu-2.12.0", wording("sklearn-0.0", after=r"\.post"),
    'You tried to install "pytorch"', "The 'sklearn' PyPI package is deprecated",
    'The "tensorflow-gpu" package has been removed', circumstantial=True,
)  # fmt: skip
BUILD_FAILED = Fault(
    "build-failed", "build-failed", "A package could not be compiled",
    "There was no ready-made wheel, or the package compiles its kernels at first use. The installer's last lines only "
    "say that the build failed; the reason is the compiler's first error, which is quoted.",
    example="csrc/ops.cu(41): error: identifier \"AT_CHECK\" is undefined\nERROR: Failed building wheel for ops",
)  # fmt: skip
PLACEHOLDER_PACKAGE = Fault(
    "placeholder-package", "build-failed", "The package that was asked for is a placeholder for another name",
    "The index's pytorch, sklearn and tensorflow-gpu hold no code. Each fails as it installs, to name the real one.",
    example="Collecting sklearn\nDownloading sklearn-0.0.post12.tar.gz\nerror: subprocess-exited-with-error",
    will_not_help="Installing a compiler, or upgrading pip",
)  # fmt: skip
BUILD_IS_ISOLATED = Fault(
    "build-is-isolated", "build-failed", "The package's build cannot see the installed framework",
    "pip and uv build a package in an empty environment of its own. An add-on that imports its framework to build, and "
    "does not declare that, fails there even though the framework is installed.",
    example="ModuleNotFoundError: No module named 'torch'\nerror: subprocess-exited-with-error",
    will_not_help="Installing the framework again",
)  # fmt: skip
BUILD_LACKS_ARCHITECTURES = Fault(
    "build-lacks-architectures", "build-failed", "An extension is compiled where no GPU is visible, and none is named",
    "PyTorch compiles an extension for the GPUs that it sees. While an image is built it sees none, and it stops "
    "with 'IndexError: list index out of range' unless TORCH_CUDA_ARCH_LIST names some.",
    example="arch_list[-1] += '+PTX'\nIndexError: list index out of range",
    messages=[Message(
        "no-architecture-named", wording("IndexError: list index out of range", before=r"arch_list\[-1\].{0,120}"),
        order=722, sure=True,
    )],
)  # fmt: skip
PATH_TOO_LONG = Fault(
    "path-too-long", "build-failed", "A path in the package is too long for Windows",
    "Windows allows 260 characters unless long paths are turned on. pip unpacks a package deep in the user's folder, "
    "and then reports the file that it could not write as missing.",
    example="HINT: This error might have occurred since this system does not have Windows Long Path support enabled.",
    messages=[Message(
        "path-too-long", "this system does not have Windows Long Path",
        wording(
            "Could not install packages due to an OSError",
            after=r": \[Errno 2\] No such file or directory: '[a-z]:\\[^']{235}",
        ),
        order=729,
    )],
    advice="Have an administrator set LongPathsEnabled to 1 in the registry, under "
    "HKLM\\SYSTEM\\CurrentControlSet\\Control\\FileSystem. "
    "Without that right, set TMP to a short folder such as C:\\t, and keep the environment in one too. A ready-made "
    "wheel needs no source to be unpacked",
)  # fmt: skip
BUILD_RAN_OUT_OF_MEMORY = Fault(
    "build-ran-out-of-memory", "host-out-of-memory", "The compiler ran out of RAM",
    "A build starts one compiler for each processor core, and each can take several GB for a CUDA file.",
    example="c++: fatal error: Killed signal terminated program cc1plus",
    messages=[Message(
        "compiler-killed", "Killed signal terminated program", "compiler is out of heap space",
        "virtual memory exhausted: Cannot allocate memory", "cc1plus: out of memory allocating",
        wording("died due to signal 9", before=r"'(?:cicc|ptxas|cudafe\+\+)' "),
        order=728, sure=True,
    )],
)  # fmt: skip


def failed_build(stack: Stack, ending: Failure | None) -> Iterator[Diagnosis]:
    """Diagnose a failed build that no other diagnosis accounts for."""
    if ending is None or ending.kind != "build":
        return
    module = ending.missing.path if ending.missing and ending.missing.kind == "module" else ""
    facts = FailedBuild(ending.name, module)
    if (retired := RETIRED.get(ending.name)) and stack.seen(PLACEHOLDER_SHOWN):
        summary = f"{ending.name} is a placeholder that fails as it installs; the package is called {retired.successor}"
        yield Diagnosis(PLACEHOLDER_PACKAGE, "likely", (ending.origin,), summary, facts=facts, impact=FATAL)
    elif framework := frameworks.FRAMEWORKS.get(module):
        summary = f"The build of {ending.name or 'the package'} does not find {framework.title}"
        yield Diagnosis(BUILD_IS_ISOLATED, "likely", (ending.origin,), summary, facts=facts, impact=FATAL)
    else:
        summary = f"{ending.name} could not be compiled" if ending.name else ""
        yield Diagnosis(BUILD_FAILED, "likely", (ending.origin,), summary, facts=facts, impact=FATAL)


_ONLY_THE_OUTCOME = r"failed (?:building|to build)|could not build|compiling objects|did not run|exited-with-error"
# The first row whose pattern is in the compiler's first error gives the cure.
_BY_FIRST_ERROR = (
    (r"visual c\+\+ [\d.]+ or greater|cl\.exe' failed: none|cmake_c(?:xx)?_compiler|nmake", BUILD_TOOLS),
    *((pattern, Cure(f"Install {what}, and build again", SystemInstall(packages))) for pattern, what, packages in (
        (r"\bmpi\.h|mpi4py|-lmpi\b", "MPI with its headers", ("libopenmpi-dev",)),
        (r"'which', '[gc]\+\+'", "a C++ compiler", ("build-essential",)),
        (r"libaio\.h|-laio\b", "libaio's headers", ("libaio-dev",)),
        (r"\bnuma\.h|-lnuma\b", "libnuma's headers", ("libnuma-dev",)),
        (r"infiniband/\w+\.h|-l(?:ibverbs|mlx5)\b", "InfiniBand's headers", ("libibverbs-dev",)),
        (r"\bglm/glm\.hpp", "GLM, or clone the project again with --recursive", ("libglm-dev",)),
        (r"\bEigen/\w+", "Eigen, or clone the project again with --recursive", ("libeigen3-dev",)),
        (r"\bE?GL/\w+\.h", "OpenGL's headers", ("libegl1-mesa-dev", "libgl1-mesa-dev")),
        (r"sparsehash|dense_hash_map", "sparsehash", ("libsparsehash-dev",)),
        (r"\bcrypt\.h", "libcrypt's headers (with conda's compiler, conda-forge's libxcrypt)", ("libcrypt-dev",)),
        (r"\bcblas\.h", "OpenBLAS's headers", ("libopenblas-dev",)),
    )),
    (r"can't find rust", Cure("Install Rust as rustup.rs shows, open a new terminal, and build again")),
    (r"std_function\.h", Cure(
        "nvcc 11.5 and older cannot read GCC 11's headers. Point CUDA_HOME and PATH at a later toolkit, or use GCC 10"
    )),
    (r"THC\w*\.h|THCudaCheck|THCCeilDiv", Cure(
        "The source is for PyTorch 1.10 or older, the last with THC. Use such a PyTorch, or remove the THC includes "
        "and write AT_CUDA_CHECK for THCudaCheck and at::ceil_div for THCCeilDiv"
    )),
    (r"only allowed in C99 mode", Cure(
        "This GCC is older than 5. Load or install a later one, and name it in the variables CC and CXX"
    )),
    (r"\.p(?:yx|xd):.*noexcept", Cure(
        "The source is for Cython 0.29. Take a later release of the package, or install this and build again with "
        "--no-build-isolation", Install(("Cython<3", "setuptools", "wheel")),
    )),
    (r"AT_CHECK", Cure("In the package's source, replace AT_CHECK with TORCH_CHECK, and build again")),
    (r"DeprecatedTypeProperties", Cure(
        "In the package's source, replace .type() with .scalar_type() in each AT_DISPATCH line, and build again"
    )),
    (r"c\+\+(?:17|20) or later|need c\+\+(?:17|20)", Cure(
        "In the package's setup.py, raise each -std=c++ option to the standard that the error names"
    )),
    (r"FLT_MAX", Cure("Add #include <cfloat> at the top of the file that the error names")),
    (r"\bu?int(?:8|16|32|64|ptr)_t\b", Cure("Add #include <cstdint> at the top of the file that the error names")),
    (r"cannot find -lcuda\b|'-lcuda'", Cure(
        "Let the linker find libcuda.so in the toolkit's stubs, and install Python's headers if they are missing",
        SearchFolder("/usr/local/cuda/lib64/stubs", "LIBRARY_PATH"),
    )),
    (r"(?<!torch/extension)\.h(?:pp)?'?:? (?:no such file|file not found)", Cure(
        "Install the development package that has the header which the error names. If the header belongs to the "
        "project, fetch its submodules with `git submodule update --init --recursive`"
    )),
    (r"find -l(?:cu|nv)", Cure(
        "Add the folder that has that library to LIBRARY_PATH: the toolkit's lib64, or the lib of a conda environment. "
        "If its name there ends in a number, also make a link to it that ends in .so",
        SearchFolder("/usr/local/cuda/lib64", "LIBRARY_PATH"),
    )),
)  # fmt: skip


@cures(BUILD_FAILED)
def _fitting_source(case: Case) -> Iterator[Cure]:
    if (wanted := case.diagnosis.fact(FailedBuild).wanted) and wanted not in REMOVED_FROM_PYTHON:
        yield Cure(f"Its build script imports {wanted}. Install that, and build again with --no-build-isolation")
    if case.stack.seen(SUBMODULES_ABSENT):
        yield Cure("Fetch the project's submodules, and build again", Run("git submodule update --init --recursive"))
    said = " ".join(origin.text for origin in case.diagnosis.evidence)
    known = [cure for pattern, cure in _BY_FIRST_ERROR if re.search(pattern, said, re.IGNORECASE)]
    known = [cure for cure in known if not (case.stack.on_windows and SystemInstall in map(type, cure.steps))]
    yield from known[:1] or ([BUILD_TOOLS] if case.stack.on_windows and ": error" not in said else [])
    if "Error building extension" in said:  # it is compiled at its first use, so there is no wheel
        yield Cure(
            "Point CUDA_HOME at a toolkit of PyTorch's own CUDA version, delete the torch_extensions folder in your "
            "cache, and run it again. If the package has an option that does without its kernels, that works too"
        )
    elif not known and re.search(_ONLY_THE_OUTCOME, said, re.IGNORECASE) and not case.stack.on_windows:
        yield Cure(
            "The compiler's own error is not in this text. Most often nvcc is of another CUDA than the framework: if "
            "this shows that, install the framework's, point CUDA_HOME at it, and build with --no-build-isolation",
            Run("nvcc --version"),
        )
    yield Cure(
        "Use a ready-made wheel if its makers have one for your framework, CUDA and Python. Otherwise build the "
        "release of it that was written for the installed framework, and start from the quoted error"
    )


@cures(PLACEHOLDER_PACKAGE)
def _real_name(case: Case) -> Iterator[Cure]:
    name = case.diagnosis.fact(FailedBuild).package
    successor = RETIRED[name].successor if name in RETIRED else "the real name"
    summary = f"Write {successor} in place of {name or 'this one'}, in your command or requirements file"
    if successor in frameworks.FRAMEWORKS:
        summary += ", or let this make a new environment with the build that fits your GPU"
        yield Cure(summary, run_setup(successor))
    else:
        yield Cure(summary, *([Install((successor,))] if name in RETIRED else []))
    yield Cure("If another package requires it, take a later release of that package, or install it with --no-deps")


@cures(BUILD_IS_ISOLATED)
def _build_in_place(case: Case) -> Iterator[Cure]:
    summary = "Install the framework first if it is not there, then build in the environment itself"
    if package := case.diagnosis.fact(FailedBuild).package:
        yield Cure(summary, Install(("setuptools", "wheel", "ninja")), Install((package,), isolated=False))
    else:
        yield Cure(
            f"{summary}, by adding --no-build-isolation to your install", Install(("setuptools", "wheel", "ninja"))
        )


@cures(BUILD_LACKS_ARCHITECTURES)
def _name_the_gpus(case: Case) -> Iterator[Cure]:
    if case.diagnosis.explains:
        targets = f"{case.stack.capability or '7.5;8.0;8.6'}+PTX"
        yield Cure("Name the GPUs to compile for, and build again", SetVariable("TORCH_CUDA_ARCH_LIST", targets))
    else:
        yield Cure("Before the build, name the GPUs to compile for in the variable that the finding names")


_FEWER_JOBS = Cure("Compile fewer files at once: set this, and install again", SetVariable("MAX_JOBS", "2"))


@cures(BUILD_RAN_OUT_OF_MEMORY)
def _fewer_jobs(case: Case) -> Iterator[Cure]:
    yield _FEWER_JOBS


@adapts(RAM_EXHAUSTED)
def _killed_in_a_build(case: Case, general: list[Cure]) -> list[Cure]:
    return [_FEWER_JOBS] if any(failure.kind == "build" for failure in case.stack.failures) else general

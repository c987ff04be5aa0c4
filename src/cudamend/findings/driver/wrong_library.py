"""The libcuda that loads is not the one that belongs to the kernel module, or none loads."""

import re
from collections.abc import Iterator

from cudamend.catalog.messages import cuda_error
from cudamend.findings.conditions import CONTAINED, driver_answers, gpu_found, not_under, under
from cudamend.findings.cure import Case, Cure, cures
from cudamend.findings.driver.install_cure import install_driver
from cudamend.findings.facts import LibraryFiles
from cudamend.findings.fault import FATAL, Diagnosis, Fault, rule
from cudamend.findings.messages.driver import (
    DRIVER_ABSENT,
    DRIVER_FILE_DAMAGED,
    DRIVER_INIT_FAILED,
    DRIVER_LACKS_SYMBOL,
    NO_DEVICE,
    NO_DRIVER_LIBRARY,
    NO_DRIVER_LIBRARY_MAPPED,
    STUB_NAMED,
    UNKNOWN_AT_START,
)
from cudamend.findings.messages.kernels import UNKNOWN_ERROR
from cudamend.findings.messages.libraries import DRIVER_LINK_MISSING, NCCL_LACKS_NVML
from cudamend.findings.weights import Strength, Weight
from cudamend.model.actions import ComputeVariable, Run, RunInTerminal, SearchFolder
from cudamend.model.message import Message
from cudamend.model.stack import Stack
from cudamend.model.version import Version

FORWARD_COMPATIBILITY = Message(
    "forward-compatibility", "forward compatibility was attempted on non supported HW",
    "CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE", "cudaErrorCompatNotSupportedOnDevice", "UNKNOWN ERROR (804)",
    cuda_error(804),
    order=60, check="driver-parts",
)  # fmt: skip
DRIVER_COMBINATION = Message(
    "driver-combination", "unsupported display driver / cuda driver combination", "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH",
    "cudaErrorSystemDriverMismatch", "PTX JIT compiler library not found", "UNKNOWN ERROR (803)", cuda_error(803),
    order=70, check="driver-parts",
)  # fmt: skip

DRIVER_PARTS_DIFFER = Fault(
    "driver-parts-differ", "driver-mismatch", "The driver's kernel module and its library are different versions",
    "An update replaces the driver's files at once, but the old kernel module runs until the next start. If a restart "
    "does not help, two driver installs are mixed or an upgrade stopped halfway.",
    example="Failed to initialize NVML: Driver/library version mismatch",
    messages=[Message(
        "driver-parts-differ", "Driver/library version mismatch", "does not match DSO version", "NVRM: API mismatch",
        "NVML_ERROR_LIB_RM_VERSION_MISMATCH", "RM has detected an NVML/RM version mismatch",
        "NVMLError_LibRmVersionMismatch",
        order=80, follows=("driver-mismatch",), sure=True,
    )],
    suspect_in={
        FORWARD_COMPATIBILITY: 3, DRIVER_COMBINATION: 3, UNKNOWN_AT_START: 1, NO_DEVICE: 0.7, UNKNOWN_ERROR: 0.9,
    },
)  # fmt: skip
COMPAT_LIBRARY_LOADED = Fault(
    "compat-library-loaded", "driver-mismatch", "A forward-compatibility libcuda is loaded in place of the host's",
    "CUDA images carry a newer libcuda in /usr/local/cuda/compat. It works only on data-centre GPUs and on certain "
    "driver branches; elsewhere it gives error 803 or 804.",
    example="In Docker: Error 804: forward compatibility was attempted on non supported HW",
    suspect_in={FORWARD_COMPATIBILITY: 2, DRIVER_COMBINATION: 1},
    weights=[
        Weight(under(*CONTAINED), Strength.STRONGLY_FOR, "a-047"),
        Weight(not_under(*CONTAINED), Strength.SLIGHTLY_AGAINST, "a-054"),
    ],
)  # fmt: skip
STUB_LIBRARY_LOADED = Fault(
    "stub-library-loaded", "driver-mismatch", "A stub libcuda is loaded in place of the driver's",
    "The toolkit has an empty libcuda in its stubs folder, for linking on machines without a GPU. When that folder is "
    "on the library search path, or a container has no real driver, programs load the stub.",
    example="failed call to cuInit: CUDA_ERROR_STUB_LIBRARY: CUDA driver is a stub library",
    messages=[
        Message(
            "stub-library", "CUDA driver is a stub library", "CUDA_ERROR_STUB_LIBRARY", "cudaErrorStubLibrary",
            "UNKNOWN ERROR (34)", "in GDK package is a stub library", cuda_error(34),
            order=200, follows=("no-driver", "gpu-hidden"), sure=True,
        ),
        STUB_NAMED,
    ],
    suspect_in={DRIVER_LACKS_SYMBOL: 1, DRIVER_FILE_DAMAGED: 2, DRIVER_INIT_FAILED: 0.5},
)  # fmt: skip
LINUX_DRIVER_IN_WSL = Fault(
    "linux-driver-in-wsl", "driver-mismatch", "A Linux driver's libcuda hides the one that Windows provides to WSL",
    "Under WSL2 the driver is Windows's, and its library is in /usr/lib/wsl/lib. Packages such as cuda and "
    "nvidia-driver add a Linux libcuda, which cannot reach the GPU. Remove them, and install only cuda-toolkit "
    "packages.",
    example="/usr/lib/x86_64-linux-gnu/libcuda.so.1: cuInit fails with error 100", from_text=False,
)  # fmt: skip
DRIVER_LIBRARY_DAMAGED = Fault(
    "driver-library-damaged", "driver-mismatch", "The driver's library is damaged",
    "The libcuda.so.1 that loads first is empty or cut short. An image that was committed from a container with a GPU "
    "keeps such empty files. Remove the file, or reinstall the driver.",
    example="/usr/lib/x86_64-linux-gnu/libcuda.so.1: cannot be loaded (it is cut short)", from_text=False,
)  # fmt: skip
DRIVER_LIBRARY_OUTSIDE_SEARCH_PATH = Fault(
    "driver-library-outside-search-path", "library-not-on-path",
    "The driver's library is not where this program looks for it",
    "Some programs ask for libcuda.so without a number, or search only a few folders. Under WSL2 the file is in "
    "/usr/lib/wsl/lib, and on Colab in /usr/lib64-nvidia.",
    example="WSL2: Could not load library libcudnn_cnn_infer.so.8. Error: libcuda.so: cannot open shared object file",
    suspect_in={
        NO_DRIVER_LIBRARY: 0.5, DRIVER_ABSENT: 0.5, NO_DRIVER_LIBRARY_MAPPED: 0.5, DRIVER_LINK_MISSING: 6,
        NCCL_LACKS_NVML: 6,
    },
    weights=[(
        Weight(
            lambda stack, _: not stack.trait(*CONTAINED) and stack.trait("wsl"), Strength.DECISIVE,
            "made-up-wsl-driver-folder",
        ),
        Weight(
            lambda stack, _: not stack.trait(*CONTAINED) and driver_answers(stack), Strength.FOR,
            "made-up-driver-answers",
        ),
    )],
)  # fmt: skip
# Another copy of the driver's library ends each of these.
WRONG_DRIVER_FILE = (
    COMPAT_LIBRARY_LOADED,
    STUB_LIBRARY_LOADED,
    LINUX_DRIVER_IN_WSL,
    DRIVER_LIBRARY_DAMAGED,
    DRIVER_LIBRARY_OUTSIDE_SEARCH_PATH,
)


@rule()
def driver_parts(stack: Stack) -> Iterator[Diagnosis]:
    """Compare the versions of the kernel module and of the driver's library that a log shows."""
    module, library = stack.driver.kernel_module, stack.driver.library
    if stack.driver.probe or not module or not library or module.value.matches(library.value) or gpu_found(stack):
        return
    # In a container, a library newer than the host's module is the image's own forward-compatibility copy.
    compat = stack.trait("container", "singularity", "kubernetes") and library.value.above(module.value)
    yield Diagnosis(
        COMPAT_LIBRARY_LOADED if compat else DRIVER_PARTS_DIFFER,
        "likely" if compat else "certain",
        (module.origin, library.origin),
        f"The driver's kernel module is {module.value}, but its library is {library.value}",
        impact=FATAL,
    )


@cures(DRIVER_PARTS_DIFFER, LINUX_DRIVER_IN_WSL)
def _parts_differ(case: Case) -> Iterator[Cure]:
    module, library = _parts(case)
    if case.stack.trait("wsl"):
        if folder := case.diagnosis.fact(LibraryFiles).folder:
            yield Cure("Have the system look in WSL's own folder first", SearchFolder(folder))
        purge = ("sudo apt-get purge -y 'libnvidia-compute-*' 'nvidia-driver-*' 'nvidia-utils-*'",)
        summary = "Remove the Linux driver packages: under WSL the driver comes from Windows"
        yield Cure(summary, *map(RunInTerminal, purge))
    elif case.stack.trait("colab", "kaggle"):
        yield Cure("Delete the runtime and start a new one; do not install driver packages in it")
    elif case.stack.on_windows:
        yield from install_driver(case)
    elif module and library and library.below(module):
        yield from _stale_library(case, module, library)
    else:
        summary = "Restart the machine (for a container, its host), so that the new kernel module loads"
        yield Cure(summary, RunInTerminal("sudo reboot"))
        listing = ("cat /proc/driver/nvidia/version", "ls -l /usr/lib*/libcuda.so.* /usr/lib/*/libcuda.so.*")
        yield Cure(
            "If the error stays, two driver versions are installed. These show them; remove one, and "
            "reinstall the other",
            *map(RunInTerminal, listing),
        )


def _parts(case: Case) -> tuple[Version | None, Version | None]:
    """Return the versions of the kernel module and of the library."""
    for origin in case.diagnosis.evidence:
        if said := re.search(r"kernel version (\d[\d.]*) does not match DSO version (\d[\d.]*)", origin.text):
            return Version(said[1]), Version(said[2])
    module, library = case.stack.driver.kernel_module, case.stack.driver.library
    return module.value if module else None, library.value if library else None


def _stale_library(case: Case, module: Version, library: Version) -> Iterator[Cure]:
    """After an update the library is the newer part. An older one is a leftover, which a restart does not remove."""
    branch = library.major
    if case.stack.trait(*CONTAINED):
        yield Cure(
            f"Take the libcuda of driver {branch} out of the image, and install no driver package there. The host's "
            f"{module} is put in when the container starts with --gpus all"
        )
    else:
        yield Cure(
            f"Replace the library, which is the older part: remove what is left of driver {library}, and install "
            f"{module} again in the way that you first did. This lists the files",
            RunInTerminal(f"find /usr /opt -name 'lib*.so.{branch}.*' \\( -name 'libcuda*' -o -name 'libnvidia*' \\)"),
        )
        yield Cure("If you have just gone back to the older driver, restart the machine", RunInTerminal("sudo reboot"))


@cures(COMPAT_LIBRARY_LOADED)
def _compat(case: Case) -> Iterator[Cure]:
    if (path := case.stack.setting("LD_LIBRARY_PATH")) and "compat" in path.value:
        yield _off_the_search_path("compat")
    aside = (Run("mv /usr/local/cuda/compat /usr/local/cuda/compat.off", as_root=True), Run("ldconfig", as_root=True))
    yield Cure(
        "In the container, move the compatibility library aside. That is enough if the host's driver "
        "supports this CUDA major",
        *aside,
    )
    module, library = _parts(case)
    if not (module and library and library.below(module)):  # else the host's driver is the newer one already
        yield from install_driver(case, library)


def _off_the_search_path(folder: str) -> Cure:
    kept = f"':'.join(d for d in os.environ.get('LD_LIBRARY_PATH','').split(':') if '{folder}' not in d)"
    return Cure(f"Take the {folder} folder off the library search path", ComputeVariable("LD_LIBRARY_PATH", "os", kept))


@cures(STUB_LIBRARY_LOADED)
def _stub(case: Case) -> Iterator[Cure]:
    yield _off_the_search_path("stubs")
    if case.stack.trait("container"):
        yield Cure("Start the container with --gpus all, so that the host's real library is put in")
    else:
        summary = "If the system's library cache lists a stub, delete its line in /etc/ld.so.conf.d and run ldconfig"
        yield Cure(summary, Run("ldconfig -p | grep libcuda.so"))


@cures(DRIVER_LIBRARY_DAMAGED)
def _damaged_driver(case: Case) -> Iterator[Cure]:
    if case.stack.trait("container"):
        yield Cure(
            "Delete the file from the image: the host puts the real one in when the container starts with --gpus all"
        )
    else:
        yield from install_driver(case)


@cures(DRIVER_LIBRARY_OUTSIDE_SEARCH_PATH)
def _driver_library(case: Case) -> Iterator[Cure]:
    stack = case.stack
    if folder := case.diagnosis.fact(LibraryFiles).folder:
        yield Cure("Have the system search the driver's folder", SearchFolder(folder))
    elif folder := "/usr/lib/wsl/lib" if stack.trait("wsl") else "/usr/lib64-nvidia" if stack.trait("colab") else None:
        summary = "Have the system search the driver's folder"
        yield Cure(summary, SearchFolder(folder), SearchFolder(folder, "LIBRARY_PATH"))
    elif stack.seen(NCCL_LACKS_NVML):
        yield Cure(
            "NCCL also needs the driver's libnvidia-ml.so.1. In a container, add `utility` to "
            "NVIDIA_DRIVER_CAPABILITIES when you start it. Elsewhere, put that file's folder on LD_LIBRARY_PATH"
        )
    else:
        driver = "$(/sbin/ldconfig -p | awk '/libcuda.so.1 /{print $NF; exit}')"
        link = f'mkdir -p ~/.local/lib/cuda-driver && ln -sf "{driver}" ~/.local/lib/cuda-driver/libcuda.so'
        commands = (
            RunInTerminal(link),
            SearchFolder("~/.local/lib/cuda-driver"),
            SearchFolder("~/.local/lib/cuda-driver", "LIBRARY_PATH"),
        )
        yield Cure(
            "Give the driver's library its plain name, in a folder that is searched. If ldconfig does not "
            "list libcuda.so.1, the driver itself is missing",
            *(commands if case.stack.shell == "posix" else ()),
        )

"""Why one library in a log did not load: it is absent, of another series, out of sight, or short of something."""

from cudamend import frameworks
from cudamend.catalog import addons, libraries
from cudamend.findings.addons.mismatch import COMPANION_BUILT_FOR_OTHER_CUDA, COMPANION_BUILT_FOR_OTHER_RELEASE
from cudamend.findings.driver.wrong_library import DRIVER_LIBRARY_OUTSIDE_SEARCH_PATH
from cudamend.findings.facts import LibraryFiles
from cudamend.findings.fault import DEGRADED, FATAL, Diagnosis, Fault
from cudamend.findings.libraries.missing import LIBRARY_NOT_INSTALLED, LIBRARY_OF_OTHER_SERIES
from cudamend.findings.libraries.runtimes import LIBRARY_NEEDS_MISSING_FILE, ZLIB_MISSING
from cudamend.findings.libraries.search_path import LIBRARY_OUTSIDE_SEARCH_PATH
from cudamend.findings.messages.circumstances import CUDNN_ABSENT, FILE_IS_THERE, TOOLKIT_ABSENT, WORKS_ELSEWHERE
from cudamend.findings.messages.driver import DRIVER_ABSENT
from cudamend.findings.packages.cpu_builds import CPU_ONLY_PACKAGE
from cudamend.findings.packages.mixed_files import LEFTOVER_FILES
from cudamend.findings.vendors.builds import BUILD_FOR_OTHER_VENDOR
from cudamend.frameworks import Framework
from cudamend.model.report import Confidence
from cudamend.model.stack import Fact, Library, Origin, Stack
from cudamend.model.version import Version

ABSENT, OTHER_SERIES, UNSEEN = LIBRARY_NOT_INSTALLED, LIBRARY_OF_OTHER_SERIES, LIBRARY_OUTSIDE_SEARCH_PATH
_OTHER_BACKENDS = ("libonnxruntime_providers", "libtpu", "libamdhip", "librocm", "libhip", "libneuron")


class FailedLoad:
    """Judges one failed load. The questions go from the most telling to the least, and the first answer stands."""

    def __init__(self, stack: Stack, library: Library) -> None:
        self._stack, self._library, self._file = stack, library, library.file
        self._fitting, self._other = _installed_series(stack, library)
        self._siblings = [
            loaded for loaded in stack.libraries if loaded.state == "loaded" and libraries.toolkits_with(loaded.file)
        ]

    def judge(self) -> Diagnosis | None:
        name = libraries.parse(self._file)
        if (found := self._by_name()) or name is None:
            return found or self._foreign_file()
        return (
            self._by_whereabouts(name) or self._by_add_on(name) or self._by_versions(name) or self._by_likelihood(name)
        )

    def _conclude(
        self,
        fault: Fault,
        confidence: Confidence,
        summary: str,
        *support: Origin,
        rivals: tuple[Fault, ...] = (),
        subject: str | None = None,
        folder: str | None = None,
    ) -> Diagnosis:
        origin, asker = self._library.origin, self._library.wanted_by
        alternatives = tuple(
            Diagnosis(rival, "possible", (origin,), facts=LibraryFiles((self._file,)), subject=asker)
            for rival in rivals
        )
        return Diagnosis(
            fault,
            confidence,
            (origin, *support),
            summary,
            subject=subject or asker,
            facts=LibraryFiles((self._file,), folder),
            impact=FATAL if self._library.fatal else DEGRADED,
            alternatives=alternatives,
            next_check="libraries" if rivals else None,
        )

    def _by_name(self) -> Diagnosis | None:
        file, lacks, asker = self._file, self._library.lacks, self._library.wanted_by
        if "libcuda.so" in (file, lacks) and not self._stack.seen(DRIVER_ABSENT):
            return self._conclude(DRIVER_LIBRARY_OUTSIDE_SEARCH_PATH, "likely", "")
        if lacks and lacks not in libraries.DRIVER_FILES:
            return self._conclude(
                LIBRARY_NEEDS_MISSING_FILE, "certain", f"{file} is there, but it needs {lacks}, which is not"
            )
        failed = [other.file for other in self._stack.libraries if other.state == "failed"]
        if file.startswith("cudnn_cnn_infer64") and not any(other.startswith("cudnn_ops") for other in failed):
            summary = f"{file} did not load, though the rest of cuDNN did: it alone needs zlibwapi.dll"
            return self._conclude(ZLIB_MISSING, "likely", summary, rivals=(ABSENT,))
        for host in frameworks.FRAMEWORKS.values() if asker not in frameworks.FRAMEWORKS else ():
            if file in host.gpu_libraries and not host.build(self._stack).cuda:
                summary = f"{asker or 'An add-on'} asks for {file}, which a {host.title} without CUDA does not have"
                return self._conclude(CPU_ONLY_PACKAGE, "likely", summary, rivals=(UNSEEN,), subject=host.name)
            if file in host.core_libraries and not addons.compiled(asker):  # a known one imports its framework first
                summary = f"{file} is {host.title}'s, and is found only after {host.name} has been imported"
                return self._conclude(UNSEEN, "likely", summary, rivals=(COMPANION_BUILT_FOR_OTHER_RELEASE,))
        if file.startswith(frameworks.OWN_LIBRARIES) and file.endswith("_hip.so") and not self._stack.gpus:
            summary = f"{asker or 'An add-on'} asks for {file}, which only a framework for AMD's GPUs has"
            return self._conclude(
                BUILD_FOR_OTHER_VENDOR, "likely", summary, rivals=(COMPANION_BUILT_FOR_OTHER_RELEASE,)
            )
        if file.startswith(frameworks.OWN_LIBRARIES):
            fault = LEFTOVER_FILES if asker in frameworks.FRAMEWORKS else COMPANION_BUILT_FOR_OTHER_RELEASE
            summary = f"{asker or 'A compiled add-on'} asks for {file}, which the installed framework does not have"
            return self._conclude(fault, "likely", summary, rivals=(UNSEEN,))
        return None

    def _foreign_file(self) -> Diagnosis | None:
        """Judge a file that is not NVIDIA's. It matters only if a framework or an add-on cannot start without it."""
        file, asker = self._file, self._library.wanted_by
        excused = file.startswith(_OTHER_BACKENDS) or file in libraries.DRIVER_FILES
        needed = asker in frameworks.FRAMEWORKS or (addons.compiled(asker) and not addons.is_lazy(asker))
        if needed and self._library.fatal and file.startswith("lib") and not excused:
            summary = f"{asker} needs {file}, which the system cannot find"
            return self._conclude(LIBRARY_NEEDS_MISSING_FILE, "likely", summary)
        return None

    def _by_whereabouts(self, name: libraries.LibraryName) -> Diagnosis | None:
        stack, file = self._stack, self._file
        asker = frameworks.FRAMEWORKS.get(self._library.wanted_by or "", Framework)
        if name.component == "cupti" and name.component in asker.optional_components:
            summary = f"{file} is in the toolkit's extras/CUPTI folder, which the system does not search"
            folder = None if name.windows else "/usr/local/cuda/extras/CUPTI/lib64"
            return self._conclude(UNSEEN, "likely", summary, rivals=(ABSENT,), folder=folder)
        unseen = f"{file} is installed, but not in a folder that this process searches"
        if on_disk := _on_disk(stack, self._library):
            return self._conclude(UNSEEN, "likely", unseen, on_disk[0], folder=on_disk[1])
        if witness := stack.seen(WORKS_ELSEWHERE) or (not self._other and stack.seen(FILE_IS_THERE)):
            return self._conclude(UNSEEN, "likely", unseen, witness.origin)
        denied = stack.seen(TOOLKIT_ABSENT) if name.in_toolkit else stack.seen(CUDNN_ABSENT, TOOLKIT_ABSENT)
        if denied and not (self._fitting or self._other):
            return self._conclude(ABSENT, "likely", f"{file} is not installed", denied.origin)
        return None

    def _by_add_on(self, name: libraries.LibraryName) -> Diagnosis | None:
        """Blame an add-on for a CUDA library. It imports its framework first, whose own libraries therefore loaded."""
        asker = self._library.wanted_by
        if (
            asker is None
            or asker in (*frameworks.FRAMEWORKS, *addons.FOR_ANY_CUDA)
            or not name.in_toolkit
            or self._fitting
        ):
            return None
        known = next((framework for framework in frameworks.BUNDLING if asker in framework.add_ons), None)
        host = known or (frameworks.bundling(self._stack) if self._other else None)
        if host is None:
            return None
        subject = addons.distribution_of(asker)
        summary = f"{subject} was built for {series_of(self._file)}, and this {host.title} was not"
        support, rivals = ((self._other.origin,), (OTHER_SERIES,)) if self._other else ((), (OTHER_SERIES, ABSENT))
        return self._conclude(
            COMPANION_BUILT_FOR_OTHER_CUDA, "likely", summary, *support, subject=subject, rivals=rivals
        )

    def _by_versions(self, name: libraries.LibraryName) -> Diagnosis | None:
        file, fitting, other, siblings = self._file, self._fitting, self._other, self._siblings
        if other and not fitting:
            installed = f"{'CUDA' if name.in_toolkit else 'cuDNN'} {other.value}"
            return self._conclude(
                OTHER_SERIES,
                "likely",
                f"{file} belongs to {series_of(file)}, but what is installed is {installed}",
                other.origin,
            )
        if (name.component, name.number) == ("cusolver", "10") and any(
            loaded.file.startswith(("libcublas.so.11", "cublas64_11")) for loaded in siblings
        ):
            summary = f"{file} is in CUDA 11.0 only; the other libraries loaded from 11.1 or later"
            return self._conclude(OTHER_SERIES, "likely", summary, siblings[0].origin)
        if fitting is None:
            return None
        if name.windows and name.in_toolkit and siblings:
            summary = f"{file} did not load, though other files of its toolkit did"
            return self._conclude(
                LIBRARY_NEEDS_MISSING_FILE, "possible", summary, siblings[0].origin, rivals=(UNSEEN, ABSENT)
            )
        summary = f"{file} belongs to {series_of(file)}, which is installed, but the system does not find it"
        rivals = (ABSENT,) if fitting.origin.basis == "observed" else (ABSENT, OTHER_SERIES)
        return self._conclude(UNSEEN, "likely", summary, fitting.origin, rivals=rivals)

    def _by_likelihood(self, name: libraries.LibraryName) -> Diagnosis:
        likeliest, *rivals = _ranked(self._stack, self._library, bool(self._siblings))
        decided = not name.in_toolkit and (bool(self._siblings) or name.component != "cudnn")
        series = series_of(self._file)
        state = {
            ABSENT: "is not installed",
            OTHER_SERIES: "is not in the version that is installed",
            UNSEEN: "is not in a folder that the system searches",
        }[likeliest]
        summary = f"{self._file}, part of {series}, {state}" if series else f"{self._file} {state}"
        return self._conclude(likeliest, "likely" if decided else "possible", summary, rivals=tuple(rivals))


def series_of(file: str) -> str:
    if toolkits := libraries.toolkits_with(file):
        return libraries.describe_toolkits(toolkits)
    major = libraries.cudnn_major(file)
    return f"cuDNN {major}" if major else ""


def _on_disk(stack: Stack, failed: Library) -> tuple[Origin, str | None] | None:
    """Return the listing that shows the file, or the installed wheel that holds it, and the folder if known."""
    for library in stack.libraries:
        if (
            library.state == "on-disk" or (library.predicted and library.state == "loaded")
        ) and f"{library.file}.".lower().startswith(f"{failed.file}.".lower()):
            return library.origin, library.folder
    name = libraries.parse(failed.file)
    majors = {toolkit.major for toolkit in libraries.toolkits_with(failed.file)}
    if not majors and not stack.cudnns:  # cuDNN, NCCL and the like have one name under every CUDA
        majors = {11, 12, 13}
    wheel = (
        stack.package(*filter(None, (libraries.wheel_for(name.component, major) for major in majors))) if name else None
    )
    return (wheel.origin, None) if wheel else None


def _installed_series(stack: Stack, library: Library) -> tuple[Fact[Version] | None, Fact[Version] | None]:
    """Return an installed CUDA or cuDNN that has the file, and one that has not."""
    lenders = [framework.build(stack) for framework in frameworks.BUNDLING if framework.name != library.wanted_by]
    toolkits, major = libraries.toolkits_with(library.file), libraries.cudnn_major(library.file)
    listed = [other for other in stack.libraries if other.state == "on-disk"]
    if toolkits:
        installed = [*stack.toolkits, *(build.cuda for build in lenders)]
        installed += [
            Fact(found[0], other.origin)
            for other in listed
            if (found := libraries.toolkits_with(other.file))
            and found[0].major == found[-1].major
            and not set(found) & set(toolkits)
        ]
        has = [fact for fact in installed if fact and any(fact.value.matches(toolkit) for toolkit in toolkits)]
    elif major:
        wheel = any(package.name.startswith("nvidia-cudnn") and package.version for package in stack.packages)
        installed = [*stack.cudnns, *(build.cudnn for build in lenders if not wheel)]
        installed += [
            Fact(Version(str(number)), other.origin)
            for other in listed
            if (number := libraries.cudnn_major(other.file))
        ]
        has = [fact for fact in installed if fact and fact.value.major == major]
    else:
        return None, None
    return next(iter(has), None), next((fact for fact in installed if fact and fact not in has), None)


def _ranked(stack: Stack, library: Library, siblings_loaded: bool) -> tuple[Fault, ...]:
    toolkits, major = libraries.toolkits_with(library.file), libraries.cudnn_major(library.file)
    if not toolkits and not major:
        return ABSENT, UNSEEN
    ceiling = stack.driver.cuda_ceiling
    # People install the CUDA that nvidia-smi shows, and Colab always has some CUDA.
    if (toolkits and ceiling and ceiling.value.above(toolkits[-1]) and not stack.trait("container")) or (
        stack.trait("colab", "kaggle") and not siblings_loaded
    ):
        return OTHER_SERIES, ABSENT, UNSEEN
    if toolkits and siblings_loaded:
        return UNSEEN, ABSENT, OTHER_SERIES
    return ABSENT, OTHER_SERIES, UNSEEN

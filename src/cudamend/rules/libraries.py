"""A library did not load. Is it absent, of another series, out of the loader's sight, or short of something itself?"""

from collections.abc import Iterator

from msgspec import structs

from cudamend import frameworks
from cudamend.knowledge import companions, libraries
from cudamend.model.diagnosis import DEGRADED, FATAL, Diagnosis
from cudamend.model.findings import Confidence
from cudamend.model.stack import Fact, Library, Origin, Stack
from cudamend.model.version import Version
from cudamend.rules.circumstances import gpu_found, is_bystander
from cudamend.rules.memory import starved_dlls

_ABSENT, _OTHER_SERIES, _UNSEEN = "library-not-installed", "library-of-other-series", "library-outside-search-path"
_OPTIONAL_FOR_TENSORFLOW = ("nvinfer", "cupti")
_OTHER_BACKENDS = ("libonnxruntime_providers", "libtpu", "libamdhip", "librocm", "libhip", "libneuron")
_FRAMEWORK_FILES = ("libtorch", "libc10", "libtensorflow", "libcaffe2")
# Pure Python wrappers and packages that choose a library at run time are not built for one CUDA.
_NOT_BUILT_AGAINST_TORCH = ("bitsandbytes", "cuda", "numba", "tensorrt", "paddle", "mxnet", "llama_cpp", "transformers")


def is_dispensable(stack: Stack, library: Library) -> bool:
    """Whether the job loses nothing by this failure."""
    name = libraries.parse(library.file)
    if library.fatal:
        return False
    loaded_later = any(other.file == library.file and other.state == "loaded" for other in stack.libraries)
    optional = name is not None and name.component in _OPTIONAL_FOR_TENSORFLOW
    worked = stack.seen("device-memory") and not stack.seen(
        "libraries-unnamed", "cudnn-unavailable", "convolution-failed", "cudnn-not-initialised"
    )
    return optional or loaded_later or bool(worked) or is_bystander(stack, library.wanted_by or "tensorflow")


def failed_loads(stack: Stack) -> Iterator[Diagnosis]:
    excused = starved_dlls(stack)
    by_code: dict[str, Diagnosis] = {}
    for library in stack.libraries:
        if (
            library.state == "failed"
            and library not in excused
            and not is_dispensable(stack, library)
            and (found := _judge(stack, library))
        ):
            found = structs.replace(
                found,
                files=(library.file,),
                subject=found.subject or library.wanted_by,
                impact=FATAL if library.fatal else DEGRADED,
            )
            earlier = by_code.setdefault(found.code, found)
            if earlier is not found:
                by_code[found.code] = structs.replace(
                    earlier, files=earlier.files + found.files, consequences=(*earlier.consequences, library.origin)
                )
    # Files that fail together have one cause, and the file that shows it best speaks for the rest.
    decided = [found for found in by_code.values() if found.confidence != "possible"]
    undecided = [found for found in by_code.values() if found.confidence == "possible"]
    if by_code:
        lead, *rest = decided or undecided[:1]
        folded = [found for found in undecided if found is not lead]
        yield structs.replace(
            lead,
            files=lead.files + tuple(file for found in folded for file in found.files),
            consequences=lead.consequences + tuple(found.evidence[0] for found in folded),
        )
        yield from rest


def _judge(stack: Stack, library: Library) -> Diagnosis | None:
    file, name = library.file, libraries.parse(library.file)

    def verdict(
        code: str,
        confidence: Confidence,
        summary: str,
        *support: Origin,
        rivals: tuple[str, ...] = (),
        subject: str | None = None,
        folder: str | None = None,
    ) -> Diagnosis:
        alternatives = tuple(
            Diagnosis(rival, "possible", (library.origin,), files=(file,), subject=library.wanted_by)
            for rival in rivals
        )
        return Diagnosis(
            code,
            confidence,
            (library.origin, *support),
            summary,
            subject=subject,
            folder=folder,
            alternatives=alternatives,
            next_check="find-file" if rivals else None,
        )

    if "libcuda.so" in (file, library.lacks):
        return verdict("driver-library-outside-search-path", "likely", "")
    if library.lacks and library.lacks not in libraries.DRIVER_FILES:
        return verdict(
            "library-needs-missing-file", "certain", f"{file} is there, but it needs {library.lacks}, which is not"
        )
    if file.startswith("cudnn_cnn_infer64") and not any(
        other.file.startswith("cudnn_ops") and other.state == "failed" for other in stack.libraries
    ):
        return verdict(
            "zlib-missing", "likely", f"{file} did not load, though the rest of cuDNN did: it alone needs zlibwapi.dll"
        )
    if file.startswith(_FRAMEWORK_FILES):
        own = library.wanted_by in frameworks.FRAMEWORKS
        code = "leftover-files" if own else "companion-built-for-other-release"
        return verdict(
            code,
            "likely",
            f"{library.wanted_by or 'A compiled add-on'} asks for {file}, which the installed framework does not have",
            rivals=(_UNSEEN,),
        )
    if name is None:
        wanted_by_framework = (
            library.wanted_by in frameworks.FRAMEWORKS
            and library.fatal
            and file.startswith("lib")
            and not file.startswith(_OTHER_BACKENDS)
        )
        if wanted_by_framework and file not in libraries.DRIVER_FILES:
            return verdict(
                "library-needs-missing-file",
                "likely",
                f"{library.wanted_by} needs {file}, which the loader cannot find",
            )
        return None
    if name.component == "cupti" and library.wanted_by == "tensorflow":
        summary = f"{file} is in the toolkit's extras/CUPTI folder, which the loader does not search"
        return verdict(
            _UNSEEN,
            "likely",
            summary,
            rivals=(_ABSENT,),
            folder=None if name.windows else "/usr/local/cuda/extras/CUPTI/lib64",
        )
    if on_disk := _on_disk(stack, library):
        return verdict(
            _UNSEEN,
            "likely",
            f"{file} is installed, but not in a folder that the loader searches",
            on_disk[0],
            folder=on_disk[1],
        )
    fitting, other = _installed_series(stack, library)
    if (elsewhere := stack.seen("works-elsewhere")) or (not other and (elsewhere := stack.seen("file-is-there"))):
        summary = f"{file} is installed, but this process does not search its folder"
        return verdict(_UNSEEN, "likely", summary, elsewhere.origin)
    denied = stack.seen("toolkit-absent") if name.in_toolkit else stack.seen("cudnn-absent", "toolkit-absent")
    if denied and not (fitting or other):
        return verdict(_ABSENT, "likely", f"{file} is not installed", denied.origin)
    series = _series(file)
    if other and not fitting:
        torch = frameworks.FRAMEWORKS["torch"].build(stack).cuda
        add_on = library.wanted_by not in (None, *frameworks.FRAMEWORKS, *_NOT_BUILT_AGAINST_TORCH) and name.in_toolkit
        if add_on and (torch or stack.package("torch")):
            subject = companions.distribution_of(library.wanted_by or "")
            return verdict(
                "companion-built-for-other-cuda",
                "likely",
                f"{subject} was built for {series}, but PyTorch here uses CUDA {(torch or other).value}",
                other.origin,
                subject=subject,
                rivals=(_OTHER_SERIES,),
            )
        installed = f"{'CUDA' if name.in_toolkit else 'cuDNN'} {other.value}"
        return verdict(
            _OTHER_SERIES, "likely", f"{file} belongs to {series}, but what is installed is {installed}", other.origin
        )
    # These import PyTorch first, so its own libraries did load.
    if name.in_toolkit and library.wanted_by in companions.COMPILED_AGAINST_TORCH and not fitting:
        subject = companions.distribution_of(library.wanted_by or "")
        return verdict(
            "companion-built-for-other-cuda",
            "likely",
            f"{subject} was built for {series}, and this PyTorch was not",
            subject=subject,
            rivals=(_OTHER_SERIES, _ABSENT),
        )
    siblings = [
        loaded for loaded in stack.libraries if loaded.state == "loaded" and libraries.toolkits_with(loaded.file)
    ]
    if (
        name.component == "cusolver"
        and name.number == "10"
        and any(loaded.file.startswith(("libcublas.so.11", "cublas64_11")) for loaded in siblings)
    ):
        return verdict(
            _OTHER_SERIES,
            "likely",
            f"{file} is in CUDA 11.0 only; the other libraries loaded from 11.1 or later",
            siblings[0].origin,
        )
    if fitting:
        if name.windows and name.in_toolkit and siblings:
            return verdict(
                "library-needs-missing-file",
                "possible",
                f"{file} did not load, though other files of its toolkit did",
                siblings[0].origin,
                rivals=(_UNSEEN, _ABSENT),
            )
        return verdict(
            _UNSEEN,
            "likely",
            f"{file} belongs to {series}, which is installed, but the loader does not find it",
            fitting.origin,
            rivals=(_ABSENT,) if fitting.origin.basis == "observed" else (_ABSENT, _OTHER_SERIES),
        )
    ranked = _by_likelihood(stack, library, bool(siblings))
    decided = not name.in_toolkit and (bool(siblings) or name.component != "cudnn")
    belongs = f", part of {series}," if series else ""
    summary = {
        _ABSENT: f"{file}{belongs} is not installed",
        _OTHER_SERIES: f"{file}{belongs} is not in the series that is installed",
        _UNSEEN: f"{file}{belongs} is not in a folder that the loader searches",
    }
    return verdict(ranked[0], "likely" if decided else "possible", summary[ranked[0]], rivals=ranked[1:])


def _series(file: str) -> str:
    if toolkits := libraries.toolkits_with(file):
        return libraries.describe_toolkits(toolkits)
    major = libraries.cudnn_major(file)
    return f"cuDNN {major}" if major else ""


def _on_disk(stack: Stack, failed: Library) -> tuple[Origin, str | None] | None:
    """A listing that shows the file, or an installed wheel that holds it."""
    for library in stack.libraries:
        if library.state == "on-disk" and f"{library.file}.".lower().startswith(f"{failed.file}.".lower()):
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
    """An installed CUDA or cuDNN that has the file, and one that has not."""
    torch = frameworks.FRAMEWORKS["torch"].build(stack)
    toolkits, major = libraries.toolkits_with(library.file), libraries.cudnn_major(library.file)
    listed = [other for other in stack.libraries if other.state == "on-disk"]
    if toolkits:
        installed = [*stack.toolkits, torch.cuda if library.wanted_by != "torch" else None]
        installed += [
            Fact(found[0], other.origin)
            for other in listed
            if (found := libraries.toolkits_with(other.file))
            and found[0].major == found[-1].major
            and not set(found) & set(toolkits)
        ]
        has = [fact for fact in installed if fact and any(fact.value.matches(toolkit) for toolkit in toolkits)]
    elif major:
        installed = [*stack.cudnns, torch.cudnn if library.wanted_by != "torch" else None]
        installed += [
            Fact(Version(str(number)), other.origin)
            for other in listed
            if (number := libraries.cudnn_major(other.file))
        ]
        has = [fact for fact in installed if fact and fact.value.major == major]
    else:
        return None, None
    return next(iter(has), None), next((fact for fact in installed if fact and fact not in has), None)


def _by_likelihood(stack: Stack, library: Library, siblings_loaded: bool) -> tuple[str, ...]:
    toolkits, major = libraries.toolkits_with(library.file), libraries.cudnn_major(library.file)
    if not toolkits and not major:
        return _ABSENT, _UNSEEN
    ceiling = stack.driver.cuda_ceiling
    # People install the CUDA that nvidia-smi shows, and Colab always has some CUDA.
    if (toolkits and ceiling and ceiling.value.above(toolkits[-1]) and not stack.trait("container")) or (
        stack.trait("colab", "kaggle") and not siblings_loaded
    ):
        return _OTHER_SERIES, _ABSENT, _UNSEEN
    if toolkits and siblings_loaded:
        return _UNSEEN, _ABSENT, _OTHER_SERIES
    return _ABSENT, _OTHER_SERIES, _UNSEEN


def unserved_builds(stack: Stack) -> Iterator[Diagnosis]:
    """The same fault seen from the versions alone, before any message shows it."""
    if any(library.state == "failed" and not is_dispensable(stack, library) for library in stack.libraries):
        return
    complains = stack.seen(
        "no-gpu-seen", "libraries-unnamed", "provider-not-loaded", "dll-load-failed", "jax-cannot-load"
    )
    for framework, build in frameworks.builds(stack):
        if (
            not build.cuda
            or gpu_found(stack, framework.name)
            or framework.bundles_libraries
            or is_bystander(stack, framework.name)
        ):
            continue
        version = build.version.value if build.version else None
        title = f"{framework.title} {version}" if version else f"This {framework.title}"
        if framework.has_own_libraries(stack):
            if complains and build.version and framework.overlooks_wheels(build.version.value):
                summary = f"{title} does not look in all the folders of the NVIDIA wheels that it installs"
                yield Diagnosis(_UNSEEN, "likely", (build.version.origin,), summary, subject=framework.name)
            continue
        # Conda and NVIDIA's wheels bring libraries that nobody mentions, so there a mismatch alone proves nothing.
        if not complains and (
            stack.trait("conda", "container")
            or build.cuda.value.major >= 12
            or any(symptom.kind != "noise" for symptom in stack.symptoms)
        ):
            continue
        if stack.toolkits and not any(
            libraries.serves(toolkit.value, build.cuda.value, framework.components) for toolkit in stack.toolkits
        ):
            summary = (
                f"{title} loads the libraries of CUDA {build.cuda.value}, but what is installed is CUDA "
                f"{stack.toolkits[0].value}"
            )
            yield Diagnosis(
                _OTHER_SERIES, "likely", (build.cuda.origin, stack.toolkits[0].origin), summary, subject=framework.name
            )
        elif (
            build.cudnn and stack.cudnns and all(cudnn.value.major != build.cudnn.value.major for cudnn in stack.cudnns)
        ):
            summary = (
                f"{title} loads cuDNN {build.cudnn.value.major}, but what is installed is cuDNN {stack.cudnns[0].value}"
            )
            yield Diagnosis(
                _OTHER_SERIES, "likely", (build.cudnn.origin, stack.cudnns[0].origin), summary, subject=framework.name
            )

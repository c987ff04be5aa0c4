"""Cures for NVIDIA's libraries and cuDNN."""

from collections.abc import Iterator

from cudamend.cures import inspected
from cudamend.cures.cure import Case, Cure, cures
from cudamend.cures.releases import move
from cudamend.cures.supply import provided, supply
from cudamend.knowledge import libraries
from cudamend.model.changes import SetCudnn
from cudamend.model.version import Version

_VC_RUNTIME = "winget install --id Microsoft.VCRedist.2015+.x64"


def _cuda_for(case: Case, files: tuple[str, ...]) -> Version | None:
    """The CUDA that the files belong to, narrowed by the build that asks for them."""
    built = case.framework.build(case.stack).cuda if case.framework else None
    options = [set(toolkits) for file in files if (toolkits := libraries.toolkits_with(file))]
    possible = sorted(set.intersection(*options) or options[0]) if options else []
    if built and (not possible or any(built.value.matches(toolkit) for toolkit in possible)):
        return built.value
    if possible:
        return (
            Version("11.8") if Version("11.8") in possible else possible[-1] if possible[-1].major < 11 else possible[0]
        )
    return case.stack.toolkits[0].value if case.stack.toolkits else None


def _supply_files(case: Case, files: tuple[str, ...]) -> Iterator[Cure]:
    """Install what the build loads: the first missing file is seldom the only one."""
    stack, framework = case.stack, case.framework
    build = framework.build(stack) if framework else None
    names = [name for file in files if (name := libraries.parse(file))]
    major = next(filter(None, map(libraries.cudnn_major, files)), None)
    cudnn = (
        build.cudnn.value
        if build and build.cudnn and major in (None, build.cudnn.value.major)
        else Version(str(major))
        if major
        else None
    )
    others = tuple(name.component for name in names if name.component != "cudnn")
    whole_toolkit = not names or any(name.in_toolkit for name in names)
    components = (*(framework.components if framework and whole_toolkit else ()), *others)
    cuda = _cuda_for(case, files) or (
        Version({7: "10.1", 8: "11" if case.concerns("tensorflow") else "12"}.get(major, "12")) if major else None
    )
    if framework and whole_toolkit and not cudnn and framework.name == "tensorflow" and cuda:
        cudnn = Version(
            "7.6"
            if cuda.major < 11
            else "8.0"
            if cuda.matches("11.0") and len(cuda.parts) > 1
            else "8.6"
            if cuda.major == 11
            else "9.3"
        )
    # CUDA 11's wheels are those of 11.8, and a few files carry the minor in their name.
    one_minor = any(toolkits and Version("11.8") not in toolkits for toolkits in map(libraries.toolkits_with, files))
    release = framework.release(stack) if framework else None
    if (
        framework
        and build
        and build.version
        and release
        and not framework.bundles_libraries
        and framework.brings_libraries(stack, release)
        and stack.os != "windows"
    ):
        variant = next(
            (variant for variant in release.variants if cuda and variant.cuda.major == cuda.major), release.variants[0]
        )
        requirement = framework.requirement(stack, release, variant).replace(
            str(release.version),
            str(build.version.value) if len(build.version.value.parts) > 2 else str(release.version),
        )
        changes = provided(variant.cuda, variant.cudnn)
        yield Cure(
            f"Let pip install the CUDA libraries and the cuDNN that this {framework.title} was made for",
            (case.shell.pip("install", requirement),),
            changes,
        )
    elif cuda and (
        cure := supply(case, cuda, components, cudnn if whole_toolkit or major else None, in_conda=one_minor)
    ):
        yield cure


@cures("library-not-installed", "library-of-other-series")
def _absent(case: Case) -> Iterator[Cure]:
    if cure := inspected.restore(case):
        yield cure
        return
    files = case.diagnosis.files
    unsupplied = [
        file for file in files if (name := libraries.parse(file)) and not libraries.wheel_for(name.component, 12)
    ]
    if case.stack.trait("jetson"):
        yield Cure(
            "Install the build that NVIDIA made for this JetPack, and any library that it lacks from "
            "NVIDIA's apt repository"
        )
    elif unsupplied:
        yield Cure(f"Install the release of TensorRT or cuTENSOR that has {unsupplied[0]}, or run without it")
    else:
        options = list(_supply_files(case, files))
        if (
            case.diagnosis.code == "library-of-other-series"
            and not case.concerns("torch")
            and (cure := move(case, as_installed=True))
        ):
            # Beside PyTorch, a second CUDA is the bigger change.
            options.insert(
                0 if case.stack.version_of("torch") else len(options),
                cure._replace(summary=f"Keep the installed CUDA. {cure.summary}"),
            )
        yield from options
        if not any(map(case.works, options)) and (cure := move(case)):
            yield cure


@cures("library-outside-search-path")
def _unseen(case: Case) -> Iterator[Cure]:
    stack, shell, folder = case.stack, case.shell, case.diagnosis.folder
    lasts = (
        "for scripts that this notebook starts with !python"
        if shell.kind == "notebook"
        else "and start Python from this terminal"
    )
    wheels = any(
        package.name.startswith("nvidia-") or package.name.endswith("[cuda]") for package in stack.packages
    ) or stack.package("torch")
    if stack.inspection and not folder and case.diagnosis.files:
        yield from inspected.search_folders(case, lasts)
        return
    if folder:
        yield Cure(f"Have the system search its folder, {lasts}", (shell.search_first(folder),))
        return
    if stack.package("cudatoolkit", "cudnn") and not shell.windows:
        yield Cure(f"Have the system search the conda environment, {lasts}", shell.search_conda_first())
    elif (
        stack.toolkits
        and len(stack.toolkits[0].value.parts) > 1
        and not (case.framework and case.framework.has_own_libraries(stack))
    ):
        toolkit = next(
            (
                fact.value
                for fact in stack.toolkits
                for file in case.diagnosis.files
                if fact.value in libraries.toolkits_with(file)
            ),
            stack.toolkits[0].value,
        )
        usual = (
            rf"C:\Program Files\NVIDIA GPU Computing Toolkit\CUDA\v{toolkit}\bin"
            if shell.windows
            else f"/usr/local/cuda-{toolkit}/lib64"
        )
        yield Cure(
            f"Have the system search the toolkit's folder (this is the usual one), {lasts}. An IDE keeps its "
            "old path until it is restarted",
            (shell.search_first(usual),),
        )
    if wheels and not (shell.windows and stack.package("torch")):
        yield Cure(f"Have the system search the NVIDIA packages from pip, {lasts}", (shell.search_wheels_first(),))
    else:
        yield Cure(
            f"Add the folder that holds the file to {shell.search_variable} before Python starts. An IDE, "
            "sudo and cron do not inherit the terminal's"
        )
        yield from _supply_files(case, case.diagnosis.files)


@cures("driver-library-outside-search-path")
def _driver_library(case: Case) -> Iterator[Cure]:
    stack, shell = case.stack, case.shell
    if folder := case.diagnosis.folder:
        yield Cure("Have the system search the driver's folder", (shell.search_first(folder),))
    elif folder := "/usr/lib/wsl/lib" if stack.trait("wsl") else "/usr/lib64-nvidia" if stack.trait("colab") else None:
        yield Cure(
            "Have the system search the driver's folder",
            (shell.search_first(folder), shell.search_first(folder, "LIBRARY_PATH")),
        )
    else:
        driver = "$(/sbin/ldconfig -p | awk '/libcuda.so.1 /{print $NF; exit}')"
        link = f'mkdir -p ~/.local/lib/cuda-driver && ln -sf "{driver}" ~/.local/lib/cuda-driver/libcuda.so'
        commands = (
            link,
            shell.search_first("~/.local/lib/cuda-driver"),
            shell.search_first("~/.local/lib/cuda-driver", "LIBRARY_PATH"),
        )
        yield Cure(
            "Give the driver's library its plain name, in a folder that is searched. If ldconfig does not "
            "list libcuda.so.1, the driver itself is missing",
            commands if shell.kind == "posix" else (),
        )


@cures("other-copy-loads-first", "cudnn-parts-differ")
def _shadowed(case: Case) -> Iterator[Cure]:
    shell = case.shell
    if folder := case.diagnosis.folder:
        yield from inspected.prefer(case, folder)
        return
    if shell.windows:
        yield Cure(
            "Take the other toolkit or cuDNN off PATH. This lists the copies in the order in which they are found",
            (shell.run("where.exe cudnn*.dll cublas64*.dll"),),
        )
    elif (
        case.concerns("tensorflow")
        and not (case.framework and case.framework.has_own_libraries(case.stack))
        and case.stack.trait("conda")
    ):
        yield Cure(
            "Remove the conda environment's own copy, or install the right version there",
            (shell.run("conda list cud"),),
        )
    else:
        if not case.stack.trait("colab"):  # Colab finds its driver through this variable
            yield Cure(
                "Run without LD_LIBRARY_PATH, so that the framework finds the copies that came with it",
                (shell.unset("LD_LIBRARY_PATH"),),
            )
        yield Cure("Put the NVIDIA packages from pip before all other copies", (shell.search_wheels_first(),))
    yield Cure("If the program uses two frameworks, import and use first the one that needs the newer library")


@cures("library-needs-missing-file")
def _lacks_file(case: Case) -> Iterator[Cure]:
    if cure := inspected.restore(case):
        yield cure
        return
    lacking = tuple(
        library.lacks or library.file
        for library in case.stack.libraries
        if library.file in case.diagnosis.files and library.state == "failed"
    )
    name = libraries.parse(lacking[0]) if lacking else None
    cuda = _cuda_for(case, lacking)
    if name and name.number and cuda and (cure := supply(case, cuda, (name.component,), None)):
        yield cure._replace(changes=())
    if case.shell.windows:
        yield Cure(
            "Install Microsoft's Visual C++ runtime, and keep a single CUDA toolkit on PATH",
            (case.shell.run(_VC_RUNTIME),),
        )
    elif lacking:
        yield Cure(
            f"Install the system package that has {lacking[0]}. On Debian and Ubuntu, this names it",
            (case.shell.run(f"apt-file search {case.shell.quote(lacking[0])}"),),
        )


@cures("zlib-missing")
def _zlib(case: Case) -> Iterator[Cure]:
    shell = case.shell
    if case.stack.trait("conda"):
        yield Cure("Install it from conda-forge", (shell.conda("zlib-wapi"),))
    yield Cure(
        "Use a cuDNN 8 that no longer needs it",
        (shell.pip("install", "nvidia-cudnn-cu11==8.9.5.29"), shell.search_wheels_first()),
    )


@cures("msvc-runtime-missing")
def _msvc(case: Case) -> Iterator[Cure]:
    yield Cure(
        "Install the current 64-bit Visual C++ runtime from Microsoft, then open a new terminal",
        (case.shell.run(_VC_RUNTIME),),
    )


@cures("system-runtime-too-old")
def _system_runtime(case: Case) -> Iterator[Cure]:
    symptom = case.stack.seen("system-runtime-old")
    if "GLIBC_" in (symptom.details["needs"].upper() if symptom else case.diagnosis.summary):
        yield Cure(
            "Install an older release of the package named after 'required by', or build it from source on this machine"
        )
        yield Cure("Or run in a container, or on a distribution, with a newer glibc")
    else:
        where = "this" if case.stack.trait("conda") else "a"
        yield Cure(
            f"Install a newer C++ runtime into {where} conda environment",
            (case.shell.conda("libstdcxx-ng"), *case.shell.search_conda_first()),
        )


@cures("cudnn-older-than-build", "cudnn-incompatible")
def _cudnn(case: Case) -> Iterator[Cure]:
    stack, framework = case.stack, case.framework
    build = framework.build(stack) if framework else None
    needs = case.diagnosis.needs or (build.cudnn.value if build and build.cudnn else None)
    if cure := inspected.restore(case):
        yield cure
        return
    if case.concerns("torch"):
        yield from _shadowed(case)
    if needs is None:
        yield Cure(
            "Install the cuDNN that the framework was built against: the log line 'Loaded runtime CuDNN "
            "library' names it. Add that line to the paste for the command"
        )
        return
    cuda = (
        build.cuda.value
        if build and build.cuda
        else Version("10.1" if needs.major < 8 else "11" if needs.below("8.9") else "12")
    )
    if needs.below("7.3"):
        yield Cure(
            f"Install exactly cuDNN {needs.series} from NVIDIA's archive: this TensorFlow accepts no other minor",
            (),
            (SetCudnn(needs),),
        )
    elif cure := supply(case, cuda, (), needs):
        yield cure
    if not case.concerns("torch") and (cure := move(case, as_installed=True)):
        yield cure._replace(summary=f"Keep the installed cuDNN. {cure.summary}")

"""PyTorch: each build brings its own CUDA and cuDNN, so only the driver and the GPU have to fit."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from cudamend.binaries.windows import SAFE_AND_BESIDE, STANDARD, WindowsProcess
from cudamend.catalog import gpus
from cudamend.catalog.releases import Release, Variant
from cudamend.frameworks.base import Framework, inferred, label_of_cuda
from cudamend.frameworks.records import TARGET, LogPatterns, Packaging, WheelFiles
from cudamend.frameworks.trial import Trial, fact, with_kernels
from cudamend.model.stack import Build, Fact, Origin, Package, Stack
from cudamend.model.version import Version
from cudamend.system.files import text_of

_VOICE = r"torch\.(?:cuda|_c|outofmem|accelerator|distributed|backends)|aten/src|c10/cuda|torch_use_cuda_dsa|by pytorch"
_CUDA_LABEL = r"cuda used to build pytorch|torch\.version\.cuda\)?|pytorch (?:has )?cuda[ _]version"
_WITHOUT_CUDA = (
    r"cuda used to build pytorch: (?:none|could not collect)|torch\.version\.cuda\)?(?: is| returns| gives"
    r"|[ :=-]*>?) none"
)
# On Windows, a wheel without a label is the default index's, which has no CUDA. A later install may replace it.
_PLAIN_WINDOWS_WHEEL = (
    r"(?:downloading|using cached) \S{0,200}?\btorch-2[\d.]+(?:-\d)?-cp\d+-\w+-win_amd64\.whl(?!\.metadata)"
    r"(?![\s\S]{0,50000}?(?<!uninstalled )(?<!uninstalling )(?<!installation: )\btorch[-= ]+[\d.]+(?:\+|%2b)cu)"
)
TORCHAUDIO_WITH_MINOR_CHECK = ("0.13", "2.11.0")  # from `_check_cuda_version` in its wheels


class PyTorch(Framework):
    name = "torch"
    title = "PyTorch"
    distributions = ("torch",)
    imports = ("typing-extensions",)
    aliases = ("pytorch",)
    partners = ("triton",)
    own_libraries = ("libtorch.", "libtorch_", "libc10", "libcaffe2")
    linked_files = r"(?:lib)?(?:torch(?:_cpu|_cuda\w*|_python|_hip)?|c10(?:_cuda|_hip)?|caffe2\w*)\.(?:so|dll)"
    core_libraries = ("libc10.so", "libtorch.so", "libtorch_cpu.so")
    gpu_libraries = ("libc10_cuda.so", "libtorch_cuda.so")
    own_binaries = ("libtorch_cuda", "libtorch_cpu", "libtorch_python", "libc10", "libshm")
    namespaces = ("at", "c10", "torch", "caffe2")
    c_symbols = r"^THP?[A-Z]|^(?:aoti_)?torch_"
    cpu_markers = ("cpuonly",)
    recorded_variables = ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF")
    pinned_by_version = False
    ships_ptx = False
    asserts_indexes = True
    uses_shared_memory = True
    joins_ranks = True
    bundles_libraries = True
    builds_add_ons_with_pip = True
    rebuild_advice = "delete its build folder, and install it again with --no-build-isolation --no-cache-dir --no-deps"
    intel_backend = "xpu"
    has_cpu_wheels_for_arm = True
    binding = "/torch/_C."
    probe = (
        "import torch; print(torch.__version__, torch.version.cuda, torch.cuda.is_available(), "
        "torch.cuda.get_arch_list())"
    )
    convolution_probe = (
        "import torch; print(torch.__version__, "
        "torch.nn.Conv2d(3,4,3).cuda()(torch.ones(1,3,8,8).cuda()).flatten(1).mm(torch.ones(144,2).cuda()).device)"
    )
    log = LogPatterns(
        names=r"(?:py|lib)?torch(?:[-_]cuda)?",
        spellings={"libtorch": "torch"},
        last_major=3,
        mentions=r"\b(?:py)?torch\b|\bvllm\b|comfyui",
        built_on_it=(
            "accelerate",
            "bitsandbytes",
            "deepspeed",
            "diffusers",
            "flash_attn",
            "lightning",
            "mmcv",
            "mmengine",
            "peft",
            "pytorch_lightning",
            "sglang",
            "timm",
            "trl",
            "ultralytics",
            "unsloth",
            "vllm",
            "xformers",
        ),
        voice=(_VOICE, ("torch", "aten/", "c10/")),
        launcher=r"torchrun|torch[./]distributed[./](?:run|launch|elastic)|\[default\d",
        cuda=(
            (rf"(?:{_CUDA_LABEL})[ :='\"]{{1,4}}(\d{{1,2}}\.\d)", "torch"),
            (r"(?:compile pytorch \(|pytorch-cuda[ :=]{1,3})(\d{1,2}\.\d)", "pytorch"),
        ),
        cpu_only=((_WITHOUT_CUDA, "torch"), (_PLAIN_WINDOWS_WHEEL, "win_amd64.whl")),
        architectures=(
            (rf"install supports cuda capabilities((?: {TARGET})+)", "supports cuda capabilities"),
            (rf"arch[_ ]list(?:\(\)\)?)?[ :=]{{1,3}}\[((?:'{TARGET}',? ?)+)", "list"),
        ),
    )
    packaging = Packaging(
        conda_names=("pytorch", "pytorch-gpu", "pytorch-cpu"),
        conda_toolkits=("pytorch-cuda",),
        # Its mirrors keep the folders' names.
        own_index=r"/(?:whl|pytorch-wheels)/(?:nightly/|test/|lts/[\d.]+/)?(cu\d{2,3}|cpu|rocm[\d.]*|xpu)\b",
        index_url="https://download.pytorch.org/whl/{}",
        all_builds_page="torch_stable",
        wheels_since="2.2",
    )
    wheel_files = WheelFiles(
        r"torch/(version\.py|include/caffe2/core/macros\.h)",
        r"torch/lib/libtorch_cuda[^/]*\.so",
        kernels=r"torch/lib/libtorch_cuda\.so",
        cuda_sign=r"(?m)^cuda\b.*= ['\"]\d",
    )

    def cuda(self, stack: Stack) -> Fact[Version] | None:
        if known := super().cuda(stack):
            return known
        package, release = self._plain_wheel(stack), self.release_here(stack)
        if package and release and release.is_default(release.variants[0]):
            return Fact(release.variants[0].cuda, inferred(package.origin))
        return None

    def cpu_only(self, stack: Stack) -> Fact[bool] | None:
        package = self._plain_wheel(stack)
        # Before 2.6, the Arm builds on its own index had no label either.
        if package and package.version and not package.version.below("2.6") and self.plain_wheel_lacks_cuda(stack):
            said_otherwise = any(build.cuda for build in stack.builds) or stack.trait("jetson")
            return super().cpu_only(stack) if said_otherwise else Fact(True, inferred(package.origin))
        return super().cpu_only(stack)

    def _plain_wheel(self, stack: Stack) -> Package | None:
        """Return the package if it must be the default index's. Conda's builds and a Jetson's have no label either."""
        package = self.package(stack)
        if package is None or package.variant or package.origin.basis != "observed":
            return None
        if gpus.is_jetson(stack):  # no build that is made for a Jetson depends on NVIDIA's wheels
            return package if stack.package("nvidia-cudnn-cu13") else None
        on_linux = stack.os == "linux" or (stack.os is None and gpus.on_arm(stack))
        return package if on_linux and not stack.trait("conda", "container") else None

    def nvrtc_aims_lower(self, version: Version, cuda: Version) -> bool:
        return (cuda.major == 11 and not version.below("1.13")) or (cuda.matches("11.0") and not version.below("1.7.1"))

    def same_cuda(self, variant: Version, seen: Version) -> bool:
        return variant.matches(seen)

    def distribution(self, release: Release, variant: Variant) -> tuple[str, str]:
        return "torch", label_of_cuda(variant.cuda)

    def workload_variables(self, environ: Mapping[str, str], on_cpu: bool, scratch: str) -> dict[str, str]:
        # A kernel from an earlier run would hide a missing compiler.
        caches = ("PYTORCH_KERNEL_CACHE_PATH", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "TRITON_HOME")
        return {**dict.fromkeys(caches, scratch), "TORCHINDUCTOR_COMPILE_THREADS": "1"}

    def inspect(self, trial: Trial, version: Version | None) -> Build:
        cuda = _built_cuda(trial)
        _load_global_dependencies(trial, cuda.partition(".")[0])
        trial.open(next(trial.folder.glob("_C.*so"), trial.folder / "_C.so"), "import")
        if cuda and (linear_algebra := trial.folder / "lib/libtorch_cuda_linalg.so").exists():
            trial.open(linear_algebra, "some-programs")
        return self._build(trial, cuda)

    def inspect_on_windows(self, trial: Trial, process: WindowsProcess, version: Version | None) -> Build:
        """Simulate loading every DLL in its lib folder, turning to PATH only for one that fails without it."""
        cuda = _built_cuda(trial)
        folders = _dll_folders(trial, cuda)
        for folder in folders:
            process.add_dll_directory(folder)
        on_path = False
        for file in sorted(trial.folder.glob("lib/*.dll")):
            loads = process.load(str(file), SAFE_AND_BESIDE)
            if any(load.problem == "absent" for load in loads):
                if not on_path:
                    process.put_first_on_path(folders)
                loads, on_path = process.load(str(file), STANDARD), True
            if not trial.record(loads, "import"):
                return self._build(trial, cuda)  # the import ends here
        trial.open(next(trial.folder.glob("_C.*pyd"), trial.folder / "_C.pyd"), "import")
        return self._build(trial, cuda)

    def _build(self, trial: Trial, cuda: str) -> Build:
        version_file = trial.folder / "version.py"
        if not cuda:
            said = re.search(r"^cuda\b.*= None", text_of(version_file), re.MULTILINE)
            return Build(self.name, cpu_only=fact(True, version_file, "cuda = None") if said else None)
        if not (trial.on_windows and any(load.problem for load, _ in trial.steps)):
            trial.open_cudnn_parts("gpu")
        # The cuDNN that it requires can be newer than the one that it was built against, and only the latter binds.
        header = trial.folder / "include/caffe2/core/macros.h"
        cudnn = re.search(r'"CUDNN_VERSION", "(\d[\d.]*)"', text_of(header))
        # Where the library is split, the other parts hold NCCL's and MAGMA's kernels, which have targets of their own.
        binaries = (trial.folder / f"lib/libtorch_cuda{part}.so" for part in ("_cu", ""))
        build = Build(
            self.name,
            cuda=fact(Version(cuda), version_file, f"built for CUDA {cuda}"),
            cudnn=fact(Version(cudnn[1]), header, f"built against cuDNN {cudnn[1]}") if cudnn else None,
            add_ons=tuple(_strict_add_ons(trial)),
        )
        return with_kernels(
            build, *binaries, trial.folder / "lib/torch_cuda_cu.dll", trial.folder / "lib/torch_cuda.dll"
        )


def _strict_add_ons(trial: Trial) -> Iterator[Package]:
    """Yield a torchaudio that compares CUDA's minor. Its version.py has the label that the default index leaves out."""
    file = trial.in_packages("torchaudio/version.py")
    found = re.search(r"__version__ = ['\"](\d[\d.]*)\w*\+(cu\d+)", text_of(file)) if file else None
    if file and found and Version(found[1]).within(*TORCHAUDIO_WITH_MINOR_CHECK):
        yield Package(
            "torchaudio", Origin(str(file), None, f"torchaudio {found[1]}+{found[2]}"), Version(found[1]), found[2]
        )


def _built_cuda(trial: Trial) -> str:
    found = re.search(r"^cuda\b.*= ['\"](\d+\.\d+)", text_of(trial.folder / "version.py"), re.MULTILINE)
    return found[1] if found else ""


def _dll_folders(trial: Trial, cuda: str) -> list[str]:
    """Return the folders that PyTorch adds: its own, conda's, and the toolkit's if neither has the CUDA runtime."""
    programs = Path(trial.environ.get("PROGRAMFILES", "C:\\Program Files"))
    folders = [trial.folder / "lib", trial.prefix / "Library/bin"]
    if not any((folder / "nvToolsExt64_1.dll").exists() for folder in folders):
        usual = programs / "NVIDIA Corporation/NvToolsExt"
        folders.append(Path(trial.environ.get("NVTOOLSEXT_PATH", usual), "bin/x64"))
    if cuda and not any(any(folder.glob("cudart64*.dll")) for folder in folders):
        usual = programs / f"NVIDIA GPU Computing Toolkit/CUDA/v{cuda}"
        folders.append(Path(trial.environ.get(f"CUDA_PATH_V{cuda.replace('.', '_')}", usual), "bin"))
    return [str(folder) for folder in folders if folder.is_dir()]


def _load_global_dependencies(trial: Trial, cuda_major: str) -> None:
    """Load libtorch_global_deps, and preload the wheels' libraries as this release's source does."""
    library = trial.folder / "lib/libtorch_global_deps.so"
    if not library.exists():
        return
    source = text_of(trial.folder / "__init__.py")

    def preload(listing: str) -> None:
        listed = re.findall(r"""['"](\w+)['"][:,] ['"](lib[\w-]+\.so\.[*\[\]\d-]+)['"]""", listing)
        for folder, pattern in dict.fromkeys(listed):
            places = (f"nvidia/{folder}", f"nvidia/cu{cuda_major}", folder)
            if path := trial.in_packages(*(f"{place}/lib/{pattern}" for place in places)):
                trial.preload(path)

    first_try = trial.process.open(str(library))
    if any(load.problem for load in first_try):
        preload(source)
        trial.open(library, "import")
        return
    trial.record(first_try, "import")
    after_success = source.partition('"libcudart.so" not in _maps')[2].partition("except Exception")[0]
    if cuda_major:
        preload(source if re.search(r"_preload_cuda_deps\((?:required=False)?\)", after_success) else after_success)

"""JAX: CUDA support is a plugin, on Linux only, which an extra installs together with NVIDIA's wheels."""

import re
from collections.abc import Mapping
from pathlib import Path

from cudamend.catalog import libraries
from cudamend.catalog.releases import Release, Variant
from cudamend.frameworks.base import Framework, cuda_of_label
from cudamend.frameworks.records import LogPatterns, Packaging, WheelFiles
from cudamend.frameworks.trial import Trial, fact
from cudamend.model.stack import Build, Fact, Origin, Package, Requirement, Stack
from cudamend.model.version import Version
from cudamend.system.files import text_of

_VOICE = r"[iwef] external/(?:xla|org_tensorflow)/|jax\._src|jaxlib\.\w|xlaruntimeerror|jaxruntimeerror|xla_bridge"


class Jax(Framework):
    name = "jax"
    title = "JAX"
    distributions = ("jax", "jaxlib")
    components = ("cudart", "cublas", "cufft", "cusolver", "cusparse", "cupti", "nvjitlink")
    imports = ("numpy", "ml-dtypes", "scipy")
    memory_growth = ("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    memory_variables = ("XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_ALLOCATOR")
    recorded_variables = ("JAX_PLATFORMS",)
    other_modules = ("jaxlib",)
    partners = ("jaxlib",)
    own_binaries = ("xla_extension",)
    pinned_by_version = False
    compiles_with_xla = True
    compiles_everything = True
    imported_on_the_side = True
    binding = "/jaxlib/"
    probe = "import jax; jax.print_environment_info()"
    convolution_probe = (
        "import os; os.environ['XLA_PYTHON_CLIENT_PREALLOCATE']='false'; import jax; print(jax.__version__, "
        "jax.lax.conv(jax.numpy.ones((1,3,8,8)), jax.numpy.ones((4,3,3,3)), (1,1), 'SAME').devices())"
    )
    log = LogPatterns(
        names=r"jax(?:lib|[-_]cuda1\d[-_](?:plugin|pjrt))?",
        last_major=2,
        mentions=r"\bjax\b|\bflax\b|alphafold",
        cuda_extra="cuda",
        modules=("jax_plugins",),
        built_on_it=("equinox", "flax", "haiku", "numpyro", "optax"),
        voice=(_VOICE, ("external/", "jax", "xla")),
    )
    packaging = Packaging(gpu_prefixes=("jax-cuda",), all_builds_page="jax_cuda_releases", plugin_since="0.4.30")
    wheel_files = WheelFiles(
        per_cuda="jax-cuda{}-plugin", placeholder="jax_plugins/xla_cuda{}/xla_cuda_plugin.so", cudnn_is_floor=True
    )

    def parts_to_remove(self, stack: Stack) -> set[str]:
        return set()  # the extra replaces jaxlib and the plugin

    def matching_parts(self, stack: Stack) -> tuple[tuple[str, ...], str] | None:
        version, python = stack.version_of("jax"), stack.platform.python
        if python and python.value.below("3.9") and (compiled := stack.version_of("jaxlib")):
            return ("jax",), f"jax=={compiled}"  # no CUDA plugin was made for it, so its jaxlib has to stay
        plugins = (f"jax-cuda{major}-{part}" for major in (12, 13) for part in ("plugin", "pjrt"))
        pin = f"=={version}" if version and not version.below("0.4.30") else ""
        return (*self.distributions, *plugins), f"jax[cuda12]{pin}"

    def has_cuda(self, distribution: str, version: Version) -> bool:
        return False

    def package(self, stack: Stack) -> Package | None:
        return stack.package("jaxlib") or stack.package("jax")

    def cuda(self, stack: Stack) -> Fact[Version] | None:
        for package in stack.packages:
            if package.name.startswith("jax-cuda"):
                return Fact(Version(package.name.removeprefix("jax-cuda")), package.origin)
            if package.name == "jax[cuda]" and (cuda := cuda_of_label(package.variant)):
                return Fact(cuda, package.origin)
        return super().cuda(stack)

    def same_cuda(self, variant: Version, seen: Version) -> bool:
        return variant.major == seen.major

    def runs_on(self, stack: Stack, release: Release) -> bool:
        # Before that, JAX's makers recommended the CUDA builds of their own index.
        return stack.os not in ("windows", "macos") and not release.version.below("0.4.30")

    def distribution(self, release: Release, variant: Variant) -> tuple[str, str]:
        return "jax", f"cuda{variant.cuda.major}"

    def requirement(self, stack: Stack, release: Release, variant: Variant) -> str:
        return f"jax[cuda{variant.cuda.major}]=={release.version}"

    def brings_libraries(self, stack: Stack, release: Release) -> bool:
        return True

    def has_own_libraries(self, stack: Stack) -> bool:
        return any(package.name == "jax[cuda]" or package.name.startswith("nvidia-") for package in stack.packages)

    def workload_variables(self, environ: Mapping[str, str], on_cpu: bool, scratch: str) -> dict[str, str]:
        if on_cpu:
            return {"JAX_PLATFORMS": "cpu", "JAX_PLATFORM_NAME": "cpu"}
        platforms = environ.get("JAX_PLATFORMS")  # the reference result is computed on the CPU
        return {"JAX_PLATFORMS": f"{platforms},cpu"} if platforms and "cpu" not in platforms.split(",") else {}

    def inspect(self, trial: Trial, version: Version | None) -> Build:
        trial.requirements += _accepted_jaxlib(trial.folder / "version.py")
        plugin = trial.in_packages("jax_plugins/xla_cuda*/xla_cuda_plugin.so")
        # Before 0.4.30 the CUDA code could be in jaxlib itself.
        built_in = trial.in_packages("jaxlib/cuda/_*.so") and trial.in_packages("jaxlib/xla_extension.so")
        caller = plugin or built_in
        if caller is None:
            return Build(self.name, cpu_only=fact(True, trial.folder.parent, "no CUDA plugin is installed"))
        trial.open(caller, "gpu")
        label = re.search(r"cuda(\d+)", plugin.parent.name if plugin else str(trial.in_packages("jaxlib-*.dist-info")))
        if label is None:
            return Build(self.name)
        cuda = Version(label[1])
        for folder, names in re.findall(r'_load\("(\w+)", \[(.*?)\]\)', text_of(caller.with_name("__init__.py"))):
            for name in re.findall(r'"(.*?)"', names):
                if path := trial.in_packages(f"nvidia/{folder}/lib/{name}"):
                    trial.preload(path)
        floors = (
            re.match(r"nvidia-cudnn-cu\d+.*?>=(\d+\.\d+)", line) for line in trial.declared(f"jax-cuda{cuda}-plugin")
        )
        floor = next(filter(None, floors), None)
        # The start-up check opens these first, and has a search path of its own.
        checker = trial.in_packages(f"jax_cuda{cuda}_plugin/_versions*.so", "jaxlib/cuda/_versions*.so")
        checker_path = trial.open(checker, "gpu") if checker else None
        cudnn_major = Version(floor[1]).major if floor else 8 if version and version.below("0.4.29") else 9
        for component in ("cudart", "cudnn", "cufft", "cupti", "cublas", "cusparse", "cusolver"):
            file = f"libcudnn.so.{cudnn_major}" if component == "cudnn" else libraries.file_name(component, cuda)
            trial.open(file, "some-programs" if component == "cusolver" else "gpu", checker_path or caller)
        trial.open_cudnn_parts("gpu")
        root = trial.environ.get("CUDA_ROOT") or trial.in_packages("nvidia/cu13/nvvm/..", "nvidia/cuda_nvcc")
        own = [trial.folder.parent / "jaxlib/cuda", caller.with_name("cuda")]
        trial.find_xla_tools([Path(root)] if root else [], own, choosy=not (version and version.below("0.4.27")))
        if plugin and version:
            origin = Origin(str(plugin.parent), None, "JAX ignores a plugin of another version than jaxlib")
            trial.requirements.append(
                Requirement("jax", f"jax-cuda{cuda}-plugin", f"=={version}.*", origin, breaks=True)
            )
        return Build(
            self.name,
            cuda=fact(cuda, caller, f"built for CUDA {cuda}"),
            cudnn=fact(Version(floor[1]), caller, f"requires cuDNN {floor[1]} or later") if floor else None,
        )


def _accepted_jaxlib(file: Path) -> list[Requirement]:
    """Return the range that JAX enforces as it is imported. Releases before 0.4.30 do not declare it."""
    stated = dict(re.findall(r"""(?m)^(_version|_minimum_jaxlib_version) = ['"](\d+(?:\.\d+)+)""", text_of(file)))
    if len(stated) < 2:
        return []
    accepted = f">={stated['_minimum_jaxlib_version']},<={stated['_version']}"
    return [Requirement("jax", "jaxlib", accepted, Origin(str(file), None, "refuses any other jaxlib"), breaks=True)]

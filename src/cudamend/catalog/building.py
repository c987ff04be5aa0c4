"""What it takes to compile an add-on, and where ready-made builds of it are published.

Sources: `host_config.h` of each CUDA; PyTorch's `cpp_extension.py`; libstdc++'s ABI policy; each package's setup.py and
README. The times of the named packages are rough figures from their makers and users, and the others were measured.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from cudamend.model.version import Version

# The last GCC that nvcc accepts, from each CUDA on.
_LAST_GCC = (("10.1", 8), ("11.0", 9), ("11.1", 10), ("11.4", 11), ("12.0", 12), ("12.4", 13), ("12.8", 14), ("13", 15))
FIRST_GCC = 9  # PyTorch's headers refuse older ones
FIRST_GCC_FOR_CXX_20 = 11
# The GCC whose libstdc++ brought each symbol version.
GCC_OF_GLIBCXX = {"3.4.26": 9, "3.4.28": 10, "3.4.29": 11, "3.4.30": 12, "3.4.32": 13, "3.4.33": 14, "3.4.34": 15}
GLIBC_THAT_NVCC_CANNOT_READ = Version("2.41")  # its math.h declares functions that CUDA's headers declare otherwise
FIRST_PYTHON_WITHOUT_CRYPT = "3.9"  # before it, Python.h includes crypt.h, which conda-forge's system root lacks
FIRST_NVCC_ON_CONDA_FORGE = Version("12.0")

CONDA_COMPILER = ("cuda-nvcc-impl", "cuda-cudart-dev", "cuda-driver-dev", "cuda-cccl")
# PyTorch's own headers include those of these libraries. NVIDIA's wheels hold them too.
CONDA_HEADERS = ("libcublas-dev", "libcusparse-dev", "libcusolver-dev")
WHEEL_WITH_HEADERS = "nvidia-cublas"
# Many build scripts import these without declaring them. setuptools 80 began to drop what old scripts use.
BUILD_TOOLS = ("setuptools<80", "wheel", "ninja", "packaging", "psutil")

FRAMEWORK = "torch"  # the one whose add-ons are compiled with pip's tools; TensorFlow's need Bazel
CONDA_FRAMEWORK = ("pytorch", "libtorch")
EXTENSION_BUILDER = "torch/utils/cpp_extension.py"
_FIRST_WITH_CXX_20 = Version("2.12")

_OF_DAO = "{project}/releases/download/v{version}/{module}-{version}+cu{major}torch{series}cxx11abi{abi}-{tags}.whl"
_OF_PYG = "https://data.pyg.org/whl/torch-{series}.0%2Bcu{cuda}/{module}-{version}%2Bpt{short}cu{cuda}-{tags}.whl"


class Recipe(NamedTuple):
    variables: Mapping[str, str] = {}  # they make the script compile, and fetch nothing
    cuda_files: int | None = None  # where its source holds many that are not compiled
    seconds: tuple[int, int] = (30, 180)  # for one CUDA file and one architecture, at least and at most
    job_mib: int = 3072  # the memory of one compiler
    makers_wheel: str | None = None
    conda_name: str | None = None


def _dao(project: str) -> str:
    return _OF_DAO.replace("{project}", f"https://github.com/{project}")


RECIPES = {
    "flash-attn": Recipe(
        {"FLASH_ATTENTION_FORCE_BUILD": "TRUE", "FLASH_ATTN_CUDA_ARCHS": "80;90;100;120"},
        72, (90, 480), 6144, _dao("Dao-AILab/flash-attention"),
    ),
    "causal-conv1d": Recipe({"CAUSAL_CONV1D_FORCE_BUILD": "TRUE"}, makers_wheel=_dao("Dao-AILab/causal-conv1d")),
    "mamba-ssm": Recipe({"MAMBA_FORCE_BUILD": "TRUE"}, makers_wheel=_dao("state-spaces/mamba")),
    "mmcv": Recipe({"MMCV_WITH_OPS": "1"}),
    "mmcv-full": Recipe({"MMCV_WITH_OPS": "1"}),
    "apex": Recipe({"APEX_CPP_EXT": "1", "APEX_CUDA_EXT": "1"}, conda_name="nvidia-apex"),
    **{
        f"torch-{name}": Recipe(makers_wheel=_OF_PYG, conda_name=f"pytorch_{name.replace('-', '_')}")
        for name in ("scatter", "sparse", "cluster", "spline-conv")
    },
}  # fmt: skip
CXX_SECONDS = (10, 70)  # for one C++ file that includes the framework's headers


def recipe(name: str) -> Recipe:
    return RECIPES.get(name, Recipe())


def last_gcc(cuda: Version, framework: Version) -> int:
    accepted = next((gcc for first, gcc in reversed(_LAST_GCC) if not cuda.below(first)), 7)
    # From the pybind11 in these PyTorch releases, nvcc makes C++ that GCC 12 refuses.
    return min(accepted, 11) if cuda.below("12.4") and framework.below("2.4") else accepted


def gcc_of_runtime(symbol_versions: Iterable[str]) -> int:
    """Return the newest GCC whose programs a libstdc++ with these symbol versions can run; 0 for one before GCC 9."""
    return max((GCC_OF_GLIBCXX.get(name.removeprefix("GLIBCXX_"), 0) for name in symbol_versions), default=0)


def first_gcc(framework: Version) -> int:
    return FIRST_GCC if framework.below(_FIRST_WITH_CXX_20) else FIRST_GCC_FOR_CXX_20


def has_new_cxx_abi(framework: Version, cuda: Version) -> bool:
    """Whether the framework's own wheel uses the C++11 ABI, as all of conda-forge does."""
    return not framework.below("2.7") or (framework.matches("2.6") and cuda.matches("12.6"))


def variables(capabilities: Sequence[Version]) -> dict[str, str]:
    """Return the variables that make a build script compile for these GPUs, whether or not it can see one."""
    listed = ";".join(map(str, capabilities))
    return {"FORCE_CUDA": "1", "TORCH_CUDA_ARCH_LIST": listed, "CUDAARCHS": listed.replace(".", "")}


def makers_wheel(name: str, version: str, framework: Version, cuda: Version, tags: str) -> str | None:
    """Return the address at which the makers would publish this build. `tags` is like cp311-cp311-linux_x86_64."""
    template, series = recipe(name).makers_wheel, str(framework.series)
    return template and template.format(
        module=name.replace("-", "_"), version=version, series=series, short=series.replace(".", ""), tags=tags,
        major=cuda.major, cuda=str(cuda.series).replace(".", ""), abi=str(has_new_cxx_abi(framework, cuda)).upper(),
    )  # fmt: skip

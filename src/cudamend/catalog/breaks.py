"""Releases of ordinary packages that break older ones, in ways that no comparison of their files would show.

Sources: NumPy's release notes of 1.24, 1.25 and 2.0, each package's notes on its first release for NumPy 2, and
setuptools' history; JAX's wheels.
"""

from datetime import date
from typing import NamedTuple

from cudamend.catalog.modules import OPENCV

_GONE_IN_NUMPY_2 = (
    "sctypes", "float_", "complex_", "unicode_", "string_", "NaN", "Inf", "infty", "NINF", "PINF", "product", "alltrue",
    "sometrue", "cumproduct", "round_", "asfarray", "obj2sctype", "issubsctype", "VisibleDeprecationWarning",
    "ComplexWarning", "AxisError", "RankWarning", "cast", "mat",
)  # fmt: skip
GONE_FROM_NUMPY = {
    **dict.fromkeys(("float", "int", "object", "str", "complex", "unicode", "typeDict"), "1.24"),
    **dict.fromkeys(_GONE_IN_NUMPY_2, "2"),
}
LAST_NUMPY_FOR_OLD_CODE = "1.23.5"
"""It still has np.float, and loads what was compiled with NumPy 1.24. Later ones compile for older releases too."""
FIRST_FOR_NUMPY_2 = {
    **dict.fromkeys(OPENCV, "4.10"), "h5py": "3.11", "matplotlib": "3.8.4", "pandas": "2.2.2", "scikit-image": "0.23",
    "scikit-learn": "1.4.2", "tensorflow": "2.18",
}  # fmt: skip
"""The wheels before these fail as they are imported beside NumPy 2, and many do not say so."""
WITHOUT_PKG_RESOURCES = "82"
"""The first such setuptools."""
LAST_WITH_PKG_RESOURCES = "81.0.0"
COMPILED_HALF = {"jax": "jaxlib"}
"""These refuse a newer half than themselves. Old releases ask for theirs only through an extra."""
UNSTATED_NEEDS = {"torch": ("2.1", "typing-extensions>=4")}
"""From that release on, the framework does not import with less, though it names no limit."""
MOVES_ITS_LIBRARIES = {
    "jax": (
        "chex", "clu", "diffrax", "distrax", "dm-haiku", "equinox", "flax", "jaxopt", "jmp", "numpyro", "optax",
        "orbax-checkpoint", "rlax", "tensorflow-probability",
    ),
}  # fmt: skip
"""Frameworks that drop names so often that these libraries work only with the releases of about their own time."""


class EarlyBuild(NamedTuple):
    """A CUDA build on the index from before its makers recommended it. It is only for code that needs it."""

    version: str
    released: date
    like: str  # the first recommended build, whose GPUs and drivers it shares
    limits: dict[str, str]  # the first release of each dependency that breaks it


EARLY_BUILDS = {"jax": EarlyBuild("0.4.23", date(2023, 12, 14), "0.4.30", {"nvidia-cudnn-cu12": "9", "scipy": "1.13"})}
NOT_IN_A_BUILD = ("numpy", "Cython", "pip")
"""What old build scripts import without asking for it."""
HARD_TO_COMPILE = {
    "av": "FFmpeg's headers", "h5py": "HDF5's headers", "llvmlite": "its own release of LLVM",
    "mujoco": "MuJoCo's library in MUJOCO_PATH", "mujoco-py": "a MuJoCo of its time",
    "onnx": "Protobuf's compiler", "scipy": "Fortran and BLAS", "tokenizers": "a Rust of its time",
}  # fmt: skip
"""What their sources need beyond a C compiler."""

"""CuPy: one distribution for each CUDA major, which compiles its kernels at run time with NVRTC."""

from cudamend.frameworks.base import Framework, cuda_of_label
from cudamend.knowledge.releases import Release, Variant
from cudamend.model.stack import Fact, Package, Stack, most_trusted
from cudamend.model.version import Version


class CuPy(Framework):
    name = "cupy"
    title = "CuPy"
    distributions = ("cupy", "cupy-cuda11x", "cupy-cuda12x", "cupy-cuda13x")
    components = ("cudart", "nvrtc", "cublas", "cufft", "curand", "cusolver", "cusparse")
    follows_toolkit = True
    probe = "import cupy; cupy.show_config()"

    def package(self, stack: Stack) -> Package | None:
        return most_trusted(package for package in stack.packages if package.name.startswith("cupy-")) or stack.package(
            "cupy"
        )

    def cuda(self, stack: Stack) -> Fact[Version] | None:
        package = self.package(stack)
        if package and (cuda := cuda_of_label(package.name.removeprefix("cupy-").removesuffix("x"))):
            return Fact(cuda, package.origin)
        return super().cuda(stack)

    def same_cuda(self, variant: Version, seen: Version) -> bool:
        return variant.major == seen.major

    def distribution(self, release: Release, variant: Variant) -> tuple[str, str]:
        return f"cupy-cuda{variant.cuda.major}x", ""

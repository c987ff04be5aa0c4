"""JAX: CUDA support is a plugin, on Linux only, which an extra installs together with NVIDIA's wheels."""

from cudamend.frameworks.base import Framework, cuda_of_label
from cudamend.knowledge.releases import Release, Variant
from cudamend.model.stack import Fact, Package, Stack
from cudamend.model.version import Version


class Jax(Framework):
    name = "jax"
    title = "JAX"
    distributions = ("jax", "jaxlib")
    components = ("cudart", "cublas", "cufft", "cusolver", "cusparse", "cupti", "nvjitlink")
    reserves_memory = True
    probe = "import jax; jax.print_environment_info()"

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
        # Older CUDA builds were never on the default index.
        return stack.os not in ("windows", "macos") and not release.version.below("0.4.30")

    def distribution(self, release: Release, variant: Variant) -> tuple[str, str]:
        return "jax", f"cuda{variant.cuda.major}"

    def requirement(self, stack: Stack, release: Release, variant: Variant) -> str:
        return f"jax[cuda{variant.cuda.major}]=={release.version}"

    def brings_libraries(self, stack: Stack, release: Release) -> bool:
        return True

    def has_own_libraries(self, stack: Stack) -> bool:
        return any(package.name == "jax[cuda]" or package.name.startswith("nvidia-") for package in stack.packages)

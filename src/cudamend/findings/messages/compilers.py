"""Messages about compiled GPU code that can mean several faults."""

from cudamend.model.causes import DRIVER_CAUSES
from cudamend.model.message import Message, wording

NVRTC_ARCHITECTURE = Message("nvrtc-architecture", "invalid value for --gpu-architecture", order=730, check="build")
COMPUTE_TYPE_REFUSED = Message(
    "compute-type-refused",
    wording("target device or backend do not support efficient", framework="ctranslate2"),
    order=750, follows=(*DRIVER_CAUSES, "cpu-only-build"), check="driver",
)  # fmt: skip
INVALID_DEVICE_FUNCTION = Message(
    "invalid-device-function", "invalid device function", "cudaErrorInvalidDeviceFunction", order=770, check="build"
)
INVALID_KERNEL_IMAGE = Message(
    "invalid-kernel-image", "device kernel image is invalid", "CUDA_ERROR_INVALID_IMAGE",
    "Failed to load in-memory CUBIN", "cudaErrorInvalidKernelImage",
    order=780, follows=("compiler-tools",), check="build",
)  # fmt: skip
INVALID_PTX = Message(
    "invalid-ptx", "CUDA_ERROR_INVALID_PTX", "a PTX JIT compilation failed", "Failed to load PTX text as a module",
    "cudaErrorInvalidPtx",
    order=790, check="build", proves="gpu-found",
)  # fmt: skip
PTXAS_FAILED = Message(
    "ptxas-failed", "ptxas exited with non-zero error code", "`ptxas` failed with error code",
    "Internal Triton PTX codegen error", "PTXASError",
    wording("returned non-zero exit status", before=r"bin/ptxas[\w-]{0,12}', .{0,300}"),
    order=800, check="build",
)  # fmt: skip
NVRTC_COMPILE_ERROR = Message(
    "nvrtc-compile-error", "NVRTC_ERROR_COMPILATION", "CompileException",
    order=820, follows=("gpu-unsupported", "code-or-data"), check="build",
)  # fmt: skip

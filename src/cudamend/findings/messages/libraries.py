"""Messages about libraries that do not load, and that can mean several faults."""

from cudamend.model.causes import DRIVER_CAUSES, IMPORT_CAUSES, LIBRARY_CAUSES
from cudamend.model.message import Message, wording

DRIVER_LINK_MISSING = Message(
    "driver-link-missing", "libcuda.so cannot found", "cannot find -lcuda", "couldn't find libnvidia-ml.so library",
    order=270, follows=DRIVER_CAUSES, check="driver",
)  # fmt: skip
# NCCL gets this far only where CUDA has started, so the rest of the driver is there.
NCCL_LACKS_NVML = Message(
    "nccl-lacks-nvml", wording("Failed to open libnvidia-ml.so.1", before=r"(?:NCCL WARN|Last error:) "),
    order=271, proves="cuda-started",
)  # fmt: skip
LIBRARY_VERSION_TAG = Message(
    "library-version-tag",
    wording("not found", before=r"version\W{1,3}(?P<file>lib(?:cu|nv)\w+\.so[.\d]*)' "),
    order=490, check="libraries",
)  # fmt: skip
JAX_LIBRARY_OUTDATED = Message(
    "jax-library-outdated",
    wording("installation found", before=r"Outdated (?!cuDNN)(?P<component>\w+) ", framework="jax"),
    wording(
        "but JAX was built against version", before=r"Found (?!cuDNN)(?P<component>\w+) version \d+, ", framework="jax",
    ),
    order=500, check="libraries",
)  # fmt: skip
TORCH_WHEEL_LIBRARY_MISSING = Message(
    "torch-wheel-library-missing",
    wording("not found in the system path", before=r"lib\w+\.so[^ ]{0,12} ", framework="torch"),
    order=520, follows=LIBRARY_CAUSES, check="packages",
)  # fmt: skip
JAX_CANNOT_LOAD = Message(
    "jax-cannot-load",
    wording("Is it installed", before=r"Unable to load (?P<component>cu\w+|CUDA)\. ", framework="jax"),
    wording("library was not found", before=r"The (?P<component>cu\w+) ", framework="jax"),
    order=530, follows=(*DRIVER_CAUSES, *LIBRARY_CAUSES), check="libraries",
)  # fmt: skip
CUDNN_PART_NOT_LOADED = Message(
    "cudnn-part-not-loaded", "CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED", "Invalid handle. Cannot load symbol",
    order=540, follows=LIBRARY_CAUSES, check="libraries",
)  # fmt: skip
PADDLE_CANNOT_LOAD = Message(
    "paddle-cannot-load", "that Paddle depends on is not configured correctly", "Cannot load cudnn shared library",
    order=543, follows=(*DRIVER_CAUSES, *LIBRARY_CAUSES), check="libraries",
)  # fmt: skip
# ONNX Runtime lists the providers that it was built with, and a session those that loaded.
CUDA_PROVIDER_BUILT_IN = (
    r"(?:(?:TensorrtExecutionProvider', |available_providers\(\)[^[]{0,30}\[[^]]{0,80})'CUDAExecutionProvider"
    r"|CUDAExecutionProvider is available)"
)
ONLY_PROVIDER = r"(?<!=)(?<!= )(?<!to )\['"
PROVIDER_NOT_LOADED = Message(
    "provider-not-loaded",
    wording(
        "Failed to create CUDAExecutionProvider", "CUDA_PATH is set but CUDA wasn't able to be loaded",
        "cuDNN is unavailable or disabled for CUDA Execution Provider", "cuDNN is not available. Install cuDNN",
        "Init provider bridge failed", "AppendExecutionProvider_Cuda: Failed to load shared library",
        framework="onnxruntime",
    ),
    wording("LoadLibrary failed with error 126", framework="onnxruntime"),
    wording(
        "CPUExecutionProvider", before=rf"{CUDA_PROVIDER_BUILT_IN}.*{ONLY_PROVIDER}", after=r"'\]",
        framework="onnxruntime",
    ),
    order=550, follows=(*DRIVER_CAUSES, *LIBRARY_CAUSES), check="libraries",
)  # fmt: skip
TORCH_DLL_NOT_LOADED = Message(
    "torch-dll-not-loaded",
    # torchcodec tries a file for each release of FFmpeg, and has a message of its own.
    wording("or one of its dependencies", before=r"\b(?!libtorchcodec)(?P<file>\w+\.dll)\W{0,3} "),
    order=580, follows=(*LIBRARY_CAUSES, *IMPORT_CAUSES, "host-out-of-memory"), check="packages",
)  # fmt: skip
DLL_INIT_FAILED = Message(
    "dll-init-failed", "initialization routine failed", "WinError 1114", order=590, check="packages"
)
DLL_LOAD_FAILED = Message(
    "dll-load-failed", "DLL load failed", "Failed to load the native TensorFlow runtime",
    # torchvision only warns of its image extension, and goes on.
    wording("or one of its dependencies", before=r"(?<!torchvision\\image)\.pyd' \("),
    # The exit code of a program that lacks a DLL, which then prints nothing.
    wording("1073741515", "3221225781", "0xc0000135", before=r"(?:code|status|error)\W{1,4}"),
    order=1270, follows=(*DRIVER_CAUSES, *LIBRARY_CAUSES, *IMPORT_CAUSES, "host-out-of-memory"), check="packages",
)  # fmt: skip
CUPY_NOT_IMPORTED = Message(
    "cupy-not-imported",
    wording("Failed to import CuPy", "CuPy is not correctly installed", framework="cupy"),
    order=1280, follows=(*DRIVER_CAUSES, *LIBRARY_CAUSES, *IMPORT_CAUSES), check="libraries",
)  # fmt: skip
RUNTIME_NOT_LOADED = Message(
    "runtime-not-loaded",
    wording("Could not find cuda drivers on your machine", framework="tensorflow"),
    order=1290, follows=(*DRIVER_CAUSES, *LIBRARY_CAUSES), fatal=False, severity="warning", check="loader-log",
)  # fmt: skip

"""Messages about Python packages that can mean several faults."""

from cudamend.findings.messages.libraries import CUDA_PROVIDER_BUILT_IN, ONLY_PROVIDER
from cudamend.model.causes import DRIVER_CAUSES, IMPORT_CAUSES, LIBRARY_CAUSES
from cudamend.model.message import Message, wording

_BINARY = r"(?P<file>[^\s:'\"]{1,300}?\.(?:so|pyd|dylib)[.\d]*)\W{0,3}"
_FRAMEWORK_MODULE = r"(?P<module>(?:tensorflow|torch|jax|jaxlib|onnxruntime|cupy|triton)(?:_\w+)?(?:\.[\w.]+)?)"

REGISTERED_TWICE = Message(
    "registered-twice", "File already exists in database", "already has a docstring",
    "Only a single TORCH_LIBRARY can be used", "generic_type: type", "Duplicate registration of device factory",
    "PJRT_Api already exists for device type", "Key already registered with the same priority",
    order=430, follows=IMPORT_CAUSES, check="packages",
)  # fmt: skip
PROCEDURE_NOT_FOUND = Message(
    "procedure-not-found", "The specified procedure could not be found", "WinError 127", "The procedure entry point",
    "Error code 127",
    # Windows says it in the user's language.
    "Die angegebene Prozedur wurde nicht gefunden",
    wording("DLL load failed", after=r"[^:]{0,80}: 找不到指定的程序"),
    order=570, follows=IMPORT_CAUSES, check="packages",
)  # fmt: skip
BITSANDBYTES_SETUP = Message(
    "bitsandbytes-setup",
    wording(
        "CUDA Setup failed despite GPU being available", "Required library version not found",
        "CUDA SETUP: Setup Failed",
        "Could not find the bitsandbytes CUDA binary", "Configured CUDA binary not found",
        "Attempted to use bitsandbytes native library functionality", "name 'str2optimizer32bit' is not defined",
        "name 'str2optimizer8bit_blockwise' is not defined", framework="torch", companion="bitsandbytes",
    ),
    order=600, follows=(*DRIVER_CAUSES, *LIBRARY_CAUSES), check="packages",
)  # fmt: skip
NO_CUDA_JAXLIB = Message(
    "no-cuda-jaxlib",
    wording(
        "a CUDA-enabled jaxlib is not installed", "no platforms that are instances of gpu are present",
        "Backend 'cuda' is not in the list of known backends", "but no GPU backend was provided",
        "Unknown backend cuda", "Unknown backend gpu",
        "Could not find registered platform with name: 'cuda'", framework="jax",
    ),
    wording("has no attribute 'GpuAllocatorConfig'", before=r"(?<!'rocm': )module '[\w.]+' ", framework="jax"),
    order=610, follows=(*DRIVER_CAUSES, *LIBRARY_CAUSES, *IMPORT_CAUSES, "cudnn-mismatch"), fatal=False,
)  # fmt: skip
NO_CUDA_PROVIDER = Message(
    "no-cuda-provider",
    wording(
        "'CUDAExecutionProvider' is not in available provider names",
        "CUDA execution provider is not enabled in this build", "CUDAExecutionProvider not available in ONNXruntime",
        framework="onnxruntime",
    ),
    wording(
        "'AzureExecutionProvider', 'CPUExecutionProvider'", before=r"(?:\[|providers: )\W{0,3}",
        framework="onnxruntime",
    ),
    wording(
        "CPUExecutionProvider", before=rf"(?s:\A(?!.*{CUDA_PROVIDER_BUILT_IN}).*){ONLY_PROVIDER}", after=r"'\]",
        framework="onnxruntime",
    ),
    order=620, follows=(*DRIVER_CAUSES, *LIBRARY_CAUSES), fatal=False, check="packages",
)  # fmt: skip
MISSING_NAME = Message(
    "missing-name",
    wording("'module' object has no attribute", after=r" '(?P<name>\w+)'"),
    wording("ImportError: cannot import name", after=r" '?(?P<name>\w+)\b(?!'? from)"),
    wording(
        "cannot import name", after=rf" '(?P<name>\w+)' from (?:partially initialized module )?'{_FRAMEWORK_MODULE}'"
    ),
    wording(
        "has no attribute", before=rf"(?<!'tpu': )(?<!'rocm': )module '{_FRAMEWORK_MODULE}' ", after=r" '(?P<name>\w+)'"
    ),
    wording(
        "No module named",
        after=r" '(?P<module>(?:tensorflow|torch|torchvision|jax|jaxlib|onnxruntime|cupy|triton)\.[\w.]+"
        r"|tensorflow_core[\w.]*)'",
    ),
)
UNDEFINED_SYMBOL = Message(
    "undefined-symbol",
    wording(
        "undefined symbol", before=rf"(?:(?P<warned>[a-z]Warning): (?:(?!error).)*?)?(?:{_BINARY})?",
        after=r": ?(?!(?-i:cu[A-Z]|nvml[A-Z]))(?P<symbol>\w{3,400})",
    ),
    wording("not defined in file", before=rf"(?:{_BINARY} ?)?symbol:? (?P<symbol>\w{{3,300}}),? version \S+ "),
    wording("Symbol not found", after=r": ?_(?P<symbol>_Z\w{3,400})"),
    details={"symbol": ".+"},
)  # fmt: skip

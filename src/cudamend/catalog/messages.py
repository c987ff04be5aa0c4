"""The messages that the log reader and the framework plug-ins interpret themselves. The others stand in `findings`.

Sources of all messages: the Python files and binaries of TensorFlow 1.12 to 2.22, PyTorch 1.7 to 2.14, JAX 0.4 and
0.12, ONNX Runtime 1.15 and 1.32, CuPy 11 and 14, CTranslate2 3 and 4 and NVIDIA's wheels; NVIDIA's kernel module and
container toolkit; public bug reports. Messages of other programs (nvidia-smi, Docker, compilers, add-ons) that occur in
none of the reports under tests/data were not checked against a source.
"""

from cudamend.model.causes import DRIVER_CAUSES, IMPORT_CAUSES, LIBRARY_CAUSES
from cudamend.model.message import VERSION, Message, Wording, unless, wording

_FILE = r"[\w.+-]{1,120}?\.(?:so(?:\.\d+)*|dll|dylib)"
_PATH = rf"(?:[^\s'\":]{{0,300}}/)?{_FILE}"
_CANNOT_OPEN = rf"(?:(?P<lacks>{_PATH}): cannot open)"
_NUMBERS = r"\(?\d[\d.]{0,12}(?:, ?\d+, ?\d+\))?"
_NOT_A_LINK_ERROR = unless(r"undefined symbol|not defined in file|version .GLIBC|Error code (?:1455|127)\b", 160)
_ANSWER = r"(?:\(\))?\)?;?['\"]?(?: \w+){0,2}?(?: Out\[\d+\]:)?[ :=#>?,-]{1,6}"
_ANSWER_ABOVE = r"\b(?:get|got|gives|returns|prints|outputs) False\b(?:(?!True).){0,80}"
_GPU_QUERY = r"\(['\"]GPU['\"]\)\)*;?['\"]?(?: \w+){0,3}?(?: Out\[\d+\]:)?[ :=#>-]{0,6}"

LIBRARIES_UNNAMED = Message(
    "libraries-unnamed",
    wording(
        "Cannot dlopen some GPU libraries", "Skipping registering GPU devices",
        "Error loading CUDA libraries. GPU will not be used", framework="tensorflow",
    ),
    order=560, follows=(*LIBRARY_CAUSES, "host-out-of-memory", "driver-too-old"), fatal=False, check="loader-log",
)  # fmt: skip
NO_GPU_SEEN = Message(
    "no-gpu-seen",
    wording("Is CUDA available", "CUDA available", after=rf"{_ANSWER}False", framework="torch"),
    wording("cuda.is_available", after=rf"{_ANSWER}False", framework="torch", asked="yes"),
    wording("cuda.is_available", before=_ANSWER_ABOVE, after=unless("True", 20), framework="torch", asked="yes"),
    wording(
        "Attempting to deserialize object on a CUDA device", "Torch is not able to use GPU", "GPU available: False",
        "but CUDA is not available", "no GPUs found", "0 active drivers", "No supported gpu backend found",
        "Invalid CUDA 'device=", "FP16 is not supported on CPU; using FP32 instead", framework="torch",
    ),
    # Where there is a GPU, transformers adds that it has to be an Ampere.
    wording("Your setup doesn't support bf16", after="/gpu" + unless("Ampere", 100), framework="torch"),
    wording("is_gpu_available", after=rf"{_ANSWER}False", framework="tensorflow"),
    wording(
        "list_physical_devices", after=rf"{_GPU_QUERY}(?:\[ ?\]|an empty|empty|0\b)", framework="tensorflow",
        asked="yes",
    ),
    wording("default_backend", "get_backend().platform", after=rf"{_ANSWER}'?cpu", framework="jax", asked="yes"),
    wording(
        "Num GPUs Available: 0", "GPU device not found",
        "There are non-GPU devices in `tf.distribute.Strategy`",
        "but available devices are [ /job:localhost/replica:0/task:0/device:CPU:0", framework="tensorflow",
    ),
    # A setting such as num_gpus=0 or "num-gpus": 0.5 has the same letters.
    wording("Num GPUs", before=r"(?<![\"'-])", after=r" ?: ?0\b(?!\.\d)", framework="tensorflow"),
    wording(
        "PhysicalDevice(name='/physical_device:CPU:0', device_type='CPU'", after=unless("device:GPU", 250),
        framework="tensorflow",
    ),
    wording("name: '/device:CPU:0' device_type", after=unless("device:GPU", 750), framework="tensorflow"),
    wording("CpuDevice(id=0", "No GPU/TPU found, falling back to CPU", framework="jax"),
    "GPU is not available", "GPU not available", "no GPU found", "no GPU detected", "GPU not detected",
    "GPU is not detected", "GPU not found", "finds no GPU", "lists no GPU", "sees no GPU", "shows no GPU",
    "no GPU is listed", "no GPU is found", "no GPU is detected", "GPU list is empty", "empty GPU list",
    "not see the GPU", "not use the GPU", "not using the GPU", "not using GPU", "not detect the GPU", "not detect GPU",
    "not detecting GPU", "not find the GPU", "GPU is not used", "GPU is not listed", "doesn't see the GPU",
    "doesn't use the GPU", "CUDA is not available", "CUDA not available", "only the CPU", "on the CPU only",
    "on CPU only", "only uses the CPU", "only on the CPU", "falls back to the CPU", "falling back to CPU",
    wording("fall back to CPU", after=unless("execution for node", 2)),  # ONNX Runtime's normal choice for shapes
    "GPU stays idle", "GPU is idle", "GPU usage stays at 0", "not recognise the GPU",
    "not recognize the GPU", "doesn't detect the GPU", "doesn't find the GPU", "detects no GPU", "uses no GPU",
    "GPU is not found", "GPU is not seen", "GPU not recognized", "no GPU is seen", "no GPU is used", "not list the GPU",
    "No CUDA runtime is found", "No CUDA devices found", "no CUDA device", "no GPU available", "GPU is not recognized",
    wording("No visible GPU is found", "No GPU or other accelerator", "CUDA nor MPS version not", own_test="yes"),
    "No NVIDIA GPU detected", "Setting accelerator to CPU. If you have GPU",
    "No hardware acceleration", "No GPU being used", "does not support the current version of Torch/CUDA",
    order=1300, follows=(*DRIVER_CAUSES, *LIBRARY_CAUSES, *IMPORT_CAUSES, "gpu-unsupported", "cudnn-mismatch"),
    fatal=False, check="build",
)  # fmt: skip
CUDNN_VERSION = Message(
    "cudnn-version",
    wording(
        "Loaded runtime CuDNN library",
        after=rf": ?(?P<loaded_cudnn>{_NUMBERS})(?: \(compatibility version \d+\))? but source was compiled with:? "
        r"(?P<built_cudnn>\d+(?:\.\d+)*)",
    ),
    wording(
        "cuDNN version incompatibility", "cuDNN version mismatch", framework="torch",
        after=rf": PyTorch was compiled against (?P<built_cudnn>{_NUMBERS}) but (?:found runtime version"
        rf"|linked against) (?P<loaded_cudnn>{_NUMBERS})",
    ),
    wording(
        "Found cuDNN version", after=r" (?P<loaded_cudnn>\d+), but JAX was built against version (?P<built_cudnn>\d+)",
        framework="jax",
    ),
    wording(
        "Outdated cuDNN installation found", framework="jax",
        after=r"\. Version JAX was built against: (?P<built_cudnn>\d+).{0,60}?Installed version: (?P<loaded_cudnn>\d+)",
    ),
    proves="cuda-started",
)  # fmt: skip
DEVICE_MEMORY = Message(
    "device-memory",
    wording(
        "Created TensorFlow device", "Created device", after=r" \(?\S{0,60}GPU:\d+ with (?P<mib>\d{1,6}) MB memory",
        framework="tensorflow",
    ),
    proves="cuda-started", details={"mib": r"\d{1,9}"},
)  # fmt: skip
GPU_SEEN = Message(
    "gpu-seen",
    wording(
        "physical_device:GPU:0", "Adding visible gpu devices: 0", "Creating TensorFlow device (/",
        "StreamExecutor device (0): NVIDIA", "Num GPUs Available: 1", "Num GPUs Available: 2", framework="tensorflow",
    ),
    wording("Is CUDA available", "CUDA available", after=rf"{_ANSWER}True", framework="torch"),
    wording("cuda.is_available", after=rf"{_ANSWER}True", framework="torch", asked="yes"),
    wording("CudaDevice(id=0", "cuda(id=0", "gpu(id=0", "GpuDevice(id=0", framework="jax"),
    wording("GPU available: True", after=r"(?: \(cuda\))?, used: True", framework="torch"),
    wording("default_backend", "get_backend().platform", after=rf"{_ANSWER}'?(?:gpu|cuda)", framework="jax"),
    proves="gpu-found",
)  # fmt: skip
LOAD_FAILED = Message(
    "load-failed",
    wording(
        "Could not load dynamic library", "Could not dlopen library",
        after=rf"{_NOT_A_LINK_ERROR} '?(?P<file>{_FILE})(?:'; dlerror: {_CANNOT_OPEN})?", survivable="yes",
    ),
    wording(
        "Could not load library", "Failed to load library", "Failed to load shared library",
        after=rf"{_NOT_A_LINK_ERROR}:? (?P<file>{_PATH})(?:\.? (?:with )?error: {_CANNOT_OPEN})?",
    ),
    wording("cannot open shared object file", before=rf"(?<!dlerror: )(?<![\w.+/-])(?P<file>{_PATH}): "),
    wording(
        "Could not locate", "Couldn't open CUDA library", "Cannot find", "Can't find", "missing", "Could not load",
        "Could not find", "Failed to load", "Failed to open", "Unable to load", "CuPy failed to load",
        "Failed to dlopen", "Failure finding", "Could not find module", "Missing dependency", "Unable to load any of",
        "Cannot load library", "Could not find library", "Could not open", "Unable to load dynamic library",
        after=rf"{_NOT_A_LINK_ERROR}[ :'\"{{]{{1,3}}(?!libnvrtc-builtins|nvrtc-builtins)"
        rf"(?:[a-z]:\\[^'\"]{{0,200}}\\)?(?P<file>{_FILE})",
    ),
    wording(
        "TensorFlow requires that this DLL be installed", before=rf"'(?P<file>{_FILE})'\. ", framework="tensorflow",
    ),
    wording("is not found or cannot be loaded", before=rf"(?<![\w.])(?P<file>{_FILE}) ", framework="ctranslate2"),
    wording("which is missing", before=rf"(?:depends on|Error loading) \"(?P<file>{_FILE})\" "),
    wording("not found", before=r"(?<![\w.])(?P<file>lib(?:cu|nv|nccl)[\w-]*\.so[.\d]*) => "),
    wording(
        "was not found", "is missing", "cannot be found", "could not be found", "is not found", "cannot be loaded",
        "could not be loaded",
        before=r"(?<![\w.])(?P<file>(?:cu|nv|zlib)[\w-]*\.dll|lib(?:cu|nv|nccl)[\w-]*\.so[.\d]*)\W{0,2} ",
    ),
    wording("not found", before=r"(?<![\w.])(?P<file>(?:cu|nv)[\w-]*\.dll) [-=]> "),
    wording(
        "instead of handling error Failed precondition: could not dlopen DSO", after=rf": (?P<file>{_FILE})",
        aborts="yes",
    ),
    wording(
        "not found",
        before=r"(?<![\w.'`])(?<!dlerror: )(?P<file>(?:cu|nv)[\w-]*\.dll|lib(?:cu|nv|nccl)[\w-]*\.so[.\d]*) (?:lib )?",
        after=unless("in any environmental path", 1),  # bitsandbytes then looks elsewhere
    ),
    wording("Library not loaded", after=rf": @rpath/(?P<file>{_FILE})"),
)  # fmt: skip
LOAD_SUCCEEDED = Message(
    "load-succeeded",
    wording("Successfully opened dynamic library", "successfully opened CUDA library", after=rf" (?P<file>{_FILE})"),
)
PROVIDER_NEEDS = Message(
    "provider-needs",
    wording("Require cuDNN", after=r" (?P<cudnn>\d)\.\* and CUDA (?P<cuda>1\d)", framework="onnxruntime"),
    details={"cuda": VERSION},
)
EXCEPTION = Message(
    "exception",
    wording(
        "ValueError", "TypeError", "KeyError", "IndexError", "NameError", "FileNotFoundError", "InvalidArgumentError",
        "ZeroDivisionError", "UnicodeDecodeError", "SyntaxError", after=r"(?: \(see above for traceback\))?: \S",
    ),
    circumstantial=True,
)  # fmt: skip
JOB_FINISHED = Message(
    "job-finished", "Training finished", "Training complete", "Finished training", "Training completed", "succeeded",
    "finished successfully", "completed successfully",
    # No sentence of a reporter's has these, so they also show that an earlier traceback did not end the job.
    wording("train_runtime", after=r"['\"]?(?::| +=) +'?\d", printed="yes"),
    wording(
        "epochs completed in", "Trainer.fit stopped: max_epochs", "Training completed. Do not forget",
        "Final validation metrics", printed="yes",
    ),
    circumstantial=True,
)  # fmt: skip
OTHER_EXCEPTION = Message(
    "other-exception",
    wording(
        "RuntimeError", "InternalError", "UnknownError", "ImportError", "OSError", "AttributeError",
        "ModuleNotFoundError", "NotFoundError", "UnimplementedError", "FailedPreconditionError", "XlaRuntimeError",
        "JaxRuntimeError", "AcceleratorError", after=r": \S",
    ),
    "Segmentation fault", "core dumped",
    circumstantial=True,
)  # fmt: skip


_BEFORE_A_NUMBER = ("CudaAPIError", "CUDA error", "CUDA failure", "cuda runtime error", "cudaGetDeviceCount returned",
                    "cuInit returned", "cuInit failed with", "CUDA driver error",
                    "CUDA initialization failure with", "Cuda Error in allocate",
                    "Failed to initialize cuda", "CUresult error")  # fmt: skip


def cuda_error(number: int) -> Wording:
    """Return the wording of programs that print only the number of a CUDA error."""
    label = r"(?:(?:error|code|result)\W{1,3}){0,2}"
    return wording(*_BEFORE_A_NUMBER, after=rf"\W{{1,4}}{label}{number}\b(?!\.\d)")

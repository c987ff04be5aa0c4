"""Runs in a lab environment (3.6+): starts real frameworks, and prints whether that worked and the files mapped."""

import contextlib
import ctypes
import importlib
import json
import re
import sys


def tensorflow():
    import tensorflow as tf

    assert tf.config.experimental.list_physical_devices("GPU"), "no GPU is listed"


def torch():
    import torch

    assert torch.backends.cudnn.version()
    torch.ops.load_library(torch.__path__[0] + "/lib/libtorch_cuda_linalg.so")


def torchvision():
    import torchvision  # noqa: F401


def jax():
    import jax_plugins.xla_cuda12 as plugin

    # Its own start-up stops at the first kernel, which the simulated driver cannot run.
    for step in ("_load_nvidia_libraries", "_import_extensions"):
        getattr(plugin, step, int)()
    from jax_cuda12_plugin import _versions

    for name in (
        "cudnn_get_version",
        "cufft_get_version",
        "cupti_get_version",
        "cublas_get_version",
        "cusparse_get_version",
        "cusolver_get_version",
    ):
        getattr(_versions, name)()
    with contextlib.suppress(RuntimeError):
        _versions.cuda_runtime_get_version()


def onnxruntime():
    import onnxruntime
    from onnxruntime.datasets import get_example

    onnxruntime.InferenceSession(get_example("sigmoid.onnx"), providers=["CUDAExecutionProvider"])
    assert any("providers_cuda" in path for path in mapped()), "the CUDA provider did not load"


def cupy():
    from cupy_backends.cuda.libs import nvrtc

    nvrtc.getVersion()
    for name in ("cublas", "curand", "cusparse", "cusolver"):
        getattr(importlib.import_module("cupy_backends.cuda.libs"), name, None) or importlib.import_module(
            "cupy_backends.cuda.libs." + name
        )
    importlib.import_module("cupy.fft")
    importlib.import_module("cupy.cuda").cufft  # noqa: B018


def ctranslate2():
    import ctranslate2  # noqa: F401

    # Its own stand-in for this function opens cuBLAS, as the first matrix product would; a failure aborts.
    core = next(path for path in mapped() if "libctranslate2" in path)
    ctypes.CDLL(core).cublasDestroy_v2(None)


def mapped():
    with open("/proc/self/maps") as maps:
        return sorted({line.split(None, 5)[5].strip() for line in maps if " /" in line})


def use_cudnn():
    """Each of these makes cuDNN's front open one of its parts."""
    for path in [path for path in mapped() if re.search(r"/libcudnn(-\w+)?\.so", path)]:
        cudnn = ctypes.CDLL(path)
        result["cudnn"] = cudnn.cudnnGetVersion()
        for part in (
            "Graph",
            "Ops",
            "Cnn",
            "Adv",
            "OpsInfer",
            "CnnInfer",
            "OpsTrain",
            "CnnTrain",
            "AdvInfer",
            "AdvTrain",
        ):
            if "ctranslate2" not in sys.argv or not re.search("Train|Adv", part):
                getattr(cudnn, f"cudnn{part}VersionCheck", int)()


result = {"error": None, "cudnn": None}
try:
    for framework in sys.argv[1:]:
        globals()[framework]()
    use_cudnn()
except Exception as error:
    result["error"] = str(error)[-500:]
print("\n" + json.dumps(dict(result, mapped=mapped())))

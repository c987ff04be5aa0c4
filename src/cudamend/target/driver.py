"""Asks the driver, in a process that may hang or crash. Usage: driver.py cuda|nvml LIBRARY"""

import ctypes
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any


def ask_cuda(path: str) -> dict[str, Any]:
    cuda = ctypes.CDLL(path)
    version, count = ctypes.c_int(), ctypes.c_int()
    error = cuda.cuInit(0)
    cuda.cuDriverGetVersion(ctypes.byref(version))
    if not error:
        error = cuda.cuDeviceGetCount(ctypes.byref(count))
    gpus = []
    for index in range(count.value):
        device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
        name, uuid = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
        cuda.cuDeviceGet(ctypes.byref(device), index)
        cuda.cuDeviceGetName(name, len(name), device)
        cuda.cuDeviceGetAttribute(ctypes.byref(major), 75, device)
        cuda.cuDeviceGetAttribute(ctypes.byref(minor), 76, device)
        if hasattr(cuda, "cuDeviceGetUuid"):
            cuda.cuDeviceGetUuid(uuid, device)
        gpus.append(
            {
                "name": name.value.decode(errors="replace"),
                "capability": [major.value, minor.value],
                "uuid": uuid.raw.hex(),
            }
        )
    return {"error": error, "cuda": version.value, "gpus": gpus}


def ask_nvml(path: str) -> dict[str, Any]:
    import pynvml

    def optional(function: Callable[..., Any], *arguments: Any) -> Any:
        """Old drivers and WSL lack some of the functions."""
        try:
            return function(*arguments)
        except pynvml.NVMLError:
            return None

    def holder(process: Any) -> str:
        command = Path(f"/proc/{process.pid}/comm")
        name = command.read_text(errors="replace").strip() if command.exists() else "a process"
        return f"{name} (pid {process.pid}" + (
            f", {process.usedGpuMemory >> 20} MiB)" if process.usedGpuMemory else ")"
        )

    ctypes.CDLL(path)  # so that pynvml's request by name gets this very file
    try:
        pynvml.nvmlInit()
        handles = [pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(pynvml.nvmlDeviceGetCount())]
    except pynvml.NVMLError as error:
        return {"error": error.value}
    gpus = []
    for handle in handles:
        memory = optional(pynvml.nvmlDeviceGetMemoryInfo, handle)
        gpus.append(
            {
                "name": optional(pynvml.nvmlDeviceGetName, handle),
                "capability": optional(pynvml.nvmlDeviceGetCudaComputeCapability, handle),
                "uuid": (optional(pynvml.nvmlDeviceGetUUID, handle) or "").removeprefix("GPU-").replace("-", ""),
                "memory_mib": memory and memory.total >> 20,
                "used_mib": memory and (memory.total - memory.free) >> 20,
                "holders": [
                    holder(process) for process in optional(pynvml.nvmlDeviceGetComputeRunningProcesses, handle) or ()
                ],
            }
        )
    version = optional(pynvml.nvmlSystemGetDriverVersion)
    return {"error": 0, "version": version, "cuda": optional(pynvml.nvmlSystemGetCudaDriverVersion) or 0, "gpus": gpus}


if __name__ == "__main__":
    try:
        answer = {"cuda": ask_cuda, "nvml": ask_nvml}[sys.argv[1]](sys.argv[2])
    except (OSError, AttributeError) as failure:
        answer = {"failure": str(failure)}
    print("\ncudamend:" + json.dumps(answer), flush=True)

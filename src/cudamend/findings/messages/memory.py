"""Messages about memory that can mean several faults.

Sources, beside those of `catalog.messages`: vLLM, SGLang, transformers, accelerate, DeepSpeed, Unsloth, Ultralytics,
ComfyUI, llama.cpp, Ollama and RMM.
"""

from cudamend.catalog.messages import cuda_error
from cudamend.model.causes import GPU_WORK_CAUSES, MEMORY_CAUSES
from cudamend.model.message import Message, unless, wording

CPU_ALLOCATOR = r"by allocator (?:mkl)?cpu"
RECOVERS = r"retrying|trying again|and trying|falling back|reducing to batch"
"""What a program says next when it has a way round a shortage."""
_GOES_ON = unless(RECOVERS, 110)
# llama.cpp and Ollama try a layout, log its failure over several lines, and then try a smaller one.
_NO_SMALLER_LAYOUT = unless("retrying without pipeline parallelism|applying backoff", 750)
# Healthy programs say what to do if memory should run out.
_NOT_ADVICE = (
    r"(?s:\A(?!.*\b(?:if|avoid\w*|prevent\w*|may|might|can|could|will|would|risk\w*|no|not|never|without|case"
    r"|whether|except)\b[^.:;!]{0,70}$).*)"
)

PINNED_MEMORY_REFUSED = Message(
    "pinned-memory-refused", "could not allocate pinned host memory", "of pinned host memory",
    order=970, check="host-memory",
)  # fmt: skip
GPU_MEMORY_EXHAUSTED = Message(
    "gpu-memory-exhausted", "Out of memory [NV_ERR_NO_MEMORY",
    "torch.OutOfMemoryError", "cuda.OutOfMemoryError",
    "Out of memory while trying to allocate", "Failed to allocate request for",
    "Can't reduce memory use below", "Dst tensor is not initialized",
    "Failed to allocate memory for requested buffer", "is smaller than requested bytes of",
    "memory mapping failed with OOM", "cupy.cuda.memory.OutOfMemoryError", "Allocation on device",
    "No available memory for the cache blocks", "failed to allocate memory [Op",
    "Failed to allocate scratch buffer for device",
    "Some modules are dispatched on the CPU or the disk",
    "No or negligible GPU memory available", "no usable batch size found", "No executable batch size found",
    "Not enough memory, use lower resolution", "Got an OOM, unloading all loaded models",
    "Maximum pool size exceeded", "std::bad_alloc: out_of_memory", "Out of memory. Try to lower your batch size",
    "Out of memory while warming up", "Workspace can't be allocated, no enough memory",
    wording("Not enough memory to handle", after=r" \d+ (?:total|prefill) tokens"),
    wording("Error Code 2: OutOfMemory", after=unless("Skipping tactic", 750)),  # the builder then tries another
    wording("CUDA out of memory", after=_GOES_ON),
    wording("cudaMalloc failed: out of memory", after=_NO_SMALLER_LAYOUT),
    wording("unable to allocate", "failed to allocate", after=rf"{_NO_SMALLER_LAYOUT} (?:CUDA|ROCm|Vulkan)\d+ buffer"),
    wording("failed to allocate compute pp buffers", "failed to allocate compute tg buffers", after=_NO_SMALLER_LAYOUT),
    wording("OOM when allocating tensor", after=unless(CPU_ALLOCATOR)),
    wording(
        "ran out of memory trying to allocate", before=r"(?<!cpu\) )(?<!host_bfc\) )",
        after=unless("is not a failure", 140),
    ),
    wording("Out of memory allocating", after=r" [\d,]+ bytes \((?:allocated so far|total)", framework="cupy"),
    wording("out of memory to allocate", after=r" \d+ bytes", framework="cupy"),
    wording("ResourceExhaustedError", after=unless(f"{CPU_ALLOCATOR}|No space|Too many open|MemoryError", 750)),
    order=990, follows=("host-out-of-memory",), survivable=True, check="occupancy", proves="cuda-started",
)  # fmt: skip
GPU_ALLOCATION_REFUSED = Message(
    "gpu-allocation-refused",
    wording(
        "CUDA error: out of memory", "CUDA_ERROR_OUT_OF_MEMORY", "cudaErrorMemoryAllocation",
        "CUDA failed with error out of memory", "CUDA runtime error: out of memory",
        "CUDA failure 2: out of memory", "cuda runtime error (2)", "cudaMalloc error out of memory",
        "Cuda failure 'out of memory'", "Cuda failure 2 'out of memory'", before=r"(?<!on host: )(?<!host memory: )",
    ),
    wording("Failed to CUDA calloc"),
    # PyTorch asks NVML who holds the memory, which a MIG slice and a Jetson refuse to say.
    wording("NVML_SUCCESS == r INTERNAL ASSERT FAILED", after=r".{0,80}CUDACachingAllocator"),
    wording("out of memory", before=r"\b(?:cudart|cu(?:blas|fft|sparse)|GPUassert|Triton Error \[CUDA\])(?: error)?: "),
    wording("out of memory", before=r"\b(?:cudaMalloc|cuMemAlloc|cuMemCreate)\w*\(.{0,120}\) failed with error:? "),
    wording("std::bad_alloc: CUDA error at", after=r".{0,200}rmm"),
    cuda_error(2),
    order=1030, follows=MEMORY_CAUSES, survivable=True, check="occupancy",
)  # fmt: skip
CACHE_DOES_NOT_FIT = Message(
    "cache-does-not-fit",
    wording(
        "larger than the available KV cache memory",
        after=r"(?:.{0,120}?estimated maximum model length is (?P<tokens>\d{1,9}))?",
    ),
    wording("maximum number of tokens that can be stored in KV cache", after=r"(?: \((?P<tokens>\d{1,9})\))?"),
    "not enough GPU memory available to serve even a single token", "exceeds available Mamba cache blocks",
    "Not enough memory. Please try to increase --mem-fraction-static", "leave no GPU memory for the KV cache",
    "state cache is too small to serve any requests", "leaves no room for the full KV pool",
    "Not enough GPU memory for hybrid", "Insufficient memory to allocate KV-caches", "Not enough memory for the cache",
    order=984, follows=("gpu-memory-reserved",), proves="cuda-started", other_details=r"\d{1,9}",
)  # fmt: skip
GPU_SHORTAGE_IN_WORDS = Message(
    "gpu-shortage-in-words",
    wording(
        "GPU out of memory", "out of GPU memory", "out of CUDA memory", "out of device memory", "out of VRAM",
        "out of video memory", "out of memory on your GPU", "out of memory on the GPU", "out of memory on GPU",
        "Out of memory error on GPU",
        "GPU ran out of memory", "GPU runs out of memory", "CUDA OOM", "GPU OOM", "not enough GPU memory",
        "not enough VRAM", "insufficient GPU memory", "insufficient VRAM", "insufficient device memory",
        before=_NOT_ADVICE, after=rf"(?!\?){_GOES_ON}",
    ),
    wording("OOM", before=r"\b(?:device|GPU) \d{1,2} "),
    wording("OutOfMemoryError", before=r"(?<![.\w])", after=r" Traceback"),
    order=1034, follows=GPU_WORK_CAUSES, survivable=True, check="occupancy",
)  # fmt: skip
SHORTAGE_IN_WORDS = Message(
    "shortage-in-words",
    wording(
        "ran out of memory", "runs out of memory", "out of memory error", "OOM error",
        before=rf"{_NOT_ADVICE}(?<!CUDA )(?<!GPU )(?<!CPU )(?<!host )",
        after=unless(rf"{RECOVERS}|trying to allocate", 110) + unless(r"\b(?:host|CPU|RAM)\b", 20),
    ),
    order=1294, follows=GPU_WORK_CAUSES, fatal=False, survivable=True, check="occupancy",
)  # fmt: skip
KERNEL_DIED = Message(
    "kernel-died", "kernel dies", "kernel died", "kernel appears to have died", "session crashed", "kernel crashed",
    "kernel crashes",
    order=1050, follows=GPU_WORK_CAUSES, check="terminal",
)  # fmt: skip
WORKER_DIED = Message(
    "worker-died",
    wording("exited unexpectedly", before=r"DataLoader worker \([^()]{0,60}(?:\(s\)[^()]{0,60})?\) "),
    order=1060, follows=GPU_WORK_CAUSES, check="host-memory",
)  # fmt: skip

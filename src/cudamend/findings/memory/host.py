"""The computer's own memory runs out: RAM, the paging file or /dev/shm."""

from collections.abc import Iterator

from cudamend import frameworks
from cudamend.catalog import libraries
from cudamend.findings.conditions import CONTAINED, also_seen, under
from cudamend.findings.cure import Case, Cure, cures
from cudamend.findings.facts import LibraryFiles
from cudamend.findings.fault import DEGRADED, FATAL, FROM_FILES, FROM_MESSAGES, Diagnosis, Fault, rule
from cudamend.findings.memory.gpu import LITTLE_MIB
from cudamend.findings.messages.libraries import DLL_INIT_FAILED
from cudamend.findings.messages.memory import (
    CPU_ALLOCATOR,
    GPU_ALLOCATION_REFUSED,
    KERNEL_DIED,
    PINNED_MEMORY_REFUSED,
    SHORTAGE_IN_WORDS,
    WORKER_DIED,
)
from cudamend.findings.weights import Strength, Weight
from cudamend.model.actions import Run, RunInTerminal
from cudamend.model.causes import GPU_WORK_CAUSES, RANK_CAUSES
from cudamend.model.message import Message, unless, wording
from cudamend.model.stack import Library, Origin, Stack, Symptom

_NOT_ON_GPU = unless("cudaErrorMemoryAllocation|out_of_memory: CUDA|RMM")

PAGING_FILE = Message(
    "paging-file", "The paging file is too small", "WinError 1455", "Error code 1455", "error code: <1455>",
    "os error 1455",
    sure=True,
)  # fmt: skip
HOST_MEMORY_EXHAUSTED = Message(
    "host-memory-exhausted", "DefaultCPUAllocator: can't allocate memory", "DefaultCPUAllocator: not enough memory",
    "Errno 12] Cannot allocate memory", "ArrayMemoryError", "for an array with shape", "Out of memory: Killed process",
    "Out of memory: Kill process", "oom-kill", "OOMKilled", "Memory cgroup out of memory", "RAM OOM", "out of RAM",
    "RAM runs out", "RAM is exhausted", "RAM fills up", "all the RAM", "all of the RAM", "out of host memory",
    "out of system memory", "out of CPU memory", "crashed after using all available RAM", "Exceeded job memory limit",
    "Out Of Memory handler", "oom_kill event", "OUT_OF_MEMORY (exit", "invoked oom-killer",
    "Cannot allocate memory (12)", "Insufficient system resources exist", "bytes on host: CUDA_ERROR_OUT_OF_MEMORY",
    "tried to allocate more memory than is available", "is killed by signal: Killed",
    "not enough memory: you tried to allocate", "killed due to the node running low on memory",
    "killed due to memory pressure", wording("Out Of Memory", before=r"srun: error: \S{1,253}: tasks? [\d,-]+: "),
    "Allocator (cpu) ran out of memory", "Allocator (mklcpu) ran out of memory", "unable to mmap",
    "LLVM ERROR: out of memory", "mkl_malloc: failed to allocate memory", "unable to allocate CPU buffer",
    wording("OOM when allocating tensor", after=rf".{{0,200}}{CPU_ALLOCATOR}"),
    wording("Out of memory allocating", after=r" \d+ bytes(?! \()"),
    wording(
        "MemoryError", before=r"(?<![\w.])(?<!of[ -])(?<!backend )",
        after=unless(r"std::bad_alloc: (?:out_of_memory|CUDA|RMM)|bad allocation: cuda", 3),
    ),
    wording("model requires more system memory", after=r" \("),
    wording("bad allocation", after=_NOT_ON_GPU),
    order=960, follows=("host-out-of-memory",), sure=True,
)  # fmt: skip
# Two C++ libraries that do not fit each other also throw this, for a size that one of them has misread.
CPP_ALLOCATION_FAILED = Message(
    "cpp-allocation-failed", wording("std::bad_alloc", after=_NOT_ON_GPU), order=961, follows=("host-out-of-memory",),
)  # fmt: skip
KILLED = Message(
    "killed",
    wording(
        "Killed", before=r"(?<!is )(?<!was )(?<!be )(?<!were )(?<!are )(?<!to SIGNAL )"
        r"(?<!, )(?<! and )(?<! who )(?<! he )(?<! she )(?<! they )",  # a prompt or a sample may tell a story
        after=r"(?! by| due| it| the|: walltime)",
    ),
    "exit code 137", "exited with code 137", "exitcode : -9", "signal 9: SIGKILL", "Signals.SIGKILL",
    "Signal 9 (SIGKILL) received", "terminated with signal SIGKILL",
    # Ray lists this among the possible reasons for every lost worker.
    wording("process is killed", "process was killed", before=r"(?<!\(1\) The )"),
    "return code = -9", "exit code -9",
    order=1040, follows=(*GPU_WORK_CAUSES, *RANK_CAUSES, "cpu-only-build"), survivable=True,
)  # fmt: skip
LARGE_ALLOCATION = Message(
    "large-allocation", "exceeds 10% of", "tcmalloc: large alloc",
    order=1260, follows=GPU_WORK_CAUSES, fatal=False, severity="warning",
)  # fmt: skip
SHUFFLE_BUFFER = Message("shuffle-buffer", "Filling up shuffle buffer", circumstantial=True)

_PAGING_FILE = (
    "Let Windows manage the paging file, on a disk with room: Advanced > Performance > Settings > Advanced > "
    "Virtual memory; then restart"
)

_DOCKER_SHARED_MIB = 64
_LITTLE_COMMIT_MIB = 4096  # CUDA's DLLs commit about this much when they load


def _gpu_memory_needs_ram(stack: Stack, symptom: Symptom) -> bool:
    """Whether a refused GPU allocation may be the host's fault: Windows backs it with RAM, and WSL pins little."""
    return symptom.message is GPU_ALLOCATION_REFUSED and (stack.on_windows or stack.trait("wsl") is not None)


RAM_EXHAUSTED = Fault(
    "ram-exhausted", "host-out-of-memory", "The computer's own memory ran out, not the GPU's",
    "RAM, or the limit of the container or job, is used up. Linux then ends the process without a traceback. Shuffle "
    "buffers, data-loading workers and datasets held as one array are the usual reasons.",
    example="RuntimeError: DefaultCPUAllocator: not enough memory: you tried to allocate 1073741824 bytes.",
    messages=[HOST_MEMORY_EXHAUSTED, CPP_ALLOCATION_FAILED, KILLED, LARGE_ALLOCATION],
    suspect_in={
        PINNED_MEMORY_REFUSED: 5, GPU_ALLOCATION_REFUSED: 0.3, KERNEL_DIED: 4, WORKER_DIED: 1.9, SHORTAGE_IN_WORDS: 0.9,
    },
    weights=[
        Weight(also_seen(SHUFFLE_BUFFER, LARGE_ALLOCATION), Strength.STRONGLY_FOR, "c-030"),
        Weight(_gpu_memory_needs_ram, Strength.STRONGLY_FOR, "f-007"),
    ],
)  # fmt: skip
ADDRESS_SPACE_LIMITED = Fault(
    "address-space-limited", "host-out-of-memory", "The job passed a limit on its virtual memory",
    "CUDA reserves tens of gigabytes of addresses that it never fills. A limit on virtual memory counts them, so it "
    "ends a job that uses little RAM.",
    example="slurmstepd: error: StepId=123.0 exceeded virtual memory limit (90000000000 > 8589934592), being killed",
    messages=[Message("virtual-memory-limit", "exceeded virtual memory limit", order=955, sure=True)],
    advice="Ask for a much larger --mem, from which Slurm derives that limit, or ask the administrator to set "
    "VSizeFactor=0",
)  # fmt: skip
PAGING_FILE_TOO_SMALL = Fault(
    "paging-file-too-small", "host-out-of-memory", "Windows has no memory left to commit: the paging file is too small",
    "Each process that loads CUDA's DLLs commits gigabytes, used or not, and each data-loading worker is such a "
    "process.",
    example="OSError: [WinError 1455] The paging file is too small for this operation to complete.",
    messages=[PAGING_FILE],
    suspect_in={DLL_INIT_FAILED: 1},
)  # fmt: skip
SHARED_MEMORY_TOO_SMALL = Fault(
    "shared-memory-too-small", "host-out-of-memory", "Shared memory (/dev/shm) is too small",
    "Data-loading workers and NCCL pass tensors through /dev/shm. Docker gives a container only 64 MB of it.",
    example="ERROR: Unexpected bus error encountered in worker. This might be caused by insufficient shared memory "
    "(shm).",
    messages=[Message(
        "shared-memory", "insufficient shared memory (shm)", "workers are out of shared memory",
        "killed by signal: Bus error", "unable to write to file </torch_", "unable to allocate shared memory(shm)",
        "Error while creating shared memory segment", "Error while attaching to shared memory segment",
        "failed to extend /dev/shm", "posix_fallocate failed: No space left",
        order=950, sure=True,
    ), Message(
        "shared-memory-scarce", "The object store is using /tmp instead of /dev/shm",
        order=951, sure=True, fatal=False, severity="warning",
    )],
    suspect_in={WORKER_DIED: 2},
    weights=[(
        Weight(under(*CONTAINED), Strength.FOR, "made-up-worker-in-container"),
        Weight(lambda stack, _: stack.on_windows, Strength.RULES_OUT, "made-up-worker-on-windows"),
    )],
)  # fmt: skip


@rule(FROM_FILES)
def little_memory(stack: Stack) -> Iterator[Diagnosis]:
    """Warn of too little RAM or /dev/shm."""
    host = stack.inspection
    if host is None or not stack.running:
        return
    user = next((framework for framework in frameworks.in_question(stack) if framework.uses_shared_memory), None)
    if user and host.shared_mib is not None and host.shared_mib <= _DOCKER_SHARED_MIB:
        summary = f"/dev/shm has only {host.shared_mib} MiB, too little for {user.title}'s data-loading workers"
        evidence = (Origin("/dev/shm", None, f"{host.shared_mib} MiB"),)
        yield Diagnosis(SHARED_MEMORY_TOO_SMALL, "likely", evidence, summary, "warning")
    for source, size in (("cgroup limit", host.limit_mib), ("available RAM", host.available_mib)):
        if size is not None and size < 2 * LITTLE_MIB:
            summary = f"A job here can use only {size} MiB of RAM, and CUDA's libraries alone take about 2 GiB"
            yield Diagnosis(RAM_EXHAUSTED, "likely", (Origin(source, None, f"{size} MiB"),), summary, "warning")


def commit_evidence(stack: Stack) -> tuple[Origin, ...]:
    commit = stack.inspection.commit if stack.inspection else None
    return (Origin("memory", None, commit.in_words()),) if commit else ()


def is_short_of_commit(stack: Stack) -> bool:
    commit = stack.inspection.commit if stack.inspection else None
    return commit is not None and commit.free_mib < _LITTLE_COMMIT_MIB


@rule(FROM_FILES)
def commit_memory(stack: Stack) -> Iterator[Diagnosis]:
    """Warn of little commit memory, unless Windows manages the paging file and so enlarges it when needed."""
    commit = stack.inspection.commit if stack.inspection else None
    refused = any(library.problem == "memory" for library in stack.predicted())
    if commit and stack.running and is_short_of_commit(stack) and commit.managed is False and not refused:
        summary = f"Windows can commit only {commit.free_mib} MiB more, and CUDA's DLLs take gigabytes in each process"
        yield Diagnosis(PAGING_FILE_TOO_SMALL, "likely", commit_evidence(stack), summary, "warning")


def starved_dlls(stack: Stack) -> list[Library]:
    """Return the DLLs that failed for want of memory. TensorFlow calls every DLL that fails to load "not found"."""
    same_folder_works = any(
        library.state == "loaded" and libraries.toolkits_with(library.file) for library in stack.libraries
    )
    if stack.os != "windows" or not same_folder_works or not stack.seen(HOST_MEMORY_EXHAUSTED, PAGING_FILE):
        return []
    return [
        library
        for library in stack.libraries
        if library.state == "failed" and not library.fatal and (toolkits := libraries.toolkits_with(library.file))
        if not stack.toolkits or any(toolkit.value.matches(known) for toolkit in stack.toolkits for known in toolkits)
    ]


@rule(FROM_MESSAGES)
def large_allocation(stack: Stack) -> Iterator[Diagnosis]:
    """Word the warning of a large allocation as one, where nothing shows that the memory ran out."""
    symptom = stack.seen(LARGE_ALLOCATION)
    if symptom and not any(one.message.suspects and one.message.fatal for one in stack.symptoms):
        summary = "The job takes a large part of the computer's own memory at once, and may run out of it"
        yield Diagnosis(
            RAM_EXHAUSTED, "likely", (symptom.origin,), summary, "warning", explains=(symptom,), impact=DEGRADED
        )


@rule(FROM_MESSAGES)
def starved_of_memory(stack: Stack) -> Iterator[Diagnosis]:
    """Blame a lack of RAM, where a log shows one, for the DLLs that did not load."""
    symptom, dlls = stack.seen(HOST_MEMORY_EXHAUSTED), starved_dlls(stack)
    if symptom and dlls:
        yield Diagnosis(
            RAM_EXHAUSTED,
            "certain",
            (symptom.origin,),
            "The computer's own memory ran out, not the GPU's; that is also the likeliest reason why DLLs "
            'were "not found"',
            facts=LibraryFiles(tuple(dll.file for dll in dlls)),
            explains=(symptom,),
            consequences=tuple(dll.origin for dll in dlls),
            impact=FATAL,
        )


LOAD_IN_BATCHES = Cure(
    "Give the job more RAM or swap, or need less: load the data in batches, with fewer workers and a smaller shuffle "
    "buffer, or use a smaller model"
)


@cures(RAM_EXHAUSTED)
def _ram(case: Case) -> Iterator[Cure]:
    stack = case.stack
    if stack.on_windows:
        yield Cure("Close other programs and notebook kernels, and run it again")
        yield Cure(_PAGING_FILE, Run("SystemPropertiesAdvanced"))
    yield LOAD_IN_BATCHES
    if stack.trait("slurm"):
        yield Cure("Ask the scheduler for more memory, with #SBATCH --mem")
    elif stack.trait("wsl"):
        summary = "Raise memory= under [wsl2] in .wslconfig in your Windows profile, then restart WSL"
        yield Cure(summary, RunInTerminal("wsl.exe --shutdown"))
    elif stack.trait("container", "kubernetes"):
        yield Cure("Raise the container's memory limit")


@cures(PAGING_FILE_TOO_SMALL)
def _paging(case: Case) -> Iterator[Cure]:
    yield Cure("Use fewer data-loading workers (num_workers=0 needs the least), and close other programs")
    yield Cure(_PAGING_FILE, Run("SystemPropertiesAdvanced"))


@cures(SHARED_MEMORY_TOO_SMALL)
def _shm(case: Case) -> Iterator[Cure]:
    if case.stack.trait("kubernetes"):
        yield Cure("Mount an emptyDir volume with `medium: Memory` at /dev/shm")
    else:
        summary = "Start the container with --shm-size=8g (in Compose, `shm_size: 8gb`). This shows the present size"
        yield Cure(summary, Run("df -h /dev/shm"))
    yield Cure("Use fewer data-loading workers; num_workers=0 needs no shared memory")

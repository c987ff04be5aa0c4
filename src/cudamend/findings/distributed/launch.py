"""The job was launched wrongly: its processes, GPUs, ports or sizes do not fit together.

Sources: NCCL's init.cc and bootstrap.cc, PyTorch's c10d and torchrun, accelerate, DeepSpeed, Megatron, Lightning, vLLM,
SGLang, Ray, Slurm and Open MPI.
"""

from collections.abc import Iterator

from cudamend.findings.cure import Case, Cure, cures
from cudamend.findings.distributed.fates import world_size
from cudamend.findings.distributed.messages import RANK_EXITED
from cudamend.findings.fault import FATAL, FROM_MESSAGES, Diagnosis, Fault, rule
from cudamend.findings.messages.driver import BAD_ORDINAL
from cudamend.findings.weights import Strength, Weight
from cudamend.model.actions import Run, SetVariable
from cudamend.model.causes import DRIVER_CAUSES
from cudamend.model.message import Message, wording
from cudamend.model.stack import Stack, Symptom

DUPLICATE_GPU = Message(
    "duplicate-gpu", "Duplicate GPU detected", "Multiple Ranks are using the same GPU",
    wording("both on CUDA device", before=r"(?<!detected : )rank \d+ and rank \d+ "),
    order=291, sure=True,
)  # fmt: skip
NO_LIBUV = Message("no-libuv", "use_libuv was requested but PyTorch was", sure=True)
AT_THE_BARRIER = Message(
    "barrier-count",
    wording("worker_count", before=r"world_size=(?P<expected>\d{1,6}), ", after=r"=(?P<arrived>\d{1,6})"),
    circumstantial=True, details={"expected": r"\d{1,6}", "arrived": r"\d{1,6}"},
)  # fmt: skip

RANKS_SHARE_GPU = Fault(
    "ranks-share-gpu", "launch-config", "Two ranks use the same GPU",
    "NCCL needs one GPU for each process. Either more processes were started than there are visible GPUs, or the "
    "program leaves every process on GPU 0.",
    example="Duplicate GPU detected : rank 1 and rank 0 both on CUDA device 1000",
    messages=[DUPLICATE_GPU],
)  # fmt: skip


def _one_process_for_each_gpu(stack: Stack, _: Symptom) -> object:
    """Whether a launcher started the process, which then takes the GPU of its own number."""
    return stack.seen(LAUNCHED) or any(failure.origin.rank for failure in stack.failures)


LAUNCHED = Message(
    "launched-by-torchrun",
    "torch/distributed/run.py",
    "set_device(local_rank",
    "set_device(args.local_rank",
    "mpirun -np",
    "mpirun -n ",
    "mpiexec -n",
    "--nproc_per_node",
    "--nproc-per-node",
    circumstantial=True,
)
TOO_FEW_GPUS = Fault(
    "too-few-gpus", "launch-config", "The launch asks for more GPUs than the job can see",
    "Each process needs a GPU of its own. A server starts as many as its tensor-parallel size times its "
    "pipeline-parallel size. A scheduler, a container or CUDA_VISIBLE_DEVICES may show it fewer than the machine has.",
    example="ValueError: The number of required GPUs exceeds the total number of available GPUs.",
    messages=[Message(
        "too-few-gpus-visible", "exceeds the total number of available", "larger than the number of available GPUs",
        wording("exceeds available GPUs", before=r"parallel size \(\d+\) "),
        "Unable to proceed, no GPU resources available",
        "exceeds assigned_physical_gpu_ids count",
        "Cannot provide a placement group of",
        "No available node types can fulfill resource request", "Current node has no GPU available",
        "to less than max local gpu count", "But your machine only has",
        "There are not enough slots available in the system",
        "Ray does not allocate any GPUs on the driver node",
        wording("is out of bounds", before=r"local rank \d+ "),
        wording("is less than total desired GPUs", before=r"available GPUs [\d.]+ "),
        wording("is not available", before=r"requested device for vllm \(cuda:\d+\) "),
        wording("No slot", after=r" '\d+' specified on host"),
        order=301, follows=(*DRIVER_CAUSES, "cpu-only-build"), survivable=True,
    )],
    suspect_in={BAD_ORDINAL: 0.3},
    weights=[Weight(_one_process_for_each_gpu, Strength.DECISIVE, "q-050")],
)  # fmt: skip
PORT_TAKEN = Fault(
    "port-taken", "launch-config", "The port on which the ranks meet is in use, or not allowed",
    "Rank 0 listens on one port, 29500 by default. Another job on the machine holds it, or the processes of an earlier "
    "run are still alive, or two launchers were started on one node.",
    example="The server socket has failed to listen on any local network address. port: 29500, useIpv6: 0, code: -98, "
    "name: EADDRINUSE, message: address already in use",
    messages=[Message(
        "port-in-use",
        wording(
            "Address already in use", "Only one usage of each socket address",
            before=r"(?:server socket has failed to|DistNetworkError|NCCL WARN|TCPStore|init_process_group).{0,300}",
        ),
        wording("Permission denied", before=r"server socket has failed to bind to \S+ \(errno: 13 - "),
        "Tried to launch distributed communication on port",
        order=311, survivable=True,
    )],
)  # fmt: skip
LAUNCHER_MISSING = Fault(
    "launcher-missing", "launch-config", "The program expects a launcher, and was not started by the right one",
    "A launcher such as torchrun gives each process its rank, the world size and the meeting address in environment "
    "variables. The program then has to create its process group before any collective call.",
    example="ValueError: Error initializing torch.distributed using env:// rendezvous: environment variable RANK "
    "expected, but not set",
    messages=[Message(
        "launcher-variables-missing", "Error initializing torch.distributed using", "KeyError: 'LOCAL_RANK'",
        "KeyError: 'RANK'", "KeyError: 'WORLD_SIZE'", "KeyError: 'MASTER_ADDR'", "KeyError: 'SLURM_PROCID'",
        "Default process group has not been initialized", "trying to initialize the default process group twice",
        "unrecognized arguments: --local-rank", "unrecognized arguments: --local_rank",
        "the following arguments are required: --local_rank",
        "is not compatible with an interactive environment", "coordinator_address should be defined",
        "in any distributed mode. Please rerun your script specifying",
        "was not built with SLURM's PMI support", "The application appears to have been direct launched using",
        "Unsupported nproc_per_node value", wording("in determine_local_world_size", after=r".{0,60}invalid literal"),
        wording("command not found", "not found", before=r"\b(?:torchrun|deepspeed|mpirun|horovodrun): "),
        order=321,
    )],
)  # fmt: skip
WORLD_SIZE_WRONG = Fault(
    "world-size-wrong", "launch-config", "The processes that were started do not match the job's settings",
    "Every node has to be given the same number of nodes and the same meeting address and port, and a node rank of its "
    "own. The ranks wait until as many have arrived as the world size says.",
    example="NCCL WARN Bootstrap Root : rank 1 of 4 ranks has already checked in",
    messages=[Message(
        "world-size-differs", "ranks has already checked in", "Bootstrap Root : mismatch in", "Invalid rank requested",
        "more than one node have assigned same rank",
        "but the number of tasks per node configured in SLURM",
        "but the number of nodes configured in SLURM", "in your SLURM bash script, but this variable is not",
        "More processors requested than permitted", "The new group's world size should be less or equal",
        "The new group's rank should be within", "unexpectedly tried to connect with a different incarnation",
        "is not equal to tensor_model_parallel_size", "Check batch related parameters. train_batch_size is not equal",
        "Mesh should not be bigger than default world size", "Invalid parallel dims",
        "does not match the world size", "multiplied should equal the world size",
        wording("but world size is", before=r"Loading a checkpoint for MP=\d+ "),
        wording("is not divisible by", before=r"world[ _]size \(?\d+\)? "),
        order=331,
    )],
)  # fmt: skip
CHECKPOINT_OF_OTHER_WORLD = Fault(
    "checkpoint-of-other-world", "launch-config", "The checkpoint was saved by another number of processes",
    "ZeRO gives each process a share of the optimizer's state, and saves each share in a file of its own.",
    example="The checkpoint being loaded used a DP world size of 4 but the current world size is 8.",
    messages=[Message("checkpoint-world-differs", "The checkpoint being loaded used a DP world size of", sure=True)],
    advice="Resume with the number of GPUs that saved it. To change that number, convert the checkpoint with "
    "DeepSpeed's ds_to_universal.py, or load only the weights and start the optimizer afresh",
)  # fmt: skip
MODEL_CANNOT_BE_SPLIT = Fault(
    "model-cannot-be-split", "launch-config", "The model cannot be split evenly over this number of GPUs",
    "Tensor parallelism gives each GPU an equal share of the attention heads and of each layer. A quantised layer can "
    "be cut only between its blocks.",
    example="ValueError: Total number of attention heads (28) must be divisible by tensor parallel size (8).",
    messages=[Message(
        "uneven-split", "be divisible by tensor parallel", "be divisible by the tensor parallel",
        "divisible by tp_size",
        "Tensor parallel world size must divide", "should be divisible by pipeline_model_parallel_size",

        "must be a multiple of tensor_model_parallel_size", "This can be caused by too large tensor parallel size",
        "Consider reducing tensor_parallel_size", "is greater than the number of experts",
        wording("be divisible by TP", "not divisible by TP", after=r"\b"),
        wording("is not divisible by weight quantization", after=r" block_[nk]"),
        wording("tp_size == 0", before=r"assert \S{0,40}heads % (?:self\.)?(?:attn_)?"),
        wording("is not divisible by", before=r"AssertionError: \d+ ", after=r" \d{1,2}\b"),
        order=341,
    )],
    advice="Choose a tensor-parallel size that divides the number in the message, such as 2 or 4, and use the other "
    "GPUs for pipeline or data parallelism (in vLLM, --tensor-parallel-size and --pipeline-parallel-size)",
)  # fmt: skip
STORE_NEEDS_LIBUV = Fault(
    "store-needs-libuv", "launch-config", "The ranks' meeting point asks for libuv, which this build lacks",
    "From PyTorch 2.4 the store through which ranks meet uses libuv by default, and builds for Windows may lack it.",
    example="RuntimeError: use_libuv was requested but PyTorch was build without libuv support",
    messages=[NO_LIBUV],
)  # fmt: skip
BACKEND_NOT_BUILT_IN = Fault(
    "backend-not-built-in", "launch-config", "The job asks for NCCL, which this build of PyTorch does not have",
    "NCCL exists only on Linux, and only in the builds for CUDA. Many programs ask for it even on a single GPU.",
    example="RuntimeError: Distributed package doesn't have NCCL built in",
    messages=[Message(
        "no-nccl-backend", "Distributed package doesn't have NCCL built in", order=631,
        follows=(*DRIVER_CAUSES, "cpu-only-build"),
    )],
    advice="Pass backend='gloo' to init_process_group (in transformers, ddp_backend='gloo'; in Lightning, "
    "strategy=DDPStrategy(process_group_backend='gloo')), or run on one GPU without a launcher. On Linux, install a "
    "build of PyTorch for CUDA instead",
)  # fmt: skip
TERMINAL_CLOSED = Fault(
    "terminal-closed", "launch-config", "The launcher stopped the job when its terminal closed",
    "torchrun handles SIGHUP itself and stops its workers, so nohup does not protect it.",
    example="torch.distributed.elastic.multiprocessing.api.SignalException: Process 4242 got signal: 1",
    messages=[Message(
        "launcher-hung-up", wording("got signal", before=r"Process \d+ ", after=r": 1\b"), "Received 1 death signal",
        "Received Signals.SIGHUP death signal",
        order=351, sure=True,
    )],
    advice="Start the job inside tmux or screen, or with setsid in place of nohup",
)  # fmt: skip


@rule(FROM_MESSAGES)
def rank_without_gpu(stack: Stack) -> Iterator[Diagnosis]:
    """In a job of several processes, a GPU number out of range means more processes than GPUs."""
    symptom = stack.seen(BAD_ORDINAL)
    if symptom is None or stack.seen(DUPLICATE_GPU):
        return
    if symptom.origin.rank or stack.seen(RANK_EXITED) or (world_size(stack) or 0) > 1 or stack.trait("slurm"):
        yield Diagnosis(TOO_FEW_GPUS, "likely", (symptom.origin,), explains=(symptom,), impact=FATAL)


@rule(FROM_MESSAGES)
def too_many_at_the_barrier(stack: Stack) -> Iterator[Diagnosis]:
    for symptom in stack.all_seen(AT_THE_BARRIER):
        if int(symptom.details["arrived"]) > int(symptom.details["expected"]):
            summary = "More processes have arrived than the job has, so another run uses the same port"
            yield Diagnosis(PORT_TAKEN, "likely", (symptom.origin,), summary, explains=(symptom,), impact=FATAL)
            return


@cures(RANKS_SHARE_GPU, TOO_FEW_GPUS)
def _one_gpu_each(case: Case) -> Iterator[Cure]:
    if any(map(case.message_has, ("placement group", "node types", "Ray ", "total desired GPUs"))):
        yield Cure(
            "Give Ray as many free GPUs as the job asks for, or ask for fewer. Stop its earlier jobs, and start Ray on "
            "every node with `ray start`, with its GPUs visible and, in a container, on the host's network. For vLLM, "
            "set VLLM_HOST_IP to the address by which Ray knows the node. This shows what is free",
            Run("ray status"),
        )
    summary = (
        "Start no more processes on a node than this lists there, and than CUDA_VISIBLE_DEVICES leaves "
        "(--nproc-per-node, --num_processes or the tensor-parallel size). "
    )
    if case.stack.trait("slurm"):
        summary += "Ask Slurm for them with --gpus-per-node: under --gpus-per-task, each process sees only one"
    else:
        summary += (
            "If it lists enough, remove any line of the scripts that sets that variable. A trainer and its inference "
            "server each need GPUs of their own in it"
        )
    if case.diagnosis.fault is RANKS_SHARE_GPU:
        summary += (
            ". If there are enough, take any fixed GPU out of the script, and call "
            "torch.cuda.set_device(int(os.environ['LOCAL_RANK'])) first"
        )
    yield Cure(summary, Run("nvidia-smi -L"))


@cures(PORT_TAKEN)
def _other_port(case: Case) -> Iterator[Cure]:
    yield Cure(
        "Give the job another port: --master-port 29517 for torchrun (or the port in its --rdzv-endpoint, if you use "
        "that), --master_port for deepspeed, --main_process_port for accelerate, or else MASTER_PORT"
    )
    listing = Run("netstat -ano -p tcp") if case.stack.on_windows else Run("ss -ltnp")
    yield Cure("Or end the process that holds the port, if an earlier run of yours left it. This lists them", listing)


@cures(LAUNCHER_MISSING)
def _launcher(case: Case) -> Iterator[Cure]:
    if case.message_has("--local"):
        yield Cure(
            "Start it with torchrun, and read the local rank from os.environ['LOCAL_RANK'], not from an argument"
        )
    elif case.message_has("not found"):
        yield Cure(
            "The launcher is not on PATH. Activate the environment that has it, and do not use sudo, which resets "
            "PATH. `python -m torch.distributed.run` does the same as torchrun"
        )
    elif case.message_has("nproc_per_node value") or case.message_has("local_world_size"):
        yield Cure(
            "--nproc-per-node got no number. Give the launch script the number of GPUs, or set the variable that it "
            "reads"
        )
    elif case.message_has("twice"):
        yield Cure("Call init_process_group only if torch.distributed.is_initialized() is false")
    elif case.message_has("interactive"):
        yield Cure("Run it as a script, or give the Trainer strategy='ddp_notebook'")
    elif case.message_has("any distributed mode"):
        yield Cure("Remove device_map='auto', or start one process with plain python")
    elif case.message_has("coordinator_address"):
        yield Cure("Give jax.distributed.initialize its coordinator_address, num_processes and process_id")
    elif case.message_has("PMI") or case.message_has("direct launched"):
        yield Cure("Start it with mpirun, or give srun an --mpi type from this list", Run("srun --mpi=list"))
    else:
        yield Cure(
            "Start it as `torchrun --nproc-per-node 1 SCRIPT`, with the number of your GPUs, and have it call "
            "torch.distributed.init_process_group before any other distributed call"
        )


@cures(WORLD_SIZE_WRONG)
def _same_settings(case: Case) -> Iterator[Cure]:
    if case.message_has("batch"):
        yield Cure(
            "Remove train_batch_size from DeepSpeed's configuration: it then follows from the number of processes"
        )
    elif case.message_has("SLURM"):
        yield Cure(
            "Set --ntasks-per-node to the Trainer's devices and --nodes to its num_nodes, and start it with srun"
        )
    else:
        yield Cure(
            "Start as many processes as the program's parallel sizes multiply to. Give every node the same --nnodes, "
            "--master-addr and --master-port (not 0), and its own --node-rank; on one node, use --standalone"
        )


@cures(STORE_NEEDS_LIBUV)
def _without_libuv(case: Case) -> Iterator[Cure]:
    yield Cure(
        "Run on one GPU, with plain python and no launcher, so that no store is needed. The launchers of some releases "
        "ignore USE_LIBUV, and Windows has no NCCL",
        SetVariable("CUDA_VISIBLE_DEVICES", "0"),
        SetVariable("USE_LIBUV", "0"),
    )
    yield Cure("For several GPUs, run under WSL2, or keep USE_LIBUV=0 and give init_process_group backend='gloo'")

"""What ranks and launchers say when the trouble may lie with another process. None of these names its own cause.

Sources: NCCL 2.4 to 2.30, aws-ofi-nccl, Gloo, PyTorch's c10d and torchrun, DeepSpeed, Lightning, vLLM, SGLang, Ray,
XLA's coordination service, Slurm and Open MPI.
"""

from cudamend.model.message import Message, unless, wording

_NUMBER = r"\d{1,12}"
NCCL_PLACE = r"\.cc:\d+ (?:\(\w{1,80}\) )?"  # from 2.30.7, the function follows the line
_RANK = r"(?P<rank>\d{1,6})"
_RANKS = r"(?P<ranks>\d{1,6}(?:, ?\d{1,6}){0,63})"
_STATUS = r"(?P<status>-?\d{1,10})"
_LISTED = {"rank": _NUMBER, "ranks": r"\d{1,6}(?:, ?\d{1,6})*"}
_NOT_INFO = r"(?<!NCCL INFO )(?<!INFO socketPollConnect: )(?<!INFO socketStartConnect: )"

COLLECTIVE_TIMED_OUT = Message(
    "collective-timed-out",
    wording(
        "Watchdog caught collective operation timeout",
        before=rf"(?:Rank {_RANK}\] ?)?",
        after=rf"(?:: WorkNCCL\((?:SeqNum=(?P<sequence>{_NUMBER}), ?)?OpType=(?P<operation>\w{{1,40}})"
        rf"(?:, ?NumelIn=(?P<size>{_NUMBER})(?=,))?)?",
    ),
    "WorkNCCL::checkTimeout", "Watchdog caught a collective operation timeout",
    relays=True, optional_details={"rank": _NUMBER, "sequence": _NUMBER, "size": _NUMBER},
)  # fmt: skip
RANK_NEVER_JOINED = Message(
    "rank-never-joined",
    wording("didn't join collective", before=rf"\[{_RANKS}\] (?:finished collective #\d+, but )?"),
    wording("failed to pass monitoredBarrier", before=rf"Ranks? {_RANKS} "),
    relays=True, optional_details=_LISTED,
)  # fmt: skip
# DistributedDataParallel's first transfer, which compares the models, brought no sound answer.
FIRST_TRANSFER_FAILED = Message(
    "first-transfer-failed",
    wording("has inconsistent", before=r"while rank \d+ ", after=r" (?:0|-\d+|\d{7,}) params"),
    relays=True,
)
ALL_RANKS_JOINED = Message("all-ranks-joined", "joined but didn't finish collective", relays=True)
WAIT_TIMED_OUT = Message(
    "wait-timed-out", "detected by watchdog at work", "Some NCCL operations have failed or timed out",
    "watchdog got stuck", "Heartbeat monitor timed out", "Timeout at NCCL work", "Observed flight recorder dump signal",
    "Received a dump signal", "Received a global timeout from another rank", "NCCL communicator was aborted",
    "Application timeout caused pair closure", "Watchdog timeout (self",
    "Termination timeout for", "Barrier timed out", "reached monitoredBarrier, but received errors",
    "or broadcasted by subset of ranks and are waiting", "Error waiting on exit barrier",
    wording("NCCL timeout", after=r"(?!['\"]?(?::| ?=) ?\d)"),
    "This may indicate a possible application crash on rank",
    wording("timed out", before=r"RPC call to \w{1,40} "),
    wording("Timed out waiting", after=r" \d+ ?ms for (?:send|recv)"),
    relays=True,
)  # fmt: skip
PEER_CLOSED = Message(
    "peer-closed", "Connection closed by remote peer", "remote process exited or there was a network error",
    "ncclRemoteError", "Connection closed by peer", "Failed to recv, got 0 bytes",
    "Connection was likely closed. Did the remote server shutdown", "recvValue failed on", "sendBytes failed on",
    "flag on TCPStore", "RendezvousClosedError", "stopped sending heartbeats", "another task died",
    "JAX distributed service detected fatal errors", "Collective ops is aborted by", "Horovod has been shut down",
    "The connection to the C10d store has failed", "has failed to send a keep-alive heartbeat",
    "could finish the model loading, but there are other ranks",
    wording("Connection reset by peer", before=r"(?:gloo|c10d|NCCL|DistNetworkError|DistStoreError).{0,200}"),
    wording("is unavailable", "is temporarily unavailable", before=r"The actor [0-9a-f]{32} "),
    wording("Broken pipe", before=r"(?:gloo|c10d|NCCL|DistNetworkError).{0,200}"),
    relays=True,
)  # fmt: skip
NOT_ALL_JOINED = Message(
    "not-all-joined", "Timed out initializing process group in store based barrier", "RendezvousTimeoutError",
    wording("waiting for clients", after=r"\. \d+/\d+ clients joined"),
    wording("DEADLINE_EXCEEDED", after=r".{0,400}(?:RegisterTask|PjRT_Client_Connect)"),
    relays=True,
)  # fmt: skip
STORE_WAIT_FAILED = Message(
    "store-wait-failed", "is setting up NCCL communicator and retrieving ncclUniqueId", "wait timeout after",
    wording("Socket Timeout", before=r"(?:Runtime|DistStore|DistNetwork)Error: "),
    relays=True,
)  # fmt: skip
STORE_UNREACHABLE = Message(
    "store-unreachable", "The client socket has timed out after", "The client socket has failed to connect to any",
    wording("TCP client failed to connect/validate to host", after=unless("retrying", 120)),
    "Failed to connect to GCS", "Unable to connect to GCS",
    wording("connect() timed out", before=r"RuntimeError: "),
    relays=True,
)  # fmt: skip
CONNECT_FAILED = Message(
    "connect-failed", "Gloo connectFullMesh failed", "timed out connecting: SO_ERROR", "exceeded error retry count",
    "socketStartConnect: exceeded", "socketPollConnect: exceeded",
    wording("socketStartConnect: Connect to", "socketPollConnect: Connect to", before=_NOT_INFO,
            after=unless("retrying", 120)),
    wording("NCCL WARN Connect to", "NCCL WARN Net : Connect to", "Call to connect failed", "socketPollConnect poll"),
    wording("Connect timeout", "Connection refused", before=r"gloo/transport/tcp/\w+\.cc:\d+\].{0,80}"),
    wording("mca_btl_tcp_endpoint_complete_connect", after=r".{0,80}failed"), "received unexpected process identifier",
    "Open MPI failed to TCP connect to a peer MPI process", "are unable to reach each other",
    "socketFinalizeAccept: wrong type", "socketFinalizeAccept: wrong magic", "Destination is unreachable",
    "no active messages transport to",
    relays=True,
)  # fmt: skip
# 12 is "retry exceeded" and 5 "flushed", and a peer that died gives both. They are no proof of a broken network.
TRANSFER_FAILED = Message(
    "transfer-failed",
    wording(
        "Got completion from peer", "Got completion with error",
        after=r"(?:(?: \S{1,120} with (?:error|status))?[ =](?:\w+\()?(?P<completion>\d{1,2})\b)?",
    ),
    "IBV_WC_RETRY_EXC_ERR", "Transport retry count exceeded", "Got CQE with error", "async fatal event",
    wording("cq creation failed", "ep_create failed", before=r"nvshmem/src/modules/transport/.{0,80}"),
    wording("completed with error", before=r"NET/OFI .{0,80}"),
    relays=True, optional_details={"completion": _NUMBER},
)  # fmt: skip
NCCL_SYSTEM_ERROR = Message(
    "nccl-system-error", "ncclSystemError", "unhandled system error", "ncclInternalError",
    "internal error - please report this issue to the NCCL", wording("internal error", before=r"NCCL error.{0,120}"),
    relays=True,
)  # fmt: skip
BACKEND_FAILED = Message(
    "backend-failed", "NCCL error in", "Test NCCL failure", "Error encountered progressing operation",
    wording("DistBackendError", "DistNetworkError", "DistStoreError", after=r"\)?:"),
    wording("NCCL operation", after=r" nccl\w+\(.{0,200} failed"),
    relays=True,
)  # fmt: skip
# An adapter that NCCL cannot open is left out, and the others are used.
_ADAPTER_FAILS = r"(?! ?: Unable to open device).{0,100}(?:fail|error|unable|couldn't|could not)"
# NCCL outlives some of these by falling back to sockets.
ADAPTER_WARNING = Message(
    "adapter-warning",
    wording("NCCL WARN NET/OFI", "NCCL WARN NET/IB", after=_ADAPTER_FAILS),
    relays=True,
)
NCCL_CUDA_ERROR = Message("nccl-cuda-error", "ncclUnhandledCudaError", "unhandled cuda error", relays=True)
NCCL_MISUSED = Message(
    "nccl-misused", "ncclInvalidUsage", "invalid usage (run with NCCL_DEBUG",
    wording("invalid usage", before=r"NCCL.{0,120}"),
    relays=True,
)  # fmt: skip
NODE_LOST = Message(
    "node-lost",
    wording("Node failure on", after=r" (?P<host>[\w-](?:[\w-]|[.,](?=\w)|\[[\d,-]{1,200}\]){0,500})"),
    "DUE TO NODE FAILURE", "has been marked dead because the detector",
    "ORTE has lost communication with a remote daemon", "PRTE has lost communication with a remote daemon",
    relays=True,
)  # fmt: skip
RANK_EXITED = Message(
    "rank-exited",
    wording(
        "exitcode", before=rf"(?:host ?: (?P<host>\S{{1,253}}) )?rank ?: {_RANK} \(local_rank: \d+\) ",
        after=rf" ?: {_STATUS}",
    ),
    wording("failed (exitcode", after=rf": {_STATUS}\) local_rank"),
    wording("exited on signal", before=rf"process rank {_RANK} with PID \d+ on node (?P<host>\S+) ",
            after=r" (?P<signal>\d{1,2})"),
    wording("terminated with signal", "terminated with exit code", before=r"process \d+ "),
    wording("terminated with code", before=r"Child process with PID \d+ "),
    wording("Exited with exit code", "Segmentation fault", "Aborted", before=r"srun: error: \S+ tasks? [\d,-]+: "),
    wording("died unexpectedly", before=r"Worker proc \S+ "),
    wording("died, exit code", before=r"Worker \S+ pid \d+ "),
    wording("CalledProcessError: Command", after=r" '?\['[^']{0,200}(?:torchrun|deepspeed|mpirun|srun)'"),
    wording("received by PID", before=r"Signal \d{1,2} \(SIG\w+\) "),
    wording("failed with exit code", before=r"\bWorker \S{1,60} "), "RayTaskError(ActorDiedError)",
    "ChildFailedError", "exits with return code", "Root Cause (first observed failure)",
    "detected that one or more processes exited with non-zero status", "MPI_ABORT was invoked on rank",
    "WorkerProc initialization failed due to an exception in a background process",
    "Received sigquit from a child process", "A worker died or was killed while executing a task",
    "The actor is dead because its worker process has died", "The actor died unexpectedly before finishing this task",
    "The actor is dead because its owner has died", "The actor is dead because its node has died",
    "The worker died unexpectedly while executing this task", "The process is dead, probably it crashed during start",
    relays=True, optional_details={"rank": _NUMBER, "status": r"-?\d{1,10}", "signal": _NUMBER},
)  # fmt: skip

# These only describe the job.
# As an error travels up, NCCL logs each place that it passes. The first one is where it arose.
FAILED_TRANSPORT = Message(
    "failed-transport",
    wording("NCCL INFO transport", after=rf"/(?P<transport>net_ib|nvls|p2p|shm)[\w/]{{0,30}}{NCCL_PLACE}-> [1-5]\b"),
    wording("NCCL INFO misc/ibvwrap", after=rf"{NCCL_PLACE}-> [1-5]\b", transport="net_ib"),
    circumstantial=True, details={"transport": "net_ib|nvls|p2p|shm"},
)  # fmt: skip
WORLD_SIZE = Message(
    "world-size",
    wording("nranks", after=r" (?P<ranks>\d{1,6}) cudaDev"),
    wording("world_size", "Num processes", after=r"['\"]?(?: ?=|:) ?(?P<ranks>\d{1,6})\b"),
    wording("Expected number of connected peer ranks is", after=r" ?: (?P<peers>\d{1,6})\b"),
    circumstantial=True, optional_details={"ranks": _NUMBER, "peers": _NUMBER},
)  # fmt: skip
NO_MEMORY_KILL = Message("no-memory-kill", "the kernel counted no kill for lack of memory", circumstantial=True)
SEVERAL_GROUPS = Message("several-groups", wording("PG ID", "PG GUID", after=r" [1-9]\d*[ (]"), circumstantial=True)
LOOPBACK_USED = Message(
    "loopback-used", "Unable to resolve hostname to a (local) address", "Using the loopback address as fallback",
    "Bootstrap : Using lo:127", "remote=[127.0.1.1]", "remote=[127.0.0.1]",
    circumstantial=True,
)  # fmt: skip
PORT_ZERO = Message(
    "port-zero",
    wording("is listening yet", before=r"No socket on \([^()]{1,253}, 0\) "),
    wording("while trying to connect to", after=r" \([^()]{1,253}, 0\)"),
    relays=True,
)

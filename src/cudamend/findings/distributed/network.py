"""Ranks cannot reach each other: over sockets, over InfiniBand or RoCE, or from GPU to GPU.

Sources: NCCL's transports and its guide to troubleshooting, aws-ofi-nccl, Gloo's TCP transport, UCX and accelerate.
"""

from collections.abc import Iterator

from cudamend.findings.conditions import CONTAINED
from cudamend.findings.cure import Case, Cure, cures
from cudamend.findings.distributed.messages import CONNECT_FAILED, NCCL_PLACE, NCCL_SYSTEM_ERROR, STORE_UNREACHABLE
from cudamend.findings.fault import Fault
from cudamend.findings.messages.programs import programs_in
from cudamend.model.actions import ComputeVariable, Run, SetVariable, UnsetVariable
from cudamend.model.causes import DRIVER_CAUSES, MEMORY_CAUSES
from cudamend.model.message import Message, unless, wording

_ELSEWHERE = (*DRIVER_CAUSES, *MEMORY_CAUSES)

RANKS_UNREACHABLE = Fault(
    "ranks-unreachable", "interconnect", "The ranks cannot connect to each other",
    "Each rank tells the others one of its addresses. That fails if it is on an interface that they cannot reach, "
    "such as loopback or Docker's bridge, or if a firewall lies between the nodes. They use many ports besides the "
    "one on which they meet.",
    example="NCCL WARN Bootstrap : no socket interface found",
    messages=[Message(
        "no-interface", "no socket interface found", "NET/Socket : no interface found", "No IP interface found",
        "No usable listening interface found", "No interface found in the same subnet as remote address",
        "Net : error encountered when getting address info", "verify NCCL_OOB_NET_IFNAME", "Unable to find address for",
        "Unable to find interface for", "makeDeviceForHostname(): unsupported gloo device",
        "makeDeviceForInterface(): unsupported gloo device", "Every node should have a unique IP address",
        wording("Socket creation failed", before="WARN "),
        "ss1.ss_family == ss2.ss_family", wording("Connection timed out", before=r"nvshmem.{0,60}non-zero status: 7: "),
        wording("ssh: connect to host", after=r" \S{1,253} port \d+: (?=.{0,400}(?:RTE|pdsh|mpi))"),
        order=361,
    )],
)  # fmt: skip
FABRIC_FAILED = Fault(
    "fabric-failed", "interconnect", "Transfers over InfiniBand, RoCE or EFA fail",
    "NCCL uses every RDMA adapter that it finds. One that is down, on another network, or used with the wrong RoCE "
    "address (GID) fails the job. Completion status 12 means that the other side never answered.",
    example="NCCL WARN Call to ibv_modify_qp failed with error Connection timed out",
    messages=[Message(
        "fabric-set-up-failed", "Call to ibv_modify_qp failed", "Call to ibv_query_gid failed",
        "Attempted to connect incompatible devices",
        "Attempted to merge incompatible devices", "Try selecting NICs of only one link type",
        "failed in ncclIbRoceGetVersionNum",
        wording(  # NVSHMEM's
            "ibv_modify_qp failed", "ep_connect failed", "connect EPS failed", "Unable to create ah",
            "cannot allocate mlx5dv_devx_uar", before=r"(?:non-zero status: \d+|NULL value) ",
        ),
        wording(
            "Call to ibv_reg_mr failed", "Call to ibv_reg_mr_iova2 failed", "Call to ibv_reg_dmabuf_mr failed",
            "Call to ibv_create_cq failed", "Call to ibv_create_qp failed", after=unless("Cannot allocate memory", 30),
        ),
        wording("ibv_create_ah", after=r"\(.{0,200} failed"),
        order=371,
    )],
)  # fmt: skip
LOCKED_MEMORY_LIMITED = Fault(
    "locked-memory-limited", "interconnect", "The network adapter may not lock enough memory",
    "RDMA pins its buffers in RAM, and the limit on locked memory is often only 64 KB or 8 MB in containers and batch "
    "jobs.",
    example="NCCL WARN Call to ibv_reg_mr failed with error Cannot allocate memory",
    messages=[Message(
        "cannot-lock-memory",
        wording(
            "failed with error Cannot allocate memory", before=r"ibv_(?:reg_\w{1,12}|create_[cq][qp]) ",
        ),
        wording("Unable to register memory", before=r"NET/OFI .{0,20}", after=r".{0,80}Cannot allocate memory"),
        "Please set max locked memory",
        order=381,
    )],
)  # fmt: skip
NETWORK_PLUGIN_FAILED = Fault(
    "network-plugin-failed", "interconnect", "The network that NCCL was told to use is not available",
    "Cloud images name a network plugin in NCCL_NET. NCCL then refuses to fall back to sockets when the plugin, or its "
    "adapter, is absent.",
    example="NCCL WARN Error: network AWS Libfabric not found.",
    messages=[Message(
        "no-network-plugin", "Failed to initialize any NET plugin",
        wording("Error: network", after=r" [\w -]{1,40} not found\."),
        order=391,
    )],
)  # fmt: skip
PEER_TO_PEER_FAILED = Fault(
    "peer-to-peer-failed", "interconnect", "Direct transfers between the GPUs do not work",
    "GPUs in one machine write into each other's memory. GeForce cards from the RTX 40 series on cannot. On other "
    "cards, an IOMMU or PCI access control (ACS) can drop these transfers, and the first collective call hangs.",
    example="NCCL WARN Cuda failure 217 'peer access is not supported between these two devices'",
    messages=[Message(
        "peer-access-failed", "peer access is not supported between these two devices", "failed to peer with device",
        "doesn't support faster communication broadband via P2P", "P2P is disabled between NVLINK connected GPUs",
        "peer mapping resources exhausted", wording("cudaIpcGetMemHandle failed", before="NCCL WARN "),
        "failed to open CUDA IPC handle",
        wording("NCCL WARN Cuda failure", before=f"transport/p2p{NCCL_PLACE}", after=unless("out of memory", 20)),
        wording("custom_all_reduce.cuh", before=r"(?:Cuda error|Failed:) \S{0,200}", after=r":\d+ 'invalid argument"),
        order=401, follows=_ELSEWHERE,
    )],
)  # fmt: skip
NVLS_FAILED = Fault(
    "nvls-failed", "interconnect", "NCCL cannot use NVLink SHARP on this machine",
    "NVLink SHARP (NVLS) lets the NVSwitches do the sums. It needs a healthy Fabric Manager, and often fails in a "
    "virtual machine or after a GPU was reset.",
    example="transport/nvls.cc:254 NCCL WARN Cuda failure 1 'invalid argument'",
    messages=[Message(
        "nvls-set-up-failed", "Failed to bind NVLink SHARP",
        wording("NCCL WARN Cuda failure", before=f"transport/nvls{NCCL_PLACE}", after=unless("out of memory", 20)),
        order=411, follows=_ELSEWHERE,
    )],
)  # fmt: skip
HOST_BUFFERS_FAILED = Fault(
    "host-buffers-failed", "interconnect", "NCCL cannot share its buffers in host memory between the ranks",
    "From 2.24, NCCL shares host memory through CUDA's cuMem calls, which need NUMA support. Containers and virtual "
    "machines may lack that, and NCCL falls back by itself only from 2.26.5.",
    example="transport/shm.cc:590 NCCL WARN Cuda failure 1 'invalid argument'",
    messages=[Message(
        "host-buffers-refused",
        wording(
            "NCCL WARN Cuda failure", before=f"transport/shm{NCCL_PLACE}",
            after=unless("out of memory|peer access", 20),
        ),
        order=421, follows=_ELSEWHERE,
    )],
)  # fmt: skip


@cures(RANKS_UNREACHABLE)
def _interface(case: Case) -> Iterator[Cure]:
    if case.stack.on_windows:
        yield Cure("On one machine, set MASTER_ADDR to 127.0.0.1, or run on one GPU without a launcher")
        return
    if case.message_has("ssh: connect"):
        yield Cure(
            "The launcher starts the ranks over ssh. Run an ssh server on each node, in its container if it has one, "
            "until `ssh NODE true` works from the first node without a question"
        )
    if any("btl_tcp" in origin.text for origin in case.diagnosis.evidence):
        yield Cure("Keep Open MPI off virtual interfaces: give mpirun `--mca btl_tcp_if_exclude lo,docker0,virbr0`")
    route = "[line.split()[0] for line in open('/proc/net/route') if line.split()[1]=='00000000'][0]"
    interface = [ComputeVariable(name, "os", route) for name in ("NCCL_SOCKET_IFNAME", "GLOO_SOCKET_IFNAME")]
    if any(case.message_has(f"{kind} interface found") for kind in ("socket", ": no", "IP", "listening")):
        yield Cure(
            "NCCL_SOCKET_IFNAME most likely names an interface that this machine lacks. Remove the line that sets it "
            "from the launch script, and use the interface of the default route",
            interface[0],
        )
    elif case.stack.seen(STORE_UNREACHABLE) and not case.stack.seen(CONNECT_FAILED):
        yield Cure(
            "Nothing answers where the ranks meet, and NCCL's settings play no part in that. Give every node the same "
            "IP address and open port of the node that has rank 0: with torchrun, --master-addr, --master-port and "
            "--node-rank in place of the --rdzv options. On one machine use 127.0.0.1, and in containers the host's "
            "network. This lists the addresses",
            Run("ip -brief address"),
        )
    elif case.stack.seen(NCCL_SYSTEM_ERROR) and not case.stack.seen(CONNECT_FAILED):
        yield Cure(
            "NCCL does not say which of its ways failed. On every node, keep it to TCP on the default route, which is "
            "slow. Once that works, take back one setting at a time: the one that is needed names the fault",
            *(SetVariable(name, "1") for name in ("NCCL_IB_DISABLE", "NCCL_SHM_DISABLE")),
            interface[0],
        )
    yield Cure(
        "On every node, before the launcher or Ray starts, have the ranks use the interface of the default route. If "
        "the nodes meet on another network, give that interface's name instead; on a single machine, lo",
        *interface,
    )
    yield Cure(
        "Give every node the same address of rank 0's node, not localhost, and let the firewall pass all TCP ports "
        "between the nodes. This lists the interfaces and their addresses",
        Run("ip -brief address"),
    )
    if case.stack.trait("container"):
        yield Cure("Start the containers with --network host")


@cures(FABRIC_FAILED)
def _fabric(case: Case) -> Iterator[Cure]:
    if any("NET/OFI" in origin.text for origin in case.diagnosis.evidence):
        yield Cure(
            "Install AWS's current EFA software, and give the job the EFA devices: --device /dev/infiniband for a "
            "container, or vpc.amazonaws.com/efa in a pod's limits. The security group must let all its "
            "members reach each other"
        )
        yield Cure("Until then, use TCP, which is much slower", SetVariable("NCCL_NET", "Socket"))
        return
    if case.message_has("non-zero status"):
        yield Cure(
            "NVSHMEM does not read NCCL's settings. Set NVSHMEM_HCA_LIST to the adapters that are active and on one "
            "network, and for RoCE set NVSHMEM_IB_GID_INDEX to the RoCE v2 address, which is often 3. This lists them",
            Run("ibv_devinfo -v"),
        )
        return
    yield Cure(
        "On every node, use TCP, which is much slower. To keep RDMA, set NCCL_IB_HCA to the adapters that are active "
        "and on one network instead. For RoCE, leave NCCL_IB_GID_INDEX unset from NCCL 2.21 on; before that, set it to "
        "the RoCE v2 address, which is often 3",
        SetVariable("NCCL_IB_DISABLE", "1"),
    )
    yield Cure("This lists the adapters, their state and their addresses", Run("ibv_devinfo -v"))


@cures(LOCKED_MEMORY_LIMITED)
def _unlimited(case: Case) -> Iterator[Cure]:
    if case.stack.trait(*CONTAINED):
        yield Cure("Start the container with --ulimit memlock=-1, or give the pod the IPC_LOCK capability")
    yield Cure(
        "Lift the limit before the launch, on every node. If that is refused, an administrator has to raise memlock",
        Run("ulimit -l unlimited"),
    )


@cures(NETWORK_PLUGIN_FAILED)
def _any_network(case: Case) -> Iterator[Cure]:
    yield Cure(
        "Let NCCL choose among the networks that work; between nodes that may be slower", UnsetVariable("NCCL_NET")
    )


@cures(PEER_TO_PEER_FAILED)
def _through_host(case: Case) -> Iterator[Cure]:
    if case.message_has("custom_all_reduce"):
        yield Cure("Start the server with --disable-custom-all-reduce")
    elif programs_in(case.stack) & {"vLLM", "SGLang"}:
        summary = "Start the server with --disable-custom-all-reduce, and send the data through host memory"
        yield Cure(summary, SetVariable("NCCL_P2P_DISABLE", "1"))
        return
    # accelerate refuses to start on these cards without both.
    both = [SetVariable("NCCL_IB_DISABLE", "1")] if case.message_has("P2P or IB") else []
    yield Cure("Send the data through host memory, which is slower", SetVariable("NCCL_P2P_DISABLE", "1"), *both)
    if not both:
        yield Cure(
            "For full speed, ask the administrator to check NVLink, the IOMMU and ACS. This shows which GPUs claim "
            "to reach each other",
            Run("nvidia-smi topo -p2p r"),
        )


@cures(NVLS_FAILED)
def _without_nvls(case: Case) -> Iterator[Cure]:
    yield Cure("Use NVLink without it", SetVariable("NCCL_NVLS_ENABLE", "0"))
    yield Cure("Ask the administrator to check the Fabric Manager", Run("systemctl status nvidia-fabricmanager"))


@cures(HOST_BUFFERS_FAILED)
def _through_shm(case: Case) -> Iterator[Cure]:
    yield Cure("Share them through /dev/shm", SetVariable("NCCL_CUMEM_HOST_ENABLE", "0"))

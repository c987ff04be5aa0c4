"""Jobs with several ranks: what failed, and who is at fault."""

import pytest
from support import run

import cudamend
from cudamend.model.job import in_words


def timeout(rank, sequence=40, operation="ALLREDUCE", size=1024, in_group=None):
    in_group = rank if in_group is None else in_group
    return (
        f"[rank{rank}]:[E507 18:50:51.334156858 ProcessGroupNCCL.cpp:616] [Rank {in_group}] "
        f"Watchdog caught collective operation timeout: WorkNCCL(SeqNum={sequence}, OpType={operation}, "
        f"NumelIn={size}, NumelOut={size}, Timeout(ms)=600000) ran for 600061 milliseconds before timing out.\n"
    )


def traceback(rank, error):
    lines = ("Traceback (most recent call last):", '  File "/home/ann/train.py", line 41, in main', "    step()", error)
    return "".join(f"[rank{rank}]: {line}\n" for line in lines)


def summary(*entries):
    text = "torch.distributed.elastic.multiprocessing.errors.ChildFailedError:\nFailures:\n"
    for rank, status in entries:
        text += "Root Cause (first observed failure):\n" * ((rank, status) == entries[-1])
        text += f"[0]:\n  host      : node7\n  rank      : {rank} (local_rank: 0)\n  exitcode  : {status} (pid: 77)\n"
    return text


LOST = "RuntimeError: [../third_party/gloo/gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.2]:4312"
EXITED = "E0125 00:51:54.603000 7 api.py:826] failed (exitcode: 1) local_rank: 0 (pid: 28773) of binary: python\n"
GLOO_MET = "[Gloo] Rank 0 is connected to 2 peer ranks. Expected number of connected peer ranks is : 2\n"
GLOO_TIMED_OUT = "RuntimeError: [gloo/transport/tcp/unbound_buffer.cc:78] Timed out waiting 15000ms for recv operation"
NCCL = "node1:983:1261 [3] "
SYSTEM_ERROR = "ncclSystemError: System call (e.g. socket, malloc) or external library call failed or device error.\n"


def first(text):
    return cudamend.explain(text).findings[0]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("ncclInvalidUsage\nDuplicate GPU detected : rank 1 and rank 0 both on CUDA device 10", "ranks-share-gpu"),
        (traceback(2, "RuntimeError: CUDA error: invalid device ordinal") + summary((2, 1)), "too-few-gpus"),
        ("RuntimeError: CUDA error: invalid device ordinal", "no-such-gpu-index"),
        (traceback(0, "KeyError: 'LOCAL_RANK'"), "launcher-missing"),
        ("RuntimeError: world_size (6) is not divisible by 4", "world-size-wrong"),
        ("DistStoreError: Timed out after 601 seconds waiting for clients. 1/2 clients joined.", "world-size-wrong"),
        ("AssertionError: num_attention_heads must be divisible by tp_size, got 28", "model-cannot-be-split"),
        ("The client socket has timed out after 900s while trying to connect to (n1, 29500).", "ranks-unreachable"),
        (SYSTEM_ERROR + "socketStartConnect: Connect to 172.17.0.1<4711> failed : No route", "ranks-unreachable"),
        (NCCL + "NCCL WARN NET/IB : Got completion from peer 10.0.0.2<5> with error 12, opcode 0", "fabric-failed"),
        (SYSTEM_ERROR + "Call to ibv_reg_mr_iova2 failed with error Cannot allocate memory", "locked-memory-limited"),
        (SYSTEM_ERROR + "Error while creating shared memory segment /dev/shm/nccl-1Y", "shared-memory-too-small"),
        (NCCL + "NCCL INFO transport/nvls.cc:457 -> 1\nNCCL error: unhandled cuda error", "nvls-failed"),
        (NCCL + "NCCL INFO transport/net_ib.cc:282 -> 2\n" + SYSTEM_ERROR, "fabric-failed"),
        (NCCL + "NCCL WARN NET/Socket : peer n2 message truncated : receiving 512 bytes instead of 64", "calls-differ"),
        ("world_size=2\n" + timeout(0, 1) + timeout(1, 1), "peer-to-peer-failed"),
        ("Two cards, and it hangs here.\nINFO pynccl.py:63] vLLM is using nccl==2.20.5", "peer-to-peer-failed"),
        ("It is stuck.\nInitializing distributed: GLOBAL_RANK: 0, MEMBER: 1/4", "world-size-wrong"),
        (traceback(0, LOST) + EXITED, "rank-died"),
        (timeout(1) + summary((0, -9), (1, -6)), "rank-stuck"),
    ],
)  # fmt: skip
def test_first_finding(text, code):
    assert first(text).code == code


@pytest.mark.parametrize(
    ("text", "cause", "ranks"),
    [
        (timeout(0) + timeout(1) + timeout(3), "peer-failed", (2,)),
        ("world_size=4\n" + timeout(0) + timeout(1) + timeout(2), "peer-failed", (3,)),
        (timeout(0) + timeout(2), "peer-failed", ()),
        (timeout(1) + timeout(3) + timeout(5), "peer-failed", ()),
        ("RuntimeError: [Rank 0]: Ranks 1, 3 failed to pass monitoredBarrier in 5000 ms", "peer-failed", (1, 3)),
        (timeout(0) + "- [2] finished collective #39, but didn't join collective #40", "peer-failed", (2,)),
        (timeout(0) + timeout(1, operation="BROADCAST") + timeout(2), "ranks-diverge", (1,)),
        (timeout(0) + timeout(1) + timeout(2, size=8), "ranks-diverge", (2,)),
        (timeout(0) + timeout(1, size=8), "ranks-diverge", ()),
        (timeout(0) + timeout(1, 41), "ranks-diverge", ()),
        (timeout(0, operation="SEND") + timeout(1, operation="RECV"), "peer-failed", ()),
        (timeout(0, operation="ALLTOALL_BASE") + timeout(1, operation="ALLTOALL_BASE", size=8), "peer-failed", ()),
        (traceback(0, LOST) + summary((0, 1), (2, -11)), "peer-failed", (2,)),
        (traceback(0, LOST) + summary((0, 1)), "peer-failed", ()),
        (summary((3, -9)), "host-out-of-memory", (3,)),
        (summary((0, -9), (1, 1)), "peer-failed", ()),
        (traceback(2, LOST) + EXITED.replace(": 1)", ": -9)") + summary((2, -15), (1, -9)), "host-out-of-memory", (1,)),
        (GLOO_MET + traceback(0, GLOO_TIMED_OUT) + traceback(2, LOST) + summary((2, 1)), "peer-failed", (1,)),
    ],
)
def test_who_is_at_fault(text, cause, ranks):
    finding = first(text)
    assert (finding.cause, finding.ranks) == (cause, ranks)
    assert finding.confidence != "certain"


def test_the_host_is_named_where_the_text_decides_it():
    assert first(summary((2, -11))).hosts == ("node7",)
    assert first("srun: error: Node failure on node9").hosts == ("node9",)
    assert first(summary((2, 1))).hosts == ()


def test_the_same_call_everywhere_is_undecided():
    report = cudamend.explain(timeout(0) + timeout(1))
    assert {finding.cause for finding in report.findings} == {"peer-failed", "ranks-diverge", "interconnect"}
    assert {finding.confidence for finding in report.findings} == {"possible"}
    assert "export TORCH_NCCL_DESYNC_DEBUG=1" in report.findings[0].next_check.commands


def test_calls_in_different_groups_need_not_agree():
    finding = first(timeout(0) + timeout(1) + timeout(2, 77, in_group=0))
    assert (finding.confidence, finding.ranks) == ("possible", ())


@pytest.mark.parametrize(
    "error",
    [
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB",
        "ZeroDivisionError: division by zero",
        "RuntimeError: the GPU did something that nobody has seen",
    ],
)
def test_a_ranks_own_error_is_never_called_a_lost_peer(error):
    report = cudamend.explain(traceback(2, error) + EXITED + traceback(0, LOST) + timeout(1) + summary((0, 1)))
    assert not {finding.cause for finding in report.findings} & {"peer-failed", "interconnect", "ranks-diverge"}
    shown = report.findings[0].evidence[0] if report.findings else report.unexplained[0]
    assert shown.line == 4


@pytest.mark.parametrize(
    ("error", "code"),
    [("torch.OutOfMemoryError: CUDA out of memory.", "gpu-out-of-memory"), ("KeyError: 'label'", "code-or-data")],
)
def test_victims_fold_under_the_rank_that_failed_even_if_they_print_first(error, code):
    victims = "".join(traceback(rank, LOST) for rank in range(20) if rank != 13)
    report = cudamend.explain(victims + traceback(13, error) + EXITED + summary((0, 1)))
    (finding,) = (one for one in report.findings if not one.alternative)
    assert (finding.cause, finding.ranks) == (code, (13,))
    assert any("closed by peer" in one.text for one in finding.evidence if one.consequence)


def test_many_victims_alone_are_one_finding_that_blames_none_of_them():
    finding = first("".join(traceback(rank, LOST) for rank in range(20)))
    assert (finding.code, finding.ranks) == ("rank-died", ())


def test_the_same_error_on_all_ranks_is_one_finding():
    text = "".join(traceback(rank, "torch.OutOfMemoryError: CUDA out of memory.") for rank in range(12))
    assert first(text).ranks == tuple(range(12))


def test_an_error_without_a_rank_is_not_outlived_by_the_launchers_summary():
    own = traceback(0, "KeyError: 'label'").replace("[rank0]: ", "")
    chatter = "".join(f"step {step} of the other ranks\n" for step in range(400))
    ending = timeout(1) + summary((1, -6)) + "  traceback : Signal 6 (SIGABRT) received by PID 77\n"
    assert first(own + chatter + ending).code == "program-error"


def test_an_abort_that_gives_its_reason_is_no_lost_peer():
    report = cudamend.explain("LLVM ERROR: something that nobody has seen\n" + summary((0, -6)))
    assert not report.findings
    assert "LLVM" in report.unexplained[0].text


def test_rays_list_of_possible_causes_is_no_evidence():
    report = cudamend.explain(
        "The actor is dead because its worker process has died. There are some potential root causes. (1) The process "
        "is killed by SIGKILL by OOM killer due to high memory usage. (2) ray stop --force is called. (3) The worker "
        "is crashed unexpectedly due to SIGSEGV or other unexpected errors."
    )
    assert [finding.cause for finding in report.findings] == ["peer-failed"]


@pytest.mark.parametrize(
    "text",
    [
        NCCL + "NCCL INFO NET/Plugin: Could not find: libnccl-net.so. Using internal network plugin.",
        NCCL + "NCCL INFO NET/Plugin : Plugin load (libnccl-net.so) returned 2 : libnccl-net.so: cannot open shared "
        "object file: No such file or directory",
        NCCL + "NCCL INFO NET/IB : No device found.\nvLLM is using nccl==2.20.5\nworld_size=2",
        "{'train_runtime': 61.2}\n[W101 TCPStore.cpp:125] [c10d] recvValue failed on SocketImpl(fd=29): got 0 bytes",
        "INFO If out-of-memory error occurs during cudagraph capture, consider decreasing it.",
        "OSError: [Errno 98] Address already in use",
    ],
)
def test_no_false_alarm(text):
    assert [finding.code for finding in cudamend.explain(text).findings if finding.severity == "error"] == []


def test_ranks_in_words():
    assert [in_words(ranks) for ranks in ([3], [4, 0, 1, 2], [0, 1])] == ["rank 3", "ranks 0-2, 4", "ranks 0-1"]


@pytest.mark.parametrize("function", ["", "(setup) "])
@pytest.mark.parametrize(("file", "code"), [("nvls", "nvls-failed"), ("shm", "host-buffers-failed")])
def test_nccl_may_name_its_function(function, file, code):
    line = f"node:1:1 [0] transport/{file}.cc:254 {function}NCCL WARN Cuda failure 1 'invalid argument'"
    assert cudamend.explain(line).findings[0].code == code


def test_no_rank_is_called_sound_beside_a_failed_process_that_may_be_it():
    failure = ["Traceback (most recent call last):", '  File "core.py", line 3, in run', "    step()", "KeyError: 7"]
    lines = ["rank 0 in world size 1 is assigned as DP rank 0", *failure]
    text = "[rank0]:[W101 00:00:00.0 a.cpp:1] note\n" + "".join(f"(EngineCore pid=55) {one}\n" for one in lines)
    answer = run("explain", "-", stdin=text).output
    assert "KeyError: 7" in answer and "no error and no timeout" not in answer

"""Slurm's own messages, as its source words them."""

import pytest

import cudamend
from cudamend.model.job import hosts_in

ENDED = "slurmstepd: error: *** JOB 123 ON gpu01 CANCELLED AT 2025-01-01T10:00:00 DUE {} ***\n"
AFTERMATHS = [
    "",
    "/var/spool/slurm_script: line 12: 4242 Killed  python train.py",
    "srun: error: gpu01: tasks 0-3: Killed",
    "RuntimeError: DataLoader worker (pid 4242) is killed by signal: Terminated.",
]


def codes(text):
    return [finding.code for finding in cudamend.explain(text).findings]


@pytest.mark.parametrize("aftermath", AFTERMATHS)
@pytest.mark.parametrize(("reason", "option"), [("TO TIME LIMIT", "--time"), ("TO PREEMPTION", "--requeue")])
def test_what_follows_from_the_end_of_the_allocation_is_not_blamed(reason, option, aftermath):
    [finding] = cudamend.explain(ENDED.format(reason) + aftermath).findings
    assert finding.code == "job-ended-by-scheduler" and option in finding.remedies[0].summary


def test_a_rank_s_error_before_the_time_limit_comes_first():
    assert codes("RuntimeError: CUDA error: device-side assert triggered\n" + ENDED.format("TO TIME LIMIT"))[0] == (
        "index-out-of-range"
    )


def test_a_cancellation_by_signal_is_no_lack_of_memory():
    answer = cudamend.explain(ENDED.format("to SIGNAL Killed"))
    assert answer.exit_code != 0 and "ram-exhausted" not in [finding.code for finding in answer.findings]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("srun: error: gpu01: task 0: Out Of Memory", "ram-exhausted"),
        (
            "slurmstepd: error: StepId=1.0 exceeded virtual memory limit (90000000000 > 8589934592), being killed\n"
            "slurmstepd: error: Exceeded job memory limit",
            "address-space-limited",
        ),
        ("sbatch: error: Batch job submission failed: Invalid generic resource (gres) specification",
         "scheduler-refused-request"),
    ],
)  # fmt: skip
def test_a_limit_is_named(text, code):
    assert codes(text) == [code]


def test_every_lost_node_is_named():
    assert cudamend.explain("srun: error: Node failure on gpu[03-04],big").findings[0].hosts == (
        "big",
        "gpu03",
        "gpu04",
    )


def test_a_list_of_nodes_keeps_its_zeros_and_its_order():
    assert list(hosts_in("n[08-10,2]-ib,a.b")) == ["n08-ib", "n09-ib", "n10-ib", "n2-ib", "a.b"]


def test_a_job_that_was_cancelled_without_a_reason():
    report = cudamend.explain("step 4\nslurmstepd: error: *** JOB 812 ON gpu01 CANCELLED AT 2026-01-01T10:00:00 ***")
    assert report.exit_code == 3
    assert report.unknown_failure.next_check.commands[0].startswith("sacct -X -j 812 ")


def test_a_time_limit_after_the_job_had_crashed():
    crash = 'Traceback (most recent call last):\n  File "train.py", line 3, in <module>\n    step()\nKeyError: 7\n'
    findings = cudamend.explain(crash + ENDED.format("TO TIME LIMIT")).findings
    assert [(one.code, one.severity) for one in findings] == [
        ("program-error", "error"),
        ("job-ended-by-scheduler", "warning"),
    ]


def test_a_cancellation_says_more_than_an_error_that_the_script_outlived():
    text = "Lmod has detected the following error: no such module\nstep 1\n" + ENDED.format("to SIGNAL Terminated")
    assert "sacct" in cudamend.explain(text).unknown_failure.next_check.commands[0]


def test_training_between_an_exception_and_the_time_limit():
    caught = 'Traceback (most recent call last):\n  File "train.py", line 3, in <module>\n    load()\nKeyError: 7\n'
    text = caught + "epoch 0 loss 0.9\nepoch 1 loss 0.8\n" + ENDED.format("TO TIME LIMIT")
    assert [(one.code, one.severity) for one in cudamend.explain(text).findings] == [
        ("job-ended-by-scheduler", "error")
    ]

"""Of several errors or signals in one log, the one that counts."""

import pytest
from support import first, raised

import cudamend


@pytest.mark.parametrize(
    ("error", "code"), [("KeyError: 'label'", "program-error"), ("FileNotFoundError: a.npy", "arguments-refused")]
)
def test_an_error_after_another_command_refused_its_arguments(error, code):
    assert first("prepare.py: error: unrecognized arguments: --size 8\n" + raised(error)).code == code


@pytest.mark.parametrize(
    "text",
    [
        raised("RuntimeError: DataLoader worker (pid 40) is killed by signal: Terminated."),
        "*** SIGTERM received at time=1759753629 on cpu 42 ***\n",
    ],
)
def test_a_job_that_was_told_to_stop_made_no_mistake(text):
    report = cudamend.explain(text)
    assert (report.exit_code, "Such a signal" in report.unknown_failure.next_check.summary) == (3, True)


def test_a_closed_queue_only_follows_from_the_real_error():
    text = "Exception in thread Thread-1:\n" + raised("OSError: handle is closed") + raised("KeyError: 'label'")
    assert first(text).evidence[0].text == "KeyError: 'label'"


def test_the_last_request_that_failed_counts():
    text = "".join(
        f"got prompt\n{raised(error)}Prompt executed in 1 seconds\n" for error in ("KeyError: 1", "KeyError: 2")
    )
    assert first(text.replace("<module>", "execute")).evidence[0].text == "KeyError: 2"


def test_but_not_after_a_crash_in_a_kernel():
    said = ("an illegal memory access was encountered", "CUBLAS_STATUS_EXECUTION_FAILED when calling cublasSgemm")
    text = "".join(f"got prompt\n{raised(f'RuntimeError: CUDA error: {error}')}" for error in said)
    assert "illegal memory" in first(text.replace("<module>", "execute")).evidence[0].text


@pytest.mark.parametrize(
    ("code", "is_damaged"), [("self = reduction.pickle.load(from_parent)", False), ("pickle.load(file)", True)]
)
def test_a_worker_that_lost_its_parent_read_no_damaged_file(code, is_damaged):
    text = raised("_pickle.UnpicklingError: pickle data was truncated").replace("step()", code)
    assert ("model-file-damaged" in [one.code for one in cudamend.explain(text).findings]) == is_damaged

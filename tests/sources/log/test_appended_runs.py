"""Files to which several runs were appended."""

import json

import pytest
from support import errors, first, run, smi, stack_of

import cudamend

OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"
ABSENT = "ModuleNotFoundError: No module named 'timm'"
OTHER = "KeyError: 'label'"


def one_run(day, error=None, function="<module>", file="train.py"):
    opening = f"2026-03-{day:02} Reading the configuration\n2026-03-{day:02} Found {day}0 images\n"
    traceback = f'Traceback (most recent call last):\n  File "{file}", line 3, in {function}\n    step()\n{error}\n'
    return opening + (traceback if error else "")


def bare(error):
    return one_run(1, error).split("images\n")[1]


def test_runs_that_print_nothing_before_their_error():
    assert errors(bare(ABSENT) + bare(OTHER)) == ["program-error"]


@pytest.mark.parametrize("form", ["2026-03-01T10:00:00.123Z {}", "trainer-1  | {}", "{}\r", "json"])
def test_runs_as_collectors_keep_them(form):
    lines = (one_run(1, OOM) + one_run(2, OTHER)).splitlines()
    kept = (
        json.dumps({"log": line + "\n", "stream": "stderr"}) if form == "json" else form.format(line) for line in lines
    )
    assert errors("\n".join(kept)) == ["program-error"]


def test_hydras_tracebacks_lack_their_outer_frames():
    text = one_run(1, OOM, "main") + one_run(2, OTHER, "main")
    assert errors(text.replace("Traceback", "Error executing job with overrides: []\nTraceback")) == ["program-error"]


@pytest.mark.parametrize(("errors_met", "code"), [
    ((OOM, OTHER), "program-error"),
    ((OTHER, OOM), "model-does-not-fit"),
    ((OTHER, OOM, OTHER), "program-error"),
    ((OOM, OTHER, None), "program-error"),
    ((OOM, "KeyboardInterrupt"), "model-does-not-fit"),
    ((OOM, None), "model-does-not-fit"),
])  # fmt: skip
def test_the_last_run_that_failed_is_explained(errors_met, code):
    assert errors("".join(one_run(day, error) for day, error in enumerate(errors_met, 1))) == [code]


def test_the_answer_says_which_run_it_is_about():
    text = one_run(1, OOM) + one_run(2, OTHER) + one_run(3)
    for form in ("text", "markdown"):
        answer = " ".join(run("explain", "-", "--format", form, stdin=text).output.split())
        assert "Only the one from line 7 is explained." in answer
        assert "a step of the same job, start at line 6" in answer
        assert "A later one, from line 13, shows no known fault." in answer
    assert first(text).evidence[0].line == 12


def test_a_run_that_the_scheduler_ended():
    ended = "slurmstepd: error: *** JOB 7 ON a CANCELLED AT 2026-03-02T10:00:00 DUE TO TIME LIMIT ***"
    assert errors(one_run(1, OOM) + one_run(2) + ended) == ["job-ended-by-scheduler"]


def test_what_stands_above_the_first_run_is_kept():
    text = "NVIDIA-SMI 535.54.03 Driver Version: 535.54.03 CUDA Version: 12.2\n" + one_run(1, OOM) + one_run(2, OTHER)
    assert stack_of(text).appended_runs and str(stack_of(text).driver.version.value) == "535.54.03"


def test_a_long_file():
    chatter = "".join(f"reading shard {number}\n" for number in range(40_000))
    text = one_run(1, OOM) + chatter + one_run(2, OTHER)
    assert errors(text) == ["program-error"]


@pytest.mark.parametrize("text", [
    one_run(1) + one_run(1, OOM) + one_run(1, OTHER),  # each rank prints the opening
    one_run(1, OOM, function="retry") + one_run(1, OTHER),  # the error was caught
    one_run(1, OOM, file="<string>") + one_run(1, OTHER),  # a worker's
    one_run(1, OOM) + one_run(1, OTHER).replace("Reading the", "Rank 1 has its"),
    one_run(1, OOM) + one_run(1, OTHER, file="evaluate.py"),  # the next step of the job
    one_run(1, OOM, file="<stdin>") + one_run(1, OTHER, file="<stdin>"),
    f"```\n{one_run(1, OOM)}```\nWith a smaller model:\n```\n{one_run(1, OTHER)}```",
    bare(ABSENT) + "\nDuring handling of the above exception, another exception occurred:\n\n" + bare(OOM),
    bare(OOM) + bare(OTHER),  # two processes may have run side by side
    bare(ABSENT) + bare(ABSENT) + OOM,
    smi("535.54.03", "12.2", "Tesla T4") + one_run(1, OOM),
])  # fmt: skip
def test_one_run_is_not_divided(text):
    assert not stack_of(text).appended_runs
    assert "model-does-not-fit" in [finding.code for finding in cudamend.explain(text).findings]

"""An error that the job trained after did not end it, and words in code or data were never an error."""

import pytest
from support import errors, first, run

import cudamend

OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"
STEPS = "epoch 0 loss 1.000\nepoch 1 loss 0.500\n"
CAUGHT = {
    OOM: "model-does-not-fit",
    "AssertionError: Torch not compiled with CUDA enabled": "cpu-only-package",
    "ModuleNotFoundError: No module named 'flash_attn'": "dependency-absent",
}


def traceback(error, function="<module>", code="step()"):
    return f'Traceback (most recent call last):\n  File "train.py", line 3, in {function}\n    {code}\n{error}\n'


LATER = traceback("KeyError: 'label'")


@pytest.mark.parametrize("error", CAUGHT)
@pytest.mark.parametrize("function", ["<module>", "retry"])
def test_training_between_two_errors_makes_the_later_one_the_answer(error, function):
    finding = first(traceback(error, function) + STEPS + LATER)
    assert (finding.code, finding.evidence[0].text) == ("program-error", "KeyError: 'label'")


@pytest.mark.parametrize("error", list(CAUGHT)[:2])  # after a failed import, the next traceback is of another run
@pytest.mark.parametrize("between", ["", "epoch 0 loss 1.000\n"])
def test_but_not_without_two_steps(error, between):
    assert first(traceback(error) + between + LATER).code == CAUGHT[error]


def test_nor_if_the_steps_may_have_been_held_back():
    frame = '  File "<frozen runpy>", line 198, in _run_module_as_main\n  File "train.py"'
    assert first(traceback(OOM).replace('  File "train.py"', frame) + STEPS + LATER).code == CAUGHT[OOM]


def test_nor_if_another_rank_failed():
    def of_rank(rank, text):
        return "".join(f"[rank{rank}]: {line}\n" for line in text.splitlines())

    assert first(of_rank(1, traceback(OOM)) + of_rank(0, STEPS + LATER)).code == CAUGHT[OOM]


def test_a_shortage_that_comes_back_is_the_answer():
    assert first((traceback(OOM, "retry") + STEPS) * 12 + traceback(OOM)).code == CAUGHT[OOM]


@pytest.mark.parametrize("end", ["", "Training complete\n"])
def test_a_caught_error_before_the_last_steps_is_neither_blamed_nor_cleared(end):
    result = run("explain", "-", stdin=traceback("FileNotFoundError: 'last.ckpt'", "resume") + STEPS + end)
    assert result.exit_code == 3 and "not whether it ended the job" in result.output


def test_an_uncaught_one_is_blamed_although_steps_follow():
    assert errors(LATER + STEPS) == ["program-error"]


def test_a_shortage_that_training_follows_is_a_warning():
    for text, exit_code in ((STEPS + "Training complete", 3), (STEPS + LATER, 1)):
        report = cudamend.explain(traceback(OOM) + text)
        assert (report.exit_code, report.findings[-1].code, report.findings[-1].severity) == (
            exit_code,
            CAUGHT[OOM],
            "warning",
        )


def test_a_later_script_that_misses_the_result_is_not_the_answer():
    assert first(traceback(OOM) + STEPS + LATER.replace("train.py", "evaluate.py")).code == CAUGHT[OOM]


@pytest.mark.parametrize(
    ("failure", "code"), [(traceback(OOM), CAUGHT[OOM]), ("epoch 2 loss nan\n", "loss-not-a-number")]
)
def test_a_script_that_says_it_finished_does_not_undo_the_failure(failure, code):
    assert first(f"{STEPS}{failure}Training complete").code == code


@pytest.mark.parametrize(
    "end",
    [
        "bash: line 1: pyhton: command not found\nDone",
        "Dataset not found: data/train",
        "out/ already exists, use --overwrite",
        "index 5 is out of bounds for dimension 0\nTraining finished",
    ],
)
def test_a_bare_last_message_is_not_cleared(end):
    assert cudamend.explain(f"torch 2.8.0+cu128\nCUDA available: True\n{STEPS}{end}").exit_code == 3


SAID = '"CUDA out of memory. Tried to allocate less"'
RULE = "-" * 18


@pytest.mark.parametrize(
    "text",
    [
        traceback("IndexError: list index out of range", code=f"if x[3]: print({SAID})"),
        traceback("KeyError: 37", code=f"return table[len(text)]\n                     └ {SAID}"),
        f"An error occurred while executing the following cell:\n{RULE}\nprint({SAID})\n{RULE}\n{LATER}",
        f"{{'question': {SAID}, 'label': 1}}\n{LATER}",
        f"test_retry.py::test_known[CUDA out of memory] PASSED\n{LATER}",
    ],
)
def test_a_message_in_code_or_data_is_not_output(text):
    assert errors(text) == ["program-error"]


@pytest.mark.parametrize("text", [f'{{"error": {SAID}}}', traceback("", code=f"raise RuntimeError({SAID})")])
def test_but_one_that_is_reported_there_is(text):
    assert first(text).code == CAUGHT[OOM]


@pytest.mark.parametrize("asked", ["C:\\>echo %errorlevel%", "$ echo $?", "PS C:\\> $LASTEXITCODE"])
def test_an_exit_code_that_the_shell_was_asked_for(asked):
    healthy = "torch==2.7.1+cu128\n"
    assert [bool(cudamend.explain(f"{healthy}{asked}\n{code}").exit_code) for code in (0, 1, -1073741795)] == [0, 1, 1]


NO_COMPILER = "RuntimeError: Failed to find C compiler. Please specify via CC environment variable."
FALLBACKS = [
    f"WARNING:root:compile failed ({NO_COMPILER}); falling back to eager\n",
    f"12:00:01 [INFO] {NO_COMPILER} Using eager.\n",
    "ERROR inductor failed, trying the next backend\n" + traceback(NO_COMPILER) + "INFO done\n",
]


@pytest.mark.parametrize("text", FALLBACKS)
def test_an_error_with_a_fallback_is_a_warning_and_no_all_clear(text):
    report = cudamend.explain(text)
    assert (report.exit_code, [finding.severity for finding in report.findings]) == (3, ["warning"])
    assert first(text + LATER).code == "program-error"


@pytest.mark.parametrize(
    "text",
    [
        f"{NO_COMPILER} Falling back to the default.\n",  # the exception's own words
        f"WARNING:root:compile failed ({NO_COMPILER}); falling back to CPU\n",
        "ERROR inductor failed, trying the next backend\n" + traceback(NO_COMPILER),  # that one failed too
        FALLBACKS[0] + traceback(NO_COMPILER),
    ],
)
def test_but_it_stays_an_error_where_the_fallback_does_not_show_that_the_job_went_on(text):
    assert cudamend.explain(text).exit_code == 1


@pytest.mark.parametrize(
    "setting",
    [
        'config: {"retry_on": ["CUDA out of memory", "an illegal memory access was encountered"]}',
        "ignored_errors:\n  - CUDA error: an illegal memory access was encountered\n  - CUDA out of memory",
    ],
)
def test_a_list_of_errors_to_retry_on_is_no_error(setting):
    assert errors(f"{setting}\n{STEPS}") == []
    assert first(f"{setting}\n{OOM}").code == CAUGHT[OOM]


def test_a_script_that_prints_its_own_source():
    source = 'windows = split(text)\nif not ok():\n    raise RuntimeError("no CUDA device")\nnet = build()\n'
    report = cudamend.explain(source + STEPS)
    assert not report.findings and "os" not in report.stack["platform"]


@pytest.mark.parametrize(
    "remark",
    [
        "[WARNING] loader.py:71: no handler: FileNotFoundError: File '/opt/model.py' not found",
        "Warning: Failed to set NUMA affinity: libnuma.so: cannot open shared object file: No such file or directory",
        "a king of Kuntal, killed\nhis rival",
        "{'nccl_timeout': 600,",
    ],
)
def test_a_remark_long_before_the_end_does_not_explain_it(remark):
    assert first(remark + "\nserving a request" * 400 + "\n" + LATER).code == "program-error"


def test_a_symbol_of_which_a_package_only_warns():
    warning = (
        "typing.py:31: UserWarning: An issue occurred with 'torch-scatter'. Disabling its usage. Stacktrace: "
        "/env/site-packages/torch_scatter/_version_cuda.so: undefined symbol: _ZN3c1017RegisterOperatorsD1Ev\n"
    )
    assert errors(warning) == ["companion-built-for-other-release"]
    assert errors(warning + STEPS + "Training complete") == []
    assert errors(warning + LATER) == ["program-error"]
    needed = traceback("ImportError: 'NeighborSampler' requires either 'pyg-lib' or 'torch-sparse'")
    assert first(warning + needed).code == "companion-built-for-other-release"


def test_an_exception_in_a_warning_that_training_follows():
    warning = "[hub][WARNING] - MaxRetryError('HTTPSConnectionPool: Max retries exceeded')\n"
    assert cudamend.explain(warning + "epoch 0 loss: 1.0\nepoch 1 loss: 0.5\n").exit_code == 0


@pytest.mark.parametrize("line", [
    "[2025-02-20 20:27:14,902] [INFO] [launch.py:328:sigkill_handler] Main process received SIGINT, exiting",
    "call.py:54: UserWarning: Detected KeyboardInterrupt, attempting graceful shutdown...",
])  # fmt: skip
def test_an_interrupted_job_gets_no_tick(line):
    report = cudamend.explain(f"GPU available: True (cuda), used: True\n{STEPS}{line}")
    assert report.exit_code == 3 and "interrupted" in report.unknown_failure.next_check.summary


def test_an_adapter_that_the_job_did_without():
    start = "ib_md.c:1933 UCX ERROR ibv_open_device(mlx5_9) failed\nNCCL WARN NET/IB : Unable to open device mlx5_9\n"
    assert errors(start + STEPS) == []


def test_figures_in_quotes_as_transformers_5_prints_them():
    assert cudamend.explain("{'train_runtime': '7476', 'train_loss': '0.4697'}\nDone").exit_code == 0
    steps = "{'loss': '1.2', 'epoch': '0.1'}\n{'loss': '0.9', 'epoch': '0.2'}\n"
    assert first(traceback(OOM, "retry") + steps + LATER).code == "program-error"


ANSWERS = [
    'INFO:     127.0.0.1:58988 - "POST /v1/completions HTTP/1.1" 200 OK',
    "srv  log_server_r: done request: POST /completion 127.0.0.1 200",
    '[GIN] 2025/04/02 - 17:59:20 | 200 |  1.507890024s |       127.0.0.1 | POST     "/api/chat"',
]


@pytest.mark.parametrize("answer", ANSWERS)
def test_a_server_that_answers_has_outlived_its_start(answer):
    complaint, error = "download: HEAD failed, status: 404\n", "ERROR: the plug-in was not loaded\n"
    served = cudamend.explain(complaint + answer)
    assert not served.unexplained and served.exit_code == 3  # it may still hang, so it gets no tick
    assert cudamend.explain(complaint + answer.replace("200", "500")).unexplained
    assert cudamend.explain(f"{answer}\n{complaint}").unexplained
    assert "not whether it ended the job" in run("explain", "-", stdin=error + answer).stdout


def test_a_fallback_in_the_line_after_a_failed_import():
    failed = traceback("ModuleNotFoundError: No module named 'flash_attn'")
    assert errors(failed + "flash-attn is not there, falling back to SDPA\nTraining complete") == []
    assert errors(failed + "flash-attn is not there, falling back to SDPA") == ["dependency-absent"]
    assert errors(failed + "apex is not there, falling back to SDPA\nTraining complete") == ["dependency-absent"]


def test_a_traceback_that_a_warning_quotes():
    quoted = "_validation.py:493: FitFailedWarning:\n" + traceback("ValueError: C must be positive", "_fit_and_score")
    assert errors(quoted + "\n  warnings.warn(message, FitFailedWarning)\n") == []
    assert first(quoted + "\n  warnings.warn(message)\n" + LATER).evidence[0].text == "KeyError: 'label'"
    assert errors("a.py:1: UserWarning: old\n  warnings.warn(\n" + LATER + "  warnings.warn(\n") == ["program-error"]


def test_an_error_in_a_destructor_after_the_job_finished():
    ignored = "Exception ignored in: <function W.__del__ at 0x7f>\n" + traceback("AttributeError: no f", "__del__")
    assert cudamend.explain("Training finished\n" + ignored).exit_code == 0
    assert cudamend.explain(ignored).exit_code == 3

"""A script that fails to activate its environment, or to find its program."""

import pytest
from support import commands, errors, first, run

ABSENT = (
    'Traceback (most recent call last):\n  File "train.py", line 1, in <module>\n    import timm\n'
    "ModuleNotFoundError: No module named 'timm'\n"
)
ACTIVATIONS = {
    "CondaError: Run 'conda init' before 'conda activate'": "conda.sh",
    "CommandNotFoundError: Your shell has not been properly configured to use 'conda activate'.": "conda.sh",
    "slurm_script: line 10: conda: command not found": "conda.sh",
    "EnvironmentNameNotFound: Could not find conda environment: ml": "names or paths",
    "run.sh: line 3: venv/bin/activate: No such file or directory": "Correct the path",
    "run.sh: 1: source: not found": "with bash",
    "run.sh: line 1: .venv/bin/activate: Permission denied": "Put `source`",
    "'micromamba' is running as a subprocess and can't modify the parent shell.": "eval",
}


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("then", [ABSENT, "run.sh: line 4: python: command not found"])
def test_a_failed_activation_is_why_something_is_missing(activation, then):
    finding = first(f"{activation}\n{then}")
    assert errors(f"{activation}\n{then}") == ["environment-not-active"]
    assert ACTIVATIONS[activation] in finding.remedies[0].summary
    assert not any("pip install" in command for command in commands(finding))


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_job_that_did_without_the_activation(activation):
    started = f"{activation}\nepoch 0 loss: 1.0\nepoch 1 loss: 0.5\n"
    assert errors(started + "Training complete") == []
    assert errors(started + ABSENT.rpartition("Module")[0] + "KeyError: 'label'") == ["program-error"]


@pytest.mark.parametrize("line", [
    "/bin/bash: line 1: ray: command not found",
    "sh: 1: ray: not found",
    "'ray' is not recognized as an internal or external command,\noperable program or batch file.",
    "slurmstepd: error: execve(): ray: No such file or directory\nsrun: error: gpu1: task 0: Exited with exit code 2",
])  # fmt: skip
def test_a_program_that_the_shell_does_not_find(line):
    assert errors(line) == ["program-not-found"]
    assert "install ray" in first(line).remedies[0].summary


def test_a_command_that_the_script_did_without():
    assert errors("job.sh: line 2: module: command not found\nepoch 0 loss: 1.0\nepoch 1 loss: 0.5") == []


@pytest.mark.parametrize("text", [f"conda: command not found\n{ABSENT}", "sh: 1: ray: not found"])
def test_fix_is_not_offered_for_a_script(text):
    assert "cudamend fix" not in run("explain", "-", stdin=text).output

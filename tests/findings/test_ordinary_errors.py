"""Errors that have nothing to do with the GPU get a cure of their own where the message allows one."""

import os
import subprocess
import sys

import pytest
from support import commands, errors, first

import cudamend

FRAME = 'Traceback (most recent call last):\n  File "{}", line 2, in <module>\n    step()\n'


def raised(error, path="train.py"):
    return f"{FRAME.format(path)}{error}\n"


@pytest.mark.skipif(os.name == "nt", reason="it takes a POSIX shell")
def test_the_cure_for_a_narrow_encoding_works(tmp_path):
    (tmp_path / "job.py").write_text("print('\\u2713')\n", encoding="utf-8")
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}

    def after(*lines):
        script = "\n".join([*lines, f"{sys.executable} job.py"])
        return subprocess.run(["/bin/sh", "-c", script], cwd=tmp_path, env=ascii_only, capture_output=True)

    assert after(*first(after().stderr.decode()).remedies[0].commands).stdout.decode() == "\u2713\n"


def test_but_it_is_none_for_a_file_that_is_not_utf_8():
    error = "UnicodeDecodeError: 'utf-8' codec can't decode byte 0xff in position 0: invalid start byte"
    assert "PYTHONUTF8" not in str(commands(first(raised(error))))


def test_a_port_that_is_taken():
    assert "another port" in first(raised("OSError: [Errno 98] Address already in use")).remedies[0].summary


@pytest.mark.parametrize("shown", ["", "numpy==1.26.4\n"])
def test_a_package_that_lacks_its_own_name_is_reinstalled_and_not_the_framework(shown):
    error = "ImportError: cannot import name 'broadcast_to' from 'numpy.lib.stride_tricks'"
    finding = first(f"torch==2.8.0\n{shown}" + raised(error, "/v/site-packages/numpy/lib/twodim_base.py"))
    cure = " ".join(finding.remedies[0].commands)
    assert (finding.code, "numpy" in cure, "torch" in cure) == ("leftover-files", True, False)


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
    ("line", "is_answer"),
    [("Num GPUs: 0", True), ("Num GPUs:  0", True), ('{"num-gpus": 0.05}', False), ("num_gpus=0", False)],
)
def test_a_setting_is_no_count_of_gpus(line, is_answer):
    assert (cudamend.explain(line).exit_code == 1) == is_answer


@pytest.mark.parametrize(("value", "is_amd"), [("", False), ("10.3.0", True)])
def test_a_variable_without_a_value_shows_no_amd_gpu(value, is_amd):
    text = (
        f'msg="server config" env="map[HIP_VISIBLE_DEVICES: HSA_OVERRIDE_GFX_VERSION:{value} HTTPS_PROXY: ]"\n'
        'level=INFO source=types.go:60 msg="inference compute" id=cpu library=cpu compute=""\n'
    )
    assert ("rocminfo" in str(commands(first(text)))) == is_amd


def test_a_script_that_hides_any_package():
    finding = first("ModuleNotFoundError: No module named 'speech.tts'; 'speech' is not a package")
    assert (finding.code, "speech.py" in finding.remedies[0].summary) == ("program-error", True)


@pytest.mark.parametrize(
    ("code", "is_damaged"), [("self = reduction.pickle.load(from_parent)", False), ("pickle.load(file)", True)]
)
def test_a_worker_that_lost_its_parent_read_no_damaged_file(code, is_damaged):
    text = raised("_pickle.UnpicklingError: pickle data was truncated").replace("step()", code)
    assert ("model-file-damaged" in [one.code for one in cudamend.explain(text).findings]) == is_damaged


@pytest.mark.parametrize(
    ("error", "installs"),
    [
        ("TypeError: __new__() missing 1 required positional argument: 'antialiasing'", "./submodules/"),
        ("TypeError: GaussianRasterizationSettings.__new__() got an unexpected keyword argument 'a'", "./submodules/"),
        ("AttributeError: Cannot set attribute 'src' directly. Use '_unsafe_update_src()'", "triton<3.3"),
    ],
)
def test_a_package_of_another_release(error, installs):
    assert installs in first(raised(error, "gaussian_renderer/__init__.py")).remedies[0].commands[-1]


def test_a_name_that_a_part_of_a_framework_lacks_is_no_damage_without_frames():
    error = "AttributeError: module 'tensorflow.python.framework.ops' has no attribute '_TensorLike'"
    assert first(error).code == "dependency-of-other-release"


def test_a_name_that_the_framework_removed_is_rewritten_before_it_goes_back():
    error = "ModuleNotFoundError: No module named 'torchvision.transforms.functional_tensor'"
    edit, search, *_ = first(raised(error, "/v/site-packages/basicsr/data/degradations.py")).remedies
    assert ("torchvision.transforms.functional" in edit.summary, "fix --from" in search.commands[0]) == (True, True)


@pytest.mark.parametrize(
    ("module", "path", "code"),
    [
        ("random", "/project/random.py", "package-hidden"),
        ("random", "/usr/lib/python3.8/random.py", "dependency-of-other-release"),
        ("helpers", "/project/helpers.py", "program-error"),
    ],
)
def test_a_file_with_the_name_of_a_well_known_module(module, path, code):
    assert first(raised(f"ImportError: cannot import name 'pick' from '{module}' ({path})")).code == code


def test_a_missing_name_does_not_follow_from_a_missing_driver():
    start = "E cuda_driver.cc:271] failed call to cuInit: CUDA_ERROR_NO_DEVICE: no CUDA-capable device is detected\n"
    error = "ImportError: cannot import name 'clear_device_cache' from 'accelerate.utils.memory'"
    found = errors(start + raised(error, "/v/site-packages/peft/utils/loftq_utils.py"))
    assert "dependency-of-other-release" in found


def test_an_error_in_a_turn_of_a_chat_was_not_raised():
    chat = "[user] what does RuntimeError: CUDA out of memory mean?\n[assistant] Your batch is too large.\n"
    assert (errors(chat), first(chat + raised("KeyError: 1")).code) == ([], "program-error")


def test_an_exception_that_repeats_the_opening_warning_starts_no_run():
    said = "The _imaging extension was built for another version of Pillow or PIL:\nCore version: 10.4.0\n"
    report = cudamend.explain(f"Image.py:112: RuntimeWarning: {said}" + raised(f"ImportError: {said}"))
    assert (report.findings[0].code, report.stack.get("appended_runs")) == ("leftover-files", None)


def test_an_imported_class_shows_no_container():
    text = raised("ModuleNotFoundError: No module named 'timm'").replace("step()", "from .base import Container, Node")
    assert first(text).remedies[0].where == ()


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("ERROR: [Errno 98] error while attempting to bind on address ('::', 80): address already in use", "port"),
        ("bash: ./go.sh: cannot execute: required file not found", "line endings"),
        ("bash: ./go.sh: /bin/bash^M: bad interpreter: No such file or directory", "line endings"),
    ],
)
def test_errors_without_a_traceback(line, advice):
    assert advice in first(line).remedies[0].summary


@pytest.mark.parametrize(
    ("file", "function", "error", "name"),
    [
        ("jax/_src/deprecations.py", "getattr", "module 'jax' has no attribute 'tree_map'", "jax.tree_map"),
        (
            "scipy/_lib/deprecation.py", "_sub_module_deprecation",
            "`scipy.signal.signaltools` has no attribute `_centered`; furthermore, `scipy.signal.signaltools` is "
            "deprecated and will be removed in SciPy 2.0.0.", "scipy.signal.signaltools._centered",
        ),
    ],
)  # fmt: skip
def test_a_helper_that_reports_removed_names_does_not_ask_for_them(file, function, error, name):
    helper = f'  File "/v/site-packages/{file}", line 9, in {function}\n    raise AttributeError(\n'
    summary = first(raised(f"{helper}AttributeError: {error}")).summary
    assert summary == f"The program was written for a release of {name.partition('.')[0]} that has {name}"

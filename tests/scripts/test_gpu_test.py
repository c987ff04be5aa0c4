"""`./dev gpu` on the simulated driver with a stand-in for CuPy, and the replay of what it saved on real GPUs."""

import ast
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from machines import Machine
from native import LAB, library, needs_gcc
from support import DATA, ROOT, run

# With this, the simulated driver lends memory, and NVML counts it as used while the process that took it lives.
LENDING = r"""
int cuDevicePrimaryCtxRetain() { return 0; }
int cuCtxSetCurrent() { return 0; }
int cuMemGetInfo_v2(size_t *free, size_t *total) { *free = *total = MEMORY; return 0; }
int cuMemAlloc_v2() {
    char process[32];
    snprintf(process, sizeof process, "/proc/%d", getpid());
    unlink(getenv("HOLDER"));
    return symlink(process, getenv("HOLDER"));
}
__attribute__((constructor)) static void count(void) {
    if (!access(getenv("HOLDER"), F_OK)) setenv("FAKE_USED_MIB", "15100", 1);
}
"""
# What the job needs beyond `verify`. WRONG makes a full GPU look like full RAM, and HANG makes it hang.
MORE_CUPY = """
if os.environ.get("CUDA_VISIBLE_DEVICES") == "-1":
    raise RuntimeError("cudaErrorNoDevice: no CUDA-capable device is detected")

def empty(shape, dtype):
    print("alice@lab-7:~$ train --api-key s3cr3tvalue /home/alice/data")
    if os.environ.get("HANG"):
        os.environ["FAULT"] = "empty hang"
        _fault("empty")
    if os.environ.get("WRONG"):
        raise MemoryError
    raise RuntimeError(f"Out of memory allocating {shape[0] << 20:,} bytes (allocated so far: 0 bytes).")
"""


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpu")
    source = (LAB / "driver.c").read_text() + LENDING
    library(folder / "driver/libcuda.so.1", source, flags=["-Wl,-Bsymbolic"])
    library(folder / "driver/libnvidia-ml.so.1", source, flags=["-DNVML"])
    machine = Machine(folder, folder / "driver")
    machine.gpu()
    machine.write(machine.site / "cupy/__init__.py", (DATA / "verify/cupy.py").read_text() + MORE_CUPY)
    machine.environ |= {"HOLDER": str(folder / "holder"), "PIDS": str(folder / "pids")}
    return machine


@pytest.fixture
def checkout(tmp_path):
    """A copy of the working tree on another machine, where its .venv is broken."""
    for name in ("dev", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    (tmp_path / "src").symlink_to(ROOT / "src")
    (tmp_path / ".venv/bin").mkdir(parents=True)
    (tmp_path / ".venv/bin/python").symlink_to("/absent/python")
    return tmp_path


def carry_dependencies(checkout):
    folder = checkout / ".gpu-deps/{}.{}".format(*sys.version_info)
    folder.mkdir(parents=True)
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if not re.match("uv|cudamend", path.name):
            (folder / path.name).symlink_to(path)


def dev_gpu(checkout, machine, *arguments, **variables):
    """The exit code, each step's status and detail by its name, and the last line."""
    command = [machine.prefix / "bin/python", checkout / "dev", "gpu", *arguments]
    result = subprocess.run(command, env=machine.environ | variables, capture_output=True, text=True)
    rows = re.findall(r"^(passed|failed|skipped) +(\S+) +(.*)", result.stdout, re.MULTILINE)
    last = (result.stdout + result.stderr).splitlines()[-1]
    return result.returncode, {name: (status, detail) for status, name, detail in rows}, last


def replays(folder):
    return sorted(folder.glob("*/*/replay.json"))


def replay(file):
    """The expected code, and the one that `explain` gives."""
    wanted = json.loads(file.read_text())
    report = json.loads(run("explain", "--json", *(file.with_name(name) for name in wanted["explain"])).stdout)
    return wanted["expected"], next((finding["code"] for finding in report["findings"]), None)


@pytest.mark.parametrize("file", replays(DATA / "gpu"), ids=lambda file: "/".join(file.parts[-3:-1]))
def test_outputs_from_real_gpus_get_their_codes(file):
    expected, found = replay(file)
    if found != expected and json.loads(file.with_name("result.json").read_text())["status"] == "failed":
        pytest.xfail(f"it was wrong on the GPU too, and is now {found}")
    assert found == expected


@needs_gcc
def test_steps_pass_and_save_redacted_outputs_that_replay(checkout, machine):
    carry_dependencies(checkout)
    code, steps, last = dev_gpu(checkout, machine, "-kcupy-memory-held", "-kbad-index")
    assert (code, last) == (0, "2 passed, 0 failed, 1 skipped"), steps
    assert steps["cupy-bad-index"] == ("skipped", "it wraps a bad index around")
    holder = Path(machine.environ["HOLDER"])
    assert (holder.is_symlink(), holder.exists()) == (True, False)
    (file,) = replays(checkout / "tests/data/gpu")
    assert replay(file) == ("memory-held-by-others",) * 2
    saved = "".join(path.read_text() for path in checkout.glob("tests/data/gpu/*/*/*"))
    assert ("USER@HOST" in saved, re.findall("alice|lab-7|s3cr3t|GPU-abab", saved)) == (True, [])


@needs_gcc
@pytest.mark.slow
def test_a_wrong_diagnosis_fails(checkout, machine):
    carry_dependencies(checkout)
    code, steps, last = dev_gpu(checkout, machine, "-ktoo-large", "--out", checkout / "out", WRONG="1")
    assert (code, last) == (1, "1 passed, 1 failed, 0 skipped")
    assert steps["cupy-too-large"] == ("failed", "expected model-does-not-fit, but `run` said ram-exhausted")
    assert list(map(replay, replays(checkout / "out"))) == [("model-does-not-fit", "ram-exhausted")]


@needs_gcc
def test_without_a_gpu_it_fails_and_saves_nothing(checkout, machine):
    carry_dependencies(checkout)
    code, steps, last = dev_gpu(checkout, machine, FAKE_CUDA_ERROR="100")
    assert (code, last, (checkout / "tests").exists()) == (1, "0 passed, 1 failed, 0 skipped", False)
    assert steps["gpu"][1].startswith("no usable NVIDIA GPU")


@needs_gcc
def test_without_the_dependencies_it_says_what_to_do(checkout, machine):
    result = subprocess.run([machine.prefix / "bin/python", checkout / "dev", "gpu"], env={}, capture_output=True)
    assert (result.returncode, b"./dev gpu --prepare" in result.stderr) == (1, True)


@needs_gcc
@pytest.mark.real
def test_the_other_steps_pass_and_a_job_that_hangs_is_ended(checkout, machine):
    carry_dependencies(checkout)
    _, steps, _ = dev_gpu(checkout, machine, "--seconds=10", HANG="1")
    assert steps["cupy-too-large"] == steps["cupy-memory-held"] == ("failed", "`run` did not end in 10 seconds")
    for name in ("check", "verify", "check-hidden-gpu", "check-memory-held", "cupy-healthy", "cupy-hidden-gpu"):
        assert steps[name][0] == "passed", steps[name]
    assert steps["cupy-bad-gpu-number"][1].endswith("the fault was not caused")  # the stand-in takes any number
    for pid in Path(machine.environ["PIDS"]).read_text().split():
        assert not os.path.exists(f"/proc/{pid}/exe")


@pytest.mark.parametrize(("python", "needed"), [("3.10", True), ("3.14", False)])
def test_only_what_each_python_needs_is_downloaded(python, needed):
    needed_by = runpy.run_path(str(ROOT / "scripts/gpu_test/dependencies.py"))["needed_by"]
    assert ("backports.zstd" in [need.name for need in needed_by(python)]) == needed


def test_the_jobs_suit_python_3_6():
    for script in (ROOT / "scripts/gpu_test/in_target").glob("*.py"):
        ast.parse(script.read_text(encoding="utf-8"), feature_version=(3, 6))

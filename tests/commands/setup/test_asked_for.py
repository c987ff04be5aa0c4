"""The packages that the user names keep their newest release, and get a Python that they have wheels for."""

import json
import platform

import pytest
from index import Index
from repairs import User
from support import run

from cudamend.commands.setup import command, target
from cudamend.commands.setup.pythons import Python
from cudamend.commands.setup.records import SetupOptions
from cudamend.index.resolve import resolve
from cudamend.model.report import InputError
from cudamend.model.version import Version
from cudamend.planner.repair import context

pytestmark = pytest.mark.skipif(platform.system() != "Linux", reason="the wheels are for Linux")


@pytest.fixture
def index(tmp_path):
    with Index(tmp_path / "index") as index:
        for version, day in (("2.8.0", "2025-08-06"), ("2.10.0", "2026-01-21"), ("2.16.0", "2026-12-17")):
            index.wheel("torch", version, ["sympy"], uploaded=day)
        for name in ("sympy", "pandas", "pip"):
            index.wheel(name, "1.0", uploaded="2025-01-01")
            index.wheel(name, "2.0", uploaded="2026-11-01")
        for version, tag in (("1.21.6", "cp310"), ("1.23.4", "cp311")):
            index.sdist("numpy", version, [])
            for machine in ("x86_64", "aarch64"):
                index.wheel("numpy", version, tag=f"{tag}-{tag}-manylinux2014_{machine}")
        index.sdist("fire", "0.4", [])
        yield index


def setup(index, *requirements, driver="570", **options):
    options = {"emit": "requirements", "torch_index": False} | options
    order = SetupOptions(requirements, gpu="RTX 4090", driver=driver, **options)
    return command.setup(order, User(), index.environ)[0]


def test_only_what_was_not_asked_for_is_of_the_framework_s_time(index):
    index.wheel("models", "1.0", ["torch>=2.1; extra == 'torch'"], uploaded="2025-01-01")
    index.wheel("models", "2.0", ["torch>=2.9; extra == 'torch'"], uploaded="2026-06-01")
    index.wheel("models", "3.0", ["torch>=2.12; extra == 'torch'"], uploaded="2026-12-01")
    index.wheel("torchtext", "1.0", uploaded="2026-01-22")  # compiled, and silent about its PyTorch
    index.wheel("torchtext", "2.0", uploaded="2026-12-18")
    packages = setup(index, "torch", "pandas", "models", "torchtext").packages
    assert packages == {"torch": "2.10.0", "sympy": "1.0", "pandas": "2.0", "models": "2.0", "torchtext": "1.0"}


@pytest.mark.parametrize("driver", ["570", "580"])
def test_an_add_on_gets_the_newest_framework_that_it_was_made_for(index, driver):
    index.wheel("vllm", "0.2.5", ["torch>=2.1.1"], uploaded="2023-12-14")
    index.wheel("vllm", "0.19.1", ["torch==2.10.0"], uploaded="2026-04-18")
    packages = setup(index, "vllm", "torch!=2.15.*,!=2.14.*,!=2.13.*,!=2.12.*", python="3.11", driver=driver).packages
    assert (packages["vllm"], packages["torch"]) == ("0.19.1", "2.10.0")


def test_the_python_has_a_wheel_of_every_pin_that_has_any(index):
    report = setup(index, "torch", "numpy==1.23.4", "fire==0.4", driver="580")
    assert (report.python, report.packages["torch"]) == ("3.11", "2.16.0")
    assert report.notes == ("fire 0.4 has no wheel for Python 3.11. It is built from source, which may fail",)


def test_a_pin_s_python_comes_before_the_newest_framework_and_an_installed_python(index, monkeypatch, tmp_path):
    monkeypatch.setattr(target, "installed_pythons", lambda _: [Python(Version("3.13.1"), "/usr/bin/python3.13")])
    report = setup(index, "torch", "numpy==1.21.6", emit=None, dry_run=True, folder=tmp_path / "env")
    assert (report.python, report.packages["torch"], report.notes) == ("3.10", "2.10.0", ())


def test_lint_s_cure_is_a_python_that_the_other_pins_have_wheels_for(index, tmp_path, monkeypatch):
    index.use(monkeypatch)
    index.wheel("torch", "2.7.1", tag="cp311-cp311-manylinux2014_x86_64")
    (tmp_path / "Dockerfile").write_text("FROM python:3.14-slim\nRUN pip install torch==2.7.1 numpy==1.23.4\n")
    found = json.loads(run("lint", tmp_path / "Dockerfile", "--gpu", "T4", "--driver", "580", "--json").stdout)
    assert found["findings"][0]["remedies"][0]["commands"] == ["FROM python:3.11-slim"]


def test_an_add_on_s_wheel_is_not_put_on_a_build_for_another_cuda(index, monkeypatch):
    # The one index stands in for PyTorch's own too.
    monkeypatch.setattr(context, "resolve", lambda *given, torch_backend, **rest: resolve(*given, **rest))
    index.wheel("torch", "2.14.1+cu126", uploaded="2026-09-30")
    index.wheel("vllm", "0.19.1", ["torch==2.10.0"], uploaded="2026-04-18")
    index.wheel("vllm", "0.35.0", ["torch==2.14.1"], uploaded="2026-10-10")
    report = setup(index, "vllm", "torch!=2.13.*,!=2.12.*,!=2.11.*", python="3.11", torch_index=True)
    assert (report.packages["vllm"], report.packages["torch"]) == ("0.19.1", "2.10.0")
    assert any("vllm 0.35.0 goes with PyTorch 2.14.1 for CUDA 13" in reason for reason in report.reasons)


def test_the_environment_that_cudamend_runs_from_is_named_as_such(index, tmp_path, monkeypatch):
    (tmp_path / "pyvenv.cfg").touch()
    with pytest.raises(InputError, match="holds an environment, which `cudamend fix` can repair"):
        setup(index, "torch", emit=None, folder=tmp_path)
    monkeypatch.setattr("sys.prefix", str(tmp_path))
    with pytest.raises(InputError, match=r"cudamend itself runs from, and is left alone\. Name a new folder"):
        setup(index, "torch", emit=None, folder=tmp_path)

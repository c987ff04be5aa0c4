"""Printed cures, run for real: break an environment, explain its log, paste the first remedy, and run the job again.

The frameworks are the real ones, over the simulated driver. PyTorch's own index cannot be reached, so its cures run
against a stand-in on loopback, whose `torch` holds only a version and a label.
"""

import re
import shutil
from typing import NamedTuple

import pytest
from index import Index
from native import needs_gcc
from terminals import TERMINALS, Tools

import cudamend
from cudamend.frameworks import FRAMEWORKS

pytestmark = [pytest.mark.real, needs_gcc]


class State(NamedTuple):
    installs: list[list[str]]
    job: str
    cause: str
    python: str = "3.11"


ONNX_ON_CPU = """
import numpy, onnxruntime
from onnxruntime.datasets import get_example
session = onnxruntime.InferenceSession(get_example("sigmoid.onnx"), providers=["CPUExecutionProvider"])
session.run(None, {"x": numpy.zeros((3, 4, 5), "float32")})
"""
ONNX_WITH_CUDA = """
import onnxruntime
from onnxruntime.datasets import get_example
if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
    onnxruntime.InferenceSession(get_example("sigmoid.onnx"), providers=["CUDAExecutionProvider"])
    raise SystemExit(1)
"""
JAX = "import jax.numpy\nassert jax.numpy.ones(3).sum() == 3\n"
TENSORFLOW = "import tensorflow as tf\nassert tf.add(1, 2).numpy() == 3\n"
TORCH = "import torch\ntorch.cuda.init()\n"

STATES = {
    "numpy": State([["onnxruntime==1.17.3", "numpy>=2,<2.3"]], ONNX_ON_CPU, "dependency-mismatch"),
    "twin": State([["onnxruntime-gpu==1.16.3", "numpy<2"], ["onnxruntime==1.16.3"]], ONNX_WITH_CUDA, "mixed-install"),
    # Here the twin is no requirement of the project's, but of a dependency's.
    "dragged": State([["onnxruntime-gpu==1.16.3", "numpy<2"], ["magika==0.5.1"]], ONNX_WITH_CUDA, "mixed-install"),
    "scipy": State(
        [["jax==0.4.23", "jaxlib==0.4.23", "numpy<2", "scipy==1.13.1"]],
        "import jax.scipy.linalg\n" + JAX,
        "dependency-mismatch",
    ),
    "twin-3.7": State([["onnxruntime-gpu==1.12.1"], ["onnxruntime==1.12.1"]], ONNX_WITH_CUDA, "mixed-install", "3.7"),
    "protobuf-3.7": State([["tensorflow-cpu==2.8.0", "protobuf==4.21.12"]], TENSORFLOW, "dependency-mismatch", "3.7"),
    "opencv": State(
        [["opencv-python==4.8.1.78", "numpy<2"], ["opencv-python-headless==4.5.5.64", "numpy<2"]],
        "import cv2\n",
        "mixed-install",
    ),
    "conda-numpy": State([["conda-forge", "numpy=2"], ["onnxruntime==1.17.3"]], ONNX_ON_CPU, "dependency-mismatch"),
}
CASES = [
    *(("pip", name) for name in ("numpy", "twin", "scipy", "twin-3.7", "protobuf-3.7", "opencv")),
    *((manager, name) for manager in ("pip-user", "uv") for name in ("numpy", "twin")),
    *((manager, name) for manager in ("uv-project", "poetry") for name in ("numpy", "twin", "dragged")),
    *(("conda", name) for name in ("conda-numpy", "twin")),
    *(("pixi", name) for name in ("numpy", "dragged")),
]


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tools")
    yield Tools(folder)
    shutil.rmtree(folder)


@pytest.fixture
def open_terminal(tmp_path_factory, tools, driver):
    folder = tmp_path_factory.mktemp("home")  # the test's own folder would name the manager in every path
    yield lambda manager, python: TERMINALS[manager](folder, tools, python, driver)
    shutil.rmtree(folder)


def cure(terminal, manager, job, cause, said=""):
    """Explain the failing job's screen, and paste the first remedy. Returns its commands."""
    (terminal.folder / "job.py").write_text(job)
    start = f"{terminal.python} job.py"
    assert terminal.type(start).returncode != 0
    log = said + terminal.screen(start, terminal.listing)
    report = cudamend.explain(log)
    assert report.findings, log
    finding = report.findings[0]
    shown = report.stack["platform"].get("manager", {}).get("value", "pip")
    assert (finding.cause, shown) == (cause, manager), log
    commands = finding.remedies[0].commands
    print(*commands, sep="\n")
    terminal.must(*commands, start)
    if terminal.sync:
        terminal.must(terminal.sync, start)
        shutil.rmtree(terminal.folder / (".pixi" if manager == "pixi" else ".venv"))  # as on a colleague's machine
        terminal.must(terminal.sync, start)
    if (project := terminal.folder / "pyproject.toml").exists():
        assert project.read_text().startswith("# Our project.\n")
    return commands


@pytest.mark.parametrize(("manager", "name"), CASES)
def test_the_first_remedy_makes_the_real_framework_load(open_terminal, manager, name):
    state = STATES[name]
    terminal = open_terminal(manager, state.python)
    for requirements in state.installs:
        terminal.install(*requirements)
    cure(terminal, manager, state.job, state.cause)


def test_pytorch_gets_back_all_of_its_nvidia_wheels(open_terminal):
    terminal = open_terminal("pip", "3.11")
    terminal.install("torch==2.5.1", "--no-deps")
    terminal.install("typing-extensions")
    cure(terminal, "pip", "import torch\n", "library-missing")


def test_keras_2_is_found_for_a_tensorflow_that_the_log_does_not_name(open_terminal):
    terminal = open_terminal("pip", "3.11")
    terminal.install("tensorflow-cpu==2.18.0")
    (terminal.folder / "job.py").write_text("import tf_keras\nassert tf_keras.__version__.startswith('2.18.')\n")
    start = f"{terminal.python} job.py"
    terminal.must(*cudamend.explain(terminal.screen(start)).findings[0].remedies[0].commands, start)


@pytest.mark.parametrize("requirement", ["visdom==0.2.4", "gym==0.21.0", "omegaconf==2.0.6"])
def test_an_install_that_failed_goes_through(open_terminal, requirement):
    terminal = open_terminal("pip", "3.11")
    install = f"{terminal.python} -m pip install --no-cache-dir {requirement}"  # or a wheel built earlier serves
    terminal.must(f"{terminal.python} -m pip install --upgrade pip")
    assert terminal.type(install).returncode != 0
    terminal.must(*cudamend.explain(terminal.screen(install)).findings[0].remedies[0].commands, install)


STAND_IN = """
__version__ = "{version}"
class cuda:
    def init():
        if "+cu" not in __version__:
            raise AssertionError("Torch not compiled with CUDA enabled")
"""


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Returns a function that publishes a release there. Only the index's address differs from what users get."""
    with Index(tmp_path / "cuda") as index, Index(tmp_path / "cpu") as cpu:
        torch = FRAMEWORKS["torch"]
        monkeypatch.setattr(torch, "packaging", torch.packaging._replace(index_url=index.url))

        def publish(version, vision, label):
            for place, build in ((index, label), (cpu, "cpu")):
                files = {"torch/__init__.py": STAND_IN.format(version=f"{version}+{build}")}
                place.wheel("torch", f"{version}+{build}", files=files)
                place.wheel("torchvision", f"{vision}+{build}", [f"torch=={version}"], files={"torchvision.py": ""})
                audio = re.sub(r"^1\.", "0.", version)
                place.wheel("torchaudio", f"{audio}+{build}", [f"torch=={version}"], files={"torchaudio.py": ""})
            index.wheel("idna", "0.1")  # like the real one, it has old copies of common packages
            return cpu.url

        yield publish


FROM_CPU_INDEX = {
    "uv-project": ["uv add -q --index cpu={url} torch"],
    "poetry": ["poetry source add --priority=explicit cpu {url}", "poetry add --source cpu torch"],
    "pixi": ['echo \'torch = {{version = "*", index = "{url}"}}\' >> pixi.toml', "pixi install"],
}
DRIVER = "NVIDIA-SMI 535.54.03    Driver Version: 535.54.03    CUDA Version: 12.2\n"


@pytest.mark.parametrize(
    ("manager", "python", "release"),
    [
        *((manager, "3.11", ("2.5.1", "0.20.1", "cu121")) for manager in TERMINALS if manager != "conda"),
        ("pip", "3.7", ("1.13.1", "0.14.1", "cu117")),
    ],
)
def test_pytorchs_build_comes_from_a_stand_in_for_its_index(open_terminal, stand_in, manager, python, release):
    terminal, url = open_terminal(manager, python), stand_in(*release)
    terminal.install("idna")
    if manager in FROM_CPU_INDEX:
        terminal.must(*(line.format(url=url) for line in FROM_CPU_INDEX[manager]))
    else:
        terminal.install("torch", "torchvision", "--index-url", url)
    cure(terminal, manager, TORCH, "cpu-only-build", DRIVER)
    terminal.must(f"{terminal.python} -c 'import idna'")


def test_conda_forges_real_cpu_pytorch_gives_way_to_the_stand_in(open_terminal, stand_in):
    terminal = open_terminal("conda", "3.11")
    stand_in("2.5.1", "0.20.1", "cu121")
    terminal.install("conda-forge", "pytorch=2.5.1=cpu_generic*")
    cure(terminal, "conda", TORCH, "cpu-only-build", DRIVER)

"""Well-known breaks between real packages: the real log, the repair, the real import, and undo."""

import json
import os
import subprocess
import sys

import pytest
from repairs import contents
from support import run
from uv import find_uv_bin

from cudamend.catalog.modules import DISTRIBUTIONS
from cudamend.index.contents import open_release
from cudamend.index.resolve import Target, resolve
from cudamend.model.version import Version
from cudamend.sources.names.files import WheelFiles
from cudamend.sources.names.modules import Modules

pytestmark = pytest.mark.real


@pytest.mark.parametrize(
    ("installed", "code", "step"),
    [
        ("flask==2.2.2 werkzeug==3.1.3", "import flask",
         "Replace werkzeug 3.1.3 with 2.3.8"),
        ("flask==1.1.2 jinja2==3.1.4 werkzeug==1.0.1 itsdangerous==1.1.0", "import flask",
         "Replace jinja2 3.1.4 with 3.0.3"),
        ("jinja2==2.11.3 markupsafe==2.1.5", "import jinja2",
         "Replace markupsafe 2.1.5 with 2.0.1"),
        ("openai==1.54.0 httpx==0.28.1", "import openai; openai.OpenAI(api_key='none')",
         "Replace httpx 0.28.1 with 0.27.2"),
        ("huggingface_hub==0.34.4", "from huggingface_hub import cached_download",
         "Replace huggingface-hub 0.34.4 with 0.25.2"),
        ("packaging==21.3", "from packaging.utils import InvalidName",
         "Replace packaging 21.3 with 23.2"),
        ("transformers==4.57.1", "from transformers import AdamW",
         "Replace transformers 4.57.1 with 4.49.0"),
        ("transformers==4.51.3", "from transformers import Qwen3VLConfig",
         "Replace transformers 4.51.3 with 4.57."),
        ("diffusers==0.27.2 huggingface_hub==0.25.2", "from diffusers import FluxPipeline",
         "Replace diffusers 0.27.2 with 0.30.0"),
    ],
    ids=["url_quote", "escape", "soft_unicode", "proxies", "cached_download", "InvalidName",
         "AdamW", "Qwen3VL", "Flux"],
)  # fmt: skip
def test_break(tmp_path, installed, code, step):
    python, log = tmp_path / "env/bin/python", tmp_path / "job.log"
    subprocess.run(
        [find_uv_bin(), "venv", "-q", "--no-project", "--python", sys.executable, python.parents[1]], check=True
    )
    subprocess.run([find_uv_bin(), "pip", "install", "-q", "--python", python, *installed.split()], check=True)
    before = contents(tmp_path / "env/lib")
    log.write_text(subprocess.run([python, "-c", code], capture_output=True, text=True).stderr)
    report = json.loads(run("fix", "--python", python, "--from", log, "--yes", "--json").stdout)
    assert (report["result"], report["problems"], report["steps"][0]["summary"][: len(step)]) == ("repaired", [], step)
    subprocess.run([python, "-c", code], check=True)
    assert run("undo", "--python", python, "--yes").exit_code == 0
    assert contents(tmp_path / "env/lib") == before


def test_each_distribution_of_the_table_has_its_module():
    wanted = [*DISTRIBUTIONS.values(), "setuptools<80"]  # `setup` and the cure for pkg_resources hold it back too
    pins = resolve(wanted, Target(Version("3.12")), dependencies=False).pins
    for module, name in DISTRIBUTIONS.items():
        assert Modules(WheelFiles(open_release(pins[name], sys.executable, os.environ, None), [])).exists(module), name

"""What is read from a project's folder."""

import os
import subprocess
from datetime import date

import pytest
from support import run

from cudamend.model.report import InputError
from cudamend.sources.project import code
from cudamend.sources.project.reader import read_project


def project(folder, files, *named):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_project(folder, tuple(folder / name for name in named))


def requirements(found):
    return [str(one.requirement) for one in found.declared.requirements]


README = """# Tool
Try `pip install other-thing` too.
## Installation
```bash
git clone https://example.org/tool.git && cd tool
conda create -n tool python=3.9 -y
$ pip install torch==1.13.1 \\
    einops  # the rest
pip install dlib (only for cropping)
pip install lap if tracking
cd parts/ops
pip install -r needs.txt
python setup.py install
cd ../..
pip install -e submodules/empty
```
Optional, for training:
```
pip install deepspeed
```
## Use
    python -m tool.serve --port 1
    torchrun --nproc-per-node=2 train.py
"""


@pytest.mark.parametrize("saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-16")])
def test_the_readme_is_followed_up_to_its_optional_steps(tmp_path, saved):
    files = {
        "README.md": saved(README), "parts/ops/needs.txt": "scipy<1.9\nown-ops\n", "requirements.txt": "unused",
        "parts/ops/setup.py": "setup(name='own_ops', install_requires=['six'])", "tool/serve.py": "", "train.py": "",
    }  # fmt: skip
    found = project(tmp_path, files)
    assert requirements(found) == ["scipy<1.9", "six", "torch==1.13.1", "einops"]
    assert (str(found.declared.python.value), found.declared.packages) == ("3.9", [tmp_path / "parts/ops"])
    assert [name for name, _ in found.declared.absent] == [os.path.join("submodules", "empty")]
    assert found.code.entries == ("tool/serve.py", "train.py")


def test_condas_packages_get_their_names_on_the_index(tmp_path):
    text = (
        "dependencies:\n- python=3.8.5\n- pytorch=1.7\n- cudatoolkit=11.0\n- zlib=1.2.11=h7b6447c_3\n- ffmpeg\n"
        "- _libgcc_mutex=0.1\n- numpy=1.19.2=py38h54aff64_0\n- scipy>=1.5\n- opencv=4.6.0\n"
        "- pip:\n  - einops==0.3.0\n"
        "  - -e git+https://example.org/CLIP.git@main#egg=clip\n"
    )
    found = project(tmp_path, {"environment.yml": text})
    assert sorted(requirements(found)) == [
        "einops==0.3.0",
        "numpy==1.19.2",
        "opencv-python==4.6.0.*",
        "scipy>=1.5",
        "torch==1.7.*",
    ]
    assert (found.declared.programs, found.declared.repositories[0].name) == (["ffmpeg"], "clip")


def test_a_dockerfile_serves_where_nothing_else_does(tmp_path):
    text = "FROM pytorch/pytorch:2.1.0-cuda12.1-cudnn8-runtime\nRUN apt-get update && \\\n  pip install timm==0.9.2\n"
    assert {"timm==0.9.2", "torch==2.1.0"} <= set(requirements(project(tmp_path, {"Dockerfile": text})))


def test_a_repository_s_address_may_end_in_a_slash(tmp_path):
    found = project(tmp_path, {"requirements.txt": "torch\ngit+https://example.org/maker/raster/"})
    assert found.declared.repositories[0].name == "raster"


def test_an_option_after_a_requirement_is_no_address(tmp_path):
    found = project(tmp_path, {"requirements.txt": "jax==0.4.25 -f https://example.org/all.html"})
    assert (requirements(found), found.declared.repositories) == (["jax==0.4.25"], [])


def test_a_readme_that_cannot_be_read_is_done_without(tmp_path):
    assert requirements(project(tmp_path, {"README.md": b"\0\1", "requirements.txt": "torch"})) == ["torch"]


def test_recipes_that_contradict_each_other(tmp_path):
    files = {"requirements.txt": "torch==2.1.0", "pyproject.toml": "[project]\ndependencies = ['torch>=2.4']"}
    with pytest.raises(
        InputError, match=r"requirements.txt, line 1, asks for torch==2.1.0.*pyproject.toml, line 2.*-r"
    ):
        project(tmp_path, files)
    assert requirements(project(tmp_path, {}, "requirements.txt")) == ["torch==2.1.0"]


def test_a_part_of_a_framework_asks_for_its_own_package(tmp_path):
    found = project(tmp_path, {"main.py": "from torch.utils.tensorboard import SummaryWriter"})
    assert list(code.undeclared(found.code, {"torch"})) == ["tensorboard"]


def test_only_sure_imports_of_well_known_packages_are_added(tmp_path):
    files = {
        "main.py": "import os, yaml, squatted\nfrom lib import helper\ntry:\n import wandb\nexcept ImportError: pass",
        "lib/helper.py": "from . import other\nimport datasets\ndef later():\n import timm",
        "lib/other.py": "import cv2\nfrom PIL import Image", "datasets/own.py": "", "lib/unused.py": "import scipy",
    }  # fmt: skip
    assert set(code.undeclared(project(tmp_path, files).code, {"opencv-python-headless"})) == {"pyyaml", "pillow"}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"main.py": "import tensorflow as tf\n\ndef go():\n tf.placeholder()"}, [("2.0", 4)]),
        ({"main.py": "import numpy as np\nnp.float32, np.int_\nnp.float"}, [("1.24", 3)]),
        ({"main.py": "import tensorflow.compat.v1 as tf\ntf.placeholder()"}, []),
        ({"main.py": "import tensorflow as tf\nif tf.__version__ < '2': tf.Session()"}, []),
        (
            {"main.py": "", "setup.py": "import cpp_extension", "a.cu": "\n AT_DISPATCH_ALL_TYPES(x.type(), y)"},
            [("2.6", 2)],
        ),
        ({"main.py": "", "setup.py": "import cpp_extension", "a.cu": "AT_DISPATCH_ALL_TYPES(x.scalar_type(), y)"}, []),
    ],
)
def test_code_for_an_older_framework(tmp_path, files, expected):
    assert [(one.removal.gone_in, one.origin.line) for one in project(tmp_path, files).code.outdated] == expected


def test_a_late_small_change_does_not_move_the_day(tmp_path):
    git = ["git", "-C", tmp_path, "-c", "user.name=a", "-c", "user.email=a@example.org"]
    subprocess.run([*git, "init", "-q"], check=True)
    for number, day in enumerate(["2021-03-01"] * 5 + ["2025-01-01"]):
        project(tmp_path, {"requirements.txt": "torch", "main.py": f"x = {number}"})
        subprocess.run([*git, "add", "."], check=True)
        subprocess.run(
            [*git, "commit", "-qm", "x"], env=os.environ | {"GIT_COMMITTER_DATE": f"{day}T12:00Z"}, check=True
        )
    assert read_project(tmp_path, ()).day == date(2021, 3, 1)


@pytest.mark.parametrize("command", [("lint",), ("setup", "--cpu", "--dir", "new")])
def test_a_folder_without_a_project(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("torch")
    result = run(*command, ".")
    assert (result.exit_code, "holds no Python project" in result.stderr, os.listdir()) == (2, True, ["notes.txt"])


@pytest.mark.parametrize("start", ["python -m torch.distributed.run --nproc_per_node=8", "torchrun --nnodes 1"])
def test_a_script_behind_a_launcher_is_the_entry(tmp_path, start):
    files = {"README.md": f"<pre>{start} fit.py</pre>", "fit.py": "", "main.py": ""}
    assert project(tmp_path, files).code.entries == ("fit.py",)


def test_an_empty_package_and_replicate_s_script_are_no_entries(tmp_path):
    files = {"setup.py": "setup()", "tool/__init__.py": "", "predict.py": "import cog", "cog.yaml": "", "run.py": ""}
    assert project(tmp_path, files).code.entries == ("run.py",)


def test_the_readme_s_page_on_installing_is_followed(tmp_path):
    page = "## Install\n```\npip install einops\npython -m words download\n```"
    found = project(tmp_path, {"README.md": "See [this](docs/install.md#linux).", "docs/install.md": page})
    assert requirements(found) == ["einops"]
    assert [origin.text for origin in found.declared.left_to_user] == ["python -m words download"]


@pytest.mark.parametrize(
    ("typed", "expected"), [("", ["torch==1.6.*"]), ("wandb", ["torch==1.6.*", "wandb"]), ("torch", ["torch"])]
)
def test_a_conda_file_under_another_name_serves_where_nothing_names_a_framework(tmp_path, typed, expected):
    files = {"config.yaml": "steps: 3", "environment/tool.yaml": "dependencies:\n- pytorch=1.6"}
    assert requirements(project(tmp_path, files | {"README.md": f"Run `pip install {typed}`."})) == expected


@pytest.mark.parametrize(("line", "lines"), [("ops = load('ops')", [2]), ("def later(): load('ops')", [])])
def test_an_extension_that_is_compiled_on_import(tmp_path, line, lines):
    found = project(tmp_path, {"main.py": f"from torch.utils.cpp_extension import load\n{line}"})
    assert [origin.line for origin in found.code.compiling] == lines


def test_a_package_that_the_readme_installs_keeps_its_markers_and_needs_no_other_recipe(tmp_path):
    needs = ["pywin32; os_name == 'nt'", "numpy<1.20; python_version < '3.8'", "numpy>=1.22; python_version >= '3.8'"]
    files = {
        "README.md": "## Install\n`pip install -e .`", "pyproject.toml": f"[project]\ndependencies = {needs}",
        "scoring/requirements.txt": "tensorflow==1.15", "Dockerfile": "FROM python:3.7\nRUN pip install pipenv",
    }  # fmt: skip
    assert requirements(project(tmp_path, files)) == ['numpy>=1.22; python_version >= "3.8"']


def test_what_the_readme_imports_comes_before_a_script_that_reaches_no_framework(tmp_path):
    files = {
        "README.md": "```\npython show.py\n```\n```python\nimport cv2\nfrom tool.net import Net\n```",
        "show.py": "import click\ndef main():\n import torch", "tool/__init__.py": "", "tool/net.py": "import torch",
    }  # fmt: skip
    found = project(tmp_path, files).code
    assert (found.entries, [origin.text for origin in found.of_main]) == (("tool/net.py", "show.py"), ["import torch"])


def test_a_deep_script_comes_before_a_shallow_helper(tmp_path):
    files = dict.fromkeys(("tool/mapper.py", "tool/pruning/cut.py", "tool/models/big/big_train.py"), "import jax")
    assert project(tmp_path, files).code.entries[0] == "tool/models/big/big_train.py"


def test_an_exported_environment_loses_conda_itself_and_what_pip_replaces(tmp_path):
    of_conda = "conda=23.3.1=py310_0, conda-build=3.2=py310_0, six=1.15.0=pyh_0, tqdm=4.64.1=py310_0"
    found = project(tmp_path, {"environment.yml": f"dependencies: [{of_conda}, pip: [six==1.16.0, tqdm]]"})
    assert requirements(found) == ["six==1.16.0", "tqdm", "tqdm==4.64.1"]


def test_a_script_that_the_readme_names_without_its_folder(tmp_path):
    files = dict.fromkeys(("tool/score.py", "tool/trainer.py", "a/fit.py", "b/fit.py"), "")
    files["README.md"] = "```\npython fit.py\npython score.py\n```"
    assert project(tmp_path, files).code.entries == ("tool/score.py",)


def test_a_module_in_a_subfolder_is_no_entry_beside_a_script(tmp_path):
    files = {"tool/run_all.py": "if __name__ == '__main__': pass", "tool/jobs/job_main.py": "import loaders"}
    assert project(tmp_path, files).code.entries == ("tool/run_all.py",)


@pytest.mark.parametrize(("more", "python"), [("", "3.9"), ("[Install](INSTALL.md)", "3.10")])
def test_a_page_on_usage_serves_where_none_is_on_installing(tmp_path, more, python):
    files = {
        "README.md": f"[Usage](docs/USAGE.md)\n{more}", "docs/USAGE.md": "`conda create -n a python=3.9`",
        "INSTALL.md": "`conda create -n a python=3.10`", "main.py": "",
    }  # fmt: skip
    assert str(project(tmp_path, files).declared.python.value) == python


@pytest.mark.parametrize("tables", [
    "[tool.poetry]\n[tool.poetry.dependencies]\nmy_envs = {git = 'https://example.org/envs', tag = 'v1'}\n"
    "unused = {git = 'https://example.org/unused', optional = true}",
    "[project]\ndependencies = ['my-envs>=1']\n[tool.uv.sources]\n"
    "my_envs = {git = 'https://example.org/envs', rev = 'v1'}\nunused = {git = 'https://example.org/unused'}",
])  # fmt: skip
def test_a_repository_in_poetry_s_or_uv_s_table_is_installed(tmp_path, tables):
    found = project(tmp_path, {"pyproject.toml": tables, "main.py": ""}).declared
    assert [one[:2] for one in found.repositories] == [("my-envs", "git+https://example.org/envs@v1")]


def test_a_requirement_that_is_the_project_s_own_repository_means_the_folder(tmp_path):
    files = {
        "README.md": "`pip install -r demo/requirements.txt`", "setup.py": "setup(name='tool')",
        "demo/requirements.txt": "torch\ngit+https://example.org/maker/tool.git",
    }  # fmt: skip
    found = project(tmp_path, files).declared
    assert (found.repositories, found.packages) == ([], [tmp_path])


@pytest.mark.parametrize(("change", "expected"), [("append('more')", ["torch"]), ("remove('torch')", [])])
def test_the_sure_part_of_computed_requirements_counts(tmp_path, change, expected):
    needs = f"def needs():\n    found = ['torch']\n    if other: found.{change}\n    return found\n"
    files = {"setup.py": f"{needs}setup(install_requires=needs())", "main.py": ""}
    assert requirements(project(tmp_path, files)) == expected


def test_a_readme_s_comments_are_not_followed(tmp_path):
    readme = "## Install\n<!-- ```\npip install old\n```\nOnce needed. -->\n```\npip install torch\n```"
    assert requirements(project(tmp_path, {"README.md": readme})) == ["torch"]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("sys.path.append('lib/core')", ["scipy"]),
        ("sys.path.insert(0, os.path.join(os.path.dirname(__file__), 'lib', 'core'))", ["scipy"]),
        ("sys.path.append(f'{ROOT}/lib/core')", ["scipy"]),
        ("sys.path.append('../lib/core')", ["datasets"]),
    ],
)
def test_a_folder_that_a_script_puts_on_the_path_holds_its_own_modules(tmp_path, line, expected):
    files = {"main.py": f"import sys\n{line}\nimport datasets", "lib/core/datasets.py": "import scipy"}
    assert list(code.undeclared(project(tmp_path, files).code, ())) == expected


@pytest.mark.parametrize(
    ("steps", "main", "addresses", "left"),
    [
        ("cd mesher\ngit checkout v2\npip install -e .\ncd ..", "", ["@v2"], []),
        ("cd mesher/python && python setup.py install && cd ../..", "", ["#subdirectory=python"], []),
        ("pip install -e mesher", "", [""], []),
        ("", "import mesher", [""], []),
        ("", "", [], [5]),
    ],
)
def test_another_repository_that_the_readme_clones(tmp_path, steps, main, addresses, left):
    clones = "git clone https://example.org/a/tool\ncd tool\ngit clone --depth 1 https://example.org/b/mesher.git"
    text = f"# Install\n```\n{clones}\n{steps}\npip install -r requirements.txt\n```"
    files = {"README.md": text, "requirements.txt": "torch", "setup.py": "", "main.py": main}
    found = project(tmp_path, files).declared
    assert [one.address for one in found.repositories] == [
        f"git+https://example.org/b/mesher.git{a}" for a in addresses
    ]
    assert (found.packages, [one.line for one in found.left_to_user]) == ([], left)


def test_a_clone_that_the_user_has_made_is_a_folder_of_the_project(tmp_path):
    steps = "pip install -r requirements.txt\ngit clone https://example.org/b/mesher\ncd mesher\npip install ."
    files = {"README.md": f"# Install\n```\n{steps}\n```", "requirements.txt": "torch", "mesher/setup.py": ""}
    found = project(tmp_path, files).declared
    assert (found.repositories, found.packages) == ([], [tmp_path / "mesher"])


def test_scripts_that_prepare_data_do_not_crowd_out_the_one_that_trains(tmp_path):
    scripts = {f"tools/convert_{number}.py": "import json" for number in range(8)} | {"tools/train.py": "import torch"}
    found = project(tmp_path, {**scripts, "README.md": "".join(f"    python {name}\n" for name in scripts)})
    assert found.code.entries[:2] == ("tools/train.py", "tools/convert_0.py")


def test_a_command_adds_its_extra_to_a_recipe_s_pin(tmp_path):
    text = "# Install\n```\npip install -r requirements.txt\npip install 'jax[cuda12]==0.4.31'\n```"
    assert requirements(project(tmp_path, {"README.md": text, "requirements.txt": "jax==0.4.30"})) == [
        "jax==0.4.30", "jax[cuda12]",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("import jax\ndef go(key: jax.random.KeyArray): pass", [2]),
        ("from __future__ import annotations\nimport jax\ndef go(key: jax.random.KeyArray): pass", []),
        ("import jax\ntry:\n Key = jax.random.KeyArray\nexcept AttributeError:\n Key = jax.Array", []),
        ("from jax.config import config", [1]),
        ("from jax import config", []),
    ],
)
def test_a_removed_name_counts_only_where_it_is_read_without_a_way_out(tmp_path, text, lines):
    assert [one.origin.line for one in project(tmp_path, {"main.py": text}).code.outdated] == lines


def test_a_repository_counts_as_the_well_known_package_that_it_builds(tmp_path):
    found = project(
        tmp_path, {"requirements.txt": "git+https://example.org/a/cocoapi.git#subdirectory=PythonAPI\ntorch"}
    )
    [repository] = found.declared.repositories
    assert (repository.name, repository.is_head_of_known_package) == ("pycocotools", True)


SCRIPT = """#!/bin/bash
ROOT="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)/.."
export TORCH=2.1.0
echo "pip install nothing"
conda create -n "$NAME" python=3.9
python -m pip install torch==$TORCH -r "$ROOT/needs.txt"
if [ "$1" = "--all" ]; then pip install wandb; fi
if command -v nvcc; then pip install apex; fi
pip install "$(cat extra)"
(cd ops && pip install .)
git clone https://example.org/b/mesher && pushd mesher && pip install -e . && popd
bash tools/install.sh
source tools/setup_more.sh
"""


@pytest.mark.parametrize(
    ("command", "more"),
    [("bash tools/install.sh", []), ("$ ./tools/install.sh --all", ["wandb"]), (". tools/install.sh", [])],
)
def test_a_script_that_the_readme_starts_is_followed(tmp_path, command, more):
    files = {
        "README.md": f"# Install\n```\n{command}\n```", "tools/install.sh": SCRIPT, "needs.txt": "scipy",
        "tools/setup_more.sh": "pip install einops", "ops/setup.py": "", "requirements.txt": "unused",
    }  # fmt: skip
    found = project(tmp_path, files)
    assert requirements(found) == ["scipy", "torch==2.1.0", *more, "einops"]
    found = found.declared
    assert (str(found.python.value), found.packages) == ("3.9", [tmp_path / "ops"])
    assert ([one.name for one in found.repositories], [one.line for one in found.undecided]) == (["mesher"], [8, 9])


@pytest.mark.parametrize("script", ["wget https://example.org/data", b"\0pip install other"])
def test_a_script_that_installs_nothing_does_not_hide_the_section_that_does(tmp_path, script):
    text = "# Set up the data\n`sh setup_data.sh`\n# Install\n`pip install torch`"
    assert requirements(project(tmp_path, {"README.md": text, "setup_data.sh": script})) == ["torch"]


@pytest.mark.parametrize(("name", "undecided"), [("install.sh", [1]), ("../install.sh", [])])
def test_a_script_that_is_malformed_or_outside_the_project_is_done_without(tmp_path, name, undecided):
    files = {"README.md": f"`bash {name}`", name: "pip install 'other", "requirements.txt": "torch"}
    (tmp_path / "tool").mkdir()
    found = project(tmp_path / "tool", files)
    assert (requirements(found), [one.line for one in found.declared.undecided]) == (["torch"], undecided)


@pytest.mark.parametrize(
    ("first", "expected"),
    [("conda env create -f a.yml", ["torch"]), ("conda create -n a python=3.9", ["torch", "mmcv"])],
)
def test_a_second_environment_of_the_readme_is_not_mixed_into_the_first(tmp_path, first, expected):
    files = {
        "README.md": f"# Install\n```\n{first}\n```\nFor depth:\n```\nconda env create -f b.yml\n```",
        "a.yml": "dependencies: [pip: [torch]]", "b.yml": "dependencies: [pip: [torch, mmcv]]",
    }  # fmt: skip
    assert requirements(project(tmp_path, files)) == expected


def test_what_a_comment_calls_not_required_is_left_out(tmp_path):
    text = "# Install\n```\npip install torch\n# Not required\npip install icecream\n```"
    assert requirements(project(tmp_path, {"README.md": text})) == ["torch"]


@pytest.mark.parametrize(("listed", "expected"), [("jax\ntensorflow", ["jax"]), ("jax==0.4.30", ["jax==0.4.30"])])
def test_a_list_that_the_readme_passes_over_brings_no_second_framework(tmp_path, listed, expected):
    files = {"README.md": "`pip install .`", "pyproject.toml": "[project]\ndependencies = ['jax']"}
    assert requirements(project(tmp_path, files | {"requirements.txt": listed})) == expected


@pytest.mark.parametrize(
    ("text", "needed"),
    [
        ("def a(x: list[int]): pass\nclass B:\n def c(self, x: float | None = None): pass", ("3.10", 3)),
        ("sizes: dict[str, int] = {}", ("3.9", 1)),
        ("from __future__ import annotations\ndef a(x: int | None):\n match x:\n  case 1: pass", ("3.10", 3)),
        ("from __future__ import annotations\ndef a(x: int | None): pass", None),
        ("def a(x: 'int | None', y: Literal[A | B]):\n z: int | None = 1", None),
    ],
)
def test_the_python_that_the_code_needs(tmp_path, text, needed):
    least = project(tmp_path, {"main.py": "import layers", "layers.py": text}).code.python
    assert (least and (str(least.value), least.origin.line)) == needed


@pytest.mark.parametrize(
    ("listed", "more", "wanted"),
    [
        ("torch==1.9.0", {}, ["torch==1.9.0"]),
        ("sphinx", {}, []),
        ("torch==1.9.0", {"requirements.txt": "six"}, ["six"]),
    ],
)
def test_a_list_among_the_docs_counts_if_it_is_the_only_one_and_has_a_framework(tmp_path, listed, more, wanted):
    files = {"README.md": "`pip install -r ./docs/needs.txt`", "docs/needs.txt": listed, "train.py": "", **more}
    assert requirements(project(tmp_path, files)) == wanted


@pytest.mark.parametrize(("shown", "before"), [("tools/convert_data.py", ("train.py",)), ("tools/fit.py", ())])
def test_the_script_that_trains_comes_first_if_the_readme_starts_only_helpers(tmp_path, shown, before):
    files = {"README.md": f"`python {shown}`", shown: "import jax", "train.py": "import jax", "utils.py": ""}
    assert project(tmp_path, files).code.entries == (*before, shown)


@pytest.mark.parametrize("link", ["demo/live", "demo/live/README.md", "https://github.com/a/b/tree/main/demo/live/"])
@pytest.mark.parametrize("has_own", [False, True])
def test_the_readme_of_a_linked_folder_serves_where_there_is_no_recipe(tmp_path, link, has_own):
    files = {
        "README.md": f"See [weights](weights), [above](..) and [the demo]({link}).", "weights/README.md": "None yet",
        "demo/live/README.md": "```\npip install -r needs.txt\npython camera.py\n```", "demo/live/needs.txt": "torch",
        "demo/live/camera.py": "", "train.py": "", **({"requirements.txt": "jax"} if has_own else {}),
    }  # fmt: skip
    found = project(tmp_path, files)
    wanted = (["jax"], ("train.py",)) if has_own else (["torch"], ("demo/live/camera.py",))
    assert (requirements(found), found.code.entries) == wanted


@pytest.mark.parametrize(
    ("main", "first"),
    [
        ("import torch\ntorch.amp.GradScaler\ndef go(): torch.amp.custom_fwd()", ("2.4", 3)),
        ("from torch.nn.attention.flex_attention import flex_attention", ("2.5", 1)),
        ("import torch\ntorch.cuda.amp.custom_fwd", None),
        ("import torch\nif torch.__version__ > '2.4': torch.amp.custom_fwd", None),
    ],
)
def test_code_for_a_later_pytorch(tmp_path, main, first):
    least = project(tmp_path, {"main.py": main}).code.torch
    assert (least and (str(least.value), least.origin.line)) == first

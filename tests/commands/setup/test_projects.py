"""setup FOLDER keeps a project's time, moves only its GPU layer, and proves its imports."""

import hashlib
import io
import json
import os
import platform
import shutil
import subprocess
import sys
import tarfile
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import pytest
from native import needs_gcc
from packaging.requirements import Requirement
from repairs import User, contents
from support import run

from cudamend.catalog import releases
from cudamend.commands.lint import installing
from cudamend.commands.setup import command
from cudamend.commands.setup.order import read_order
from cudamend.commands.setup.project import compilers, own_packages, period, proof, repositories, solver
from cudamend.commands.setup.project.requirements import Requirements
from cudamend.commands.setup.project.solver import ProjectChooser, _follow_cuda
from cudamend.commands.setup.pythons import Python
from cudamend.commands.setup.records import SetupOptions
from cudamend.commands.setup.target import chooser_for, hardware_for
from cudamend.findings.addons.compiled_parts import FFMPEG_MISSING
from cudamend.findings.fault import Diagnosis
from cudamend.frameworks import FRAMEWORKS
from cudamend.index.resolve import Pin, Target, Unresolvable
from cudamend.index.uv import UvFailed
from cudamend.installers.apply import in_words
from cudamend.installers.compiled.failures import explained
from cudamend.model.stack import Stack
from cudamend.model.version import Version
from cudamend.planner.compiled.records import Host, SourceBuild, Toolchain
from cudamend.planner.compiled.toolchain import plan_toolchain
from cudamend.planner.repair.context import Context
from cudamend.planner.repair.inventory import Inventory
from cudamend.planner.repair.plan import Plan
from cudamend.sources.machine.reader import Machine
from cudamend.sources.project.declared import Declared, Repository
from cudamend.sources.project.reader import read_project

pytestmark = [needs_gcc, pytest.mark.slow]


@pytest.fixture
def shop(patient):
    """An index on which `adapter` has come to import a name that only a later `trainer` has."""
    extra = [f"{name}; extra == 'and-cuda'" for name in patient.offer_nvidia("12.5", "9.10.2.21")]
    patient.offer_tensorflow("2.22.0", "12.5", "9.10", requires=["numpy", *extra], finds_wheels=True)
    wheel = patient.index.wheel
    for name in ("pip", "setuptools", "einops"):
        wheel(name, "1.0", files={f"{name}/__init__.py": ""})
    wheel("trainer", "1.0", files={"trainer/__init__.py": ""})
    wheel("trainer", "2.0", files={"trainer/__init__.py": "def clear(): pass"}, uploaded="2025-01-01")
    wheel("adapter", "1.0", ["trainer"], files={"adapter/__init__.py": "import trainer"})
    wheel(
        "adapter", "2.0", ["trainer"], files={"adapter/__init__.py": "from trainer import clear"}, uploaded="2025-01-01"
    )
    return patient


def write(
    shop, day, requirements, main="import tensorflow, adapter\nopen('made', 'w')\nraise SystemExit('it trained')"
):
    for name, text in {"requirements.txt": requirements, "train.py": main}.items():
        os.utime(shop.write(f"project/{name}", text), (datetime.fromisoformat(day).timestamp(),) * 2)
    return shop.root / "project"


def setup(shop, project, user=None, **options):
    options = {"folder": shop.root / "env", "python": sys.executable, "torch_index": False} | options
    return command.setup(SetupOptions([str(project)], **options), user or User(), shop.environ, shop.root)[0]


def offer_jax(shop, files=None, tag="py3-none-any"):
    libraries = [f"{name}; extra == 'cuda12'" for name in shop.offer_nvidia("12.5", "8.9.7.29")]
    for name in ("nvidia-cuda-cupti-cu12", "nvidia-nvjitlink-cu12"):
        shop.index.wheel(name, "12.5.82")
    for version in ("0.4.20", "0.4.23", "0.4.30"):
        needs = [f"jaxlib=={version}", f"jax-cuda12-plugin=={version}; extra == 'cuda12'", *libraries]
        shop.index.wheel("jax", version, needs, uploaded="2023-11-01", files=(files or {}).get(version))
        shop.index.wheel("jaxlib", version, uploaded="2023-11-01", tag=tag)
        shop.index.wheel("jax-cuda12-plugin", version)


def as_of_june(shop, text):
    wanted = Requirements({Requirement(text).name: Requirement(text)})
    context = Context(Stack(), Inventory(), Target(Version("3.11"), platform.machine()), shop.environ)
    return wanted, period.resolve_as_of(context, wanted, datetime(2024, 6, 1).date(), set())


def test_open_requirements_get_the_releases_of_its_day(shop):
    folder = write(shop, "2024-06-01", "tensorflow\nadapter", "import einops, adapter\nraise SystemExit('it trained')")
    before, user = contents(folder), User()
    report = setup(shop, folder, user)
    assert (report.result, report.exit_code, [(one.entry, one.error) for one in report.entries]) == (
        "built",
        0,
        [("train.py", "")],
    )
    assert [report.packages[name] for name in ("adapter", "trainer", "einops")] == ["1.0"] * 3
    assert "runs the project's code" in user.plans[0].caution
    assert contents(folder) == before
    assert "adapter==1.0" in (shop.root / "env/requirements.lock").read_text()


def test_it_steps_back_from_a_missing_name_before_installing(shop):
    report = setup(
        shop, write(shop, "2025-06-01", "tensorflow\ntrainer==1.0\nadapter"), emit="requirements", folder=None
    )
    assert "adapter==1.0" in report.recipe
    assert "because adapter 2.0 imports trainer.clear, which trainer 1.0 does not have" in report.reasons[-1]


def test_a_departure_from_a_pin_needs_the_flag(shop):
    folder = write(shop, "2024-06-01", "tensorflow-gpu==2.3.0\nadapter")
    shop.offer_tensorflow("2.3.0", "10.1", "7.6", name="tensorflow-gpu")
    refused = setup(shop, folder, driver="580", gpu="RTX 5090")
    assert (refused.result, "--change-versions" in refused.problems[0]) == ("failed", True)
    assert "2.22.0 in place of tensorflow-gpu==2.3.0" in refused.departures[0]
    assert not (shop.root / "env").exists()
    assert setup(shop, folder, driver="580", gpu="RTX 5090", change_versions=True, dry_run=True).result == "planned"


def test_code_that_has_to_change_is_named_by_file_and_line(shop):
    report = setup(
        shop,
        write(shop, "2019-06-01", "adapter", "import tensorflow as tf\ntf.Session()"),
        gpu="RTX 4090",
        driver="580",
    )
    assert (report.result, "train.py, line 2, has `tf.Session()`" in report.reasons[0]) == ("failed", True)


def test_a_failing_import_is_reported_with_its_place(shop):
    report = setup(shop, write(shop, "2024-06-01", "tensorflow", "import os\nimport unheard_of"))
    assert (report.result, report.exit_code, report.entries[0].place) == ("built", 1, "train.py, line 2")
    assert "unheard_of" in report.entries[0].error and "unheard-of" not in report.packages


def test_a_younger_framework_gets_its_own_dependencies_of_its_time(shop):
    assert setup(shop, write(shop, "2021-01-01", "tensorflow"), dry_run=True).packages["numpy"] == "2.3.0"


def test_an_interrupted_proof_leaves_nothing(shop):
    class Impatient(User):
        def say(self, text):
            if text.startswith("Importing what"):
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        setup(shop, write(shop, "2024-06-01", "tensorflow"), Impatient())
    assert not (shop.root / "env").exists()


def test_lint_foresees_what_a_plain_install_gives(shop, monkeypatch):
    for name, value in shop.environ.items():
        monkeypatch.setenv(name, value)
    folder = write(shop, "2024-06-01", "tensorflow[and-cuda]\ntrainer==1.0\nadapter", "import adapter\nimport einops")
    findings = json.loads(run("lint", str(folder), "--json").stdout)["findings"]
    assert [(one["severity"], one["code"], one["evidence"][0]["line"]) for one in findings] == [
        ("error", "project-import-fails", 2), ("error", "project-import-fails", 1),
    ]  # fmt: skip
    assert "cannot be told" in run("lint", "-", stdin="adapter").stdout


def test_the_hook_takes_sources_from_the_project_and_built_files_from_the_copy(shop):
    shop.write("project/src/tool/__init__.py", "from tool.version import NUMBER\nWHERE = 'source'")
    shop.write(shop.site / "tool/__init__.py", "WHERE = 'copy'")
    shop.write(shop.site / "tool/version.py", "NUMBER = 3")
    own_packages.link_sources(Declared(shop.root / "project", packages=[shop.root / "project"]), shop.site)
    assert shop.run("import tool; print(tool.WHERE, tool.NUMBER)") == "source 3"


def test_an_open_requirement_that_had_to_be_compiled_gets_its_first_wheel(shop):
    shop.index.sdist("masks", "1.0", [])
    shop.index.wheel("masks", "1.1", uploaded="2024-09-01", tag=f"py3-none-manylinux2014_{platform.machine()}")
    assert setup(shop, write(shop, "2024-06-01", "tensorflow\nmasks"), dry_run=True).packages["masks"] == "1.1"


def test_the_distributions_of_opencv_get_one_release(shop):
    for name in ("opencv-python", "opencv-contrib-python"):
        for version in ("4.3", "4.7"):
            shop.index.wheel(name, version, files={"cv2/__init__.py": ""})
    folder = write(shop, "2025-06-01", "tensorflow\nopencv-contrib-python==4.3\nopencv-python", "import tensorflow")
    assert "opencv-python==4.3" in setup(shop, folder, emit="requirements", folder=None).recipe


def test_a_build_in_place_and_a_subfolder_s_requirements_are_left_alone(shop):
    shop.write("project/pyproject.toml", '[project]\nname = "app"\nversion = "1"\ndependencies = ["tensorflow"]')
    shop.write("project/evaluation/requirements.txt", "trainer")
    shop.write(
        "project/README.md",
        "## Install\n```\ncd ops\npython setup.py build_ext --inplace\npip install --no-deps trainer\n```",
    )
    report = setup(shop, shop.root / "project", emit="requirements", folder=None)
    assert "trainer" not in report.packages
    assert "`python setup.py build_ext --inplace`" in " ".join(report.notes)


def test_a_product_of_nvidia_s_is_a_requirement_like_any_other(shop):
    shop.index.wheel("nvidia-modelopt", "1.0", files={"modelopt/__init__.py": ""})
    folder = write(shop, "2025-06-01", "tensorflow\nnvidia-modelopt\nnvidia-cudnn-cu12==8.1", "import tensorflow")
    packages = setup(shop, folder, emit="requirements", folder=None).packages
    assert (packages["nvidia-modelopt"], packages["nvidia-cudnn-cu12"]) == ("1.0", "9.10.2.21")


def test_lint_follows_the_overrides_of_a_uv_project(shop, monkeypatch):
    for name, value in shop.environ.items():
        monkeypatch.setenv(name, value)
    shop.index.wheel("strict", "1.0", ["trainer==1.0"], files={"strict/__init__.py": ""})
    text = '[project]\nname = "mine"\nversion = "1"\ndependencies = ["strict", "trainer==2.0"]\n'
    folder = shop.write("project/pyproject.toml", text).parent

    def codes():
        return {one["code"] for one in json.loads(run("lint", str(folder), "--json").stdout)["findings"]}

    assert "project-does-not-install" in codes()
    shop.write("project/pyproject.toml", f'{text}[tool.uv]\noverride-dependencies = ["trainer==2.0"]\n')
    assert not codes() & {"project-does-not-install", "recipe-unresolved"}


def test_each_line_that_no_build_for_this_gpu_takes_is_named(shop):
    main = "from torch._six import container_abcs\nfrom torchvision.models.utils import load_state_dict_from_url"
    for name in ("torch", "torchvision"):
        shop.index.wheel(name, "1.7.1", files={f"{name}/__init__.py": ""})
    reason = setup(shop, write(shop, "2024-06-01", "torch==1.7.1", main), gpu="RTX 4090", driver="580").reasons[0]
    assert "write collections.abc" in reason and "line 2, take load_state_dict_from_url from torch.hub" in reason


def test_a_readme_that_installs_the_project_from_its_repository_means_the_folder(shop):
    shop.write("project/pyproject.toml", '[project]\nname = "app"\nversion = "1"\ndependencies = ["tensorflow"]')
    shop.write("project/README.md", "## Install\n```\npip install git+https://example.org/maker/app#egg=app\n```")
    report = setup(shop, shop.root / "project", dry_run=True)
    assert report.result == "planned" and "example.org" not in " ".join(step.summary for step in report.steps)


@pytest.mark.parametrize(("had", "limits"), [("0.37.0", {"bitsandbytes": "0.38.1"}), ("0.39.0", {})])
def test_an_add_on_without_a_library_for_the_chosen_cuda_moves(had, limits):
    release = releases.release("torch", Version("2.1.2"))
    variant = next(one for one in release.variants if one.cuda.matches(Version("12.1")))
    wanted, choice = Requirements({}), SimpleNamespace(framework=FRAMEWORKS["torch"], variant=variant)
    _follow_cuda([choice], {"bitsandbytes": Pin("bitsandbytes", had)}, wanted)
    assert wanted.limits == limits


@pytest.mark.parametrize("line", ["from . import helper", "from ..shared import tools"])
def test_a_script_with_relative_imports_is_proved_as_a_module(shop, line):
    folder = write(shop, "2024-06-01", "tensorflow")
    shop.write("project/README.md", "```\npython -m jobs.fit\n```")
    for name, text in {"jobs/fit.py": line, "jobs/helper.py": "import tensorflow", "shared/tools.py": ""}.items():
        shop.write(f"project/{name}", text)
    assert [(one.entry, one.error) for one in setup(shop, folder).entries] == [("jobs/fit.py", "")]


@pytest.mark.parametrize("words", ["app[gpu]", "'app[all]>=1'", "-e .[all]"])
def test_the_extras_that_the_readme_installs_count(shop, words):
    extras = '[project.optional-dependencies]\ngpu = ["tensorflow"]\nall = ["app[gpu,all]"]'
    shop.write("project/pyproject.toml", f'[project]\nname = "app"\nversion = "1"\ndependencies = ["einops"]\n{extras}')
    shop.write("project/README.md", f"## Install\n```\npip install {words}\n```")
    assert "tensorflow" in setup(shop, shop.root / "project", dry_run=True).packages


def test_a_pin_that_holds_its_dependency_below_all_wheels_moves(shop):
    shop.index.sdist("codec", "1.0", [])
    shop.index.wheel("codec", "2.0", uploaded="2024-09-01", tag=f"py3-none-manylinux2014_{platform.machine()}")
    shop.index.wheel("speech", "1.0", ["codec==1.*"])
    shop.index.wheel("speech", "1.1", ["codec==2.*"], uploaded="2024-09-01")
    report = setup(shop, write(shop, "2024-06-01", "tensorflow\nspeech==1.0"), dry_run=True, change_versions=True)
    assert not as_of_june(shop, "speech==1.0")[0].lacks_wheels  # no other Python would keep the pin
    assert (report.packages["speech"], report.packages["codec"]) == ("1.1", "2.0")
    assert "it needs codec 1.0, which would have to be compiled" in report.departures[0]


def test_setup_follows_the_overrides_of_a_uv_project(shop):
    shop.index.wheel("strict", "1.0", ["trainer==1.0"], files={"strict/__init__.py": ""})
    text = '[project]\nname = "mine"\nversion = "1"\ndependencies = ["tensorflow", "strict", "trainer==2.0"]\n'
    shop.write("project/pyproject.toml", f'{text}[tool.uv]\noverride-dependencies = ["trainer==2.0"]\n')
    report = setup(shop, shop.write("project/train.py", "import strict, trainer").parent)
    assert (report.result, report.packages["trainer"], report.departures) == ("built", "2.0", ())


def test_a_pin_that_never_had_a_wheel_moves_to_the_first_that_has(shop):
    shop.index.sdist("codec", "1.0", [])
    shop.index.wheel("codec", "2.0", uploaded="2024-09-01", tag=f"py3-none-manylinux2014_{platform.machine()}")
    report = setup(shop, write(shop, "2024-06-01", "tensorflow\ncodec==1.0"), dry_run=True, change_versions=True)
    assert report.departures[0].startswith("codec 2.0 in place of codec==1.0: 1.0 has no wheel")


def test_uv_run_in_a_readme_names_the_extra_and_the_script_and_builds_no_package(shop):
    extras = '[project.optional-dependencies]\ncuda = ["tensorflow"]\ncpu = ["adapter"]'
    shop.write("project/pyproject.toml", f'[project]\nname = "app"\nversion = "1"\ndependencies = ["einops"]\n{extras}')
    shop.write("project/README.md", "## Setup\n```\nuv run --extra cuda show.py\nuv run --extra cpu show.py\n```")
    for name, text in {
        "uv.lock": "version = 1",
        "show.py": "import einops",
        "a/__init__.py": "",
        "main.py": "",
    }.items():
        shop.write(f"project/{name}", text)
    report = setup(shop, shop.root / "project")
    assert ([one.entry for one in report.entries], "adapter" in report.packages) == (["show.py"], False)
    assert "tensorflow" in report.packages and not any("from a copy" in step.summary for step in report.steps)


def test_a_build_script_that_imports_what_it_does_not_declare_is_built_in_the_environment(shop):
    wheel = "app-1-py3-none-any.whl"
    files = {"METADATA": "Metadata-Version: 2.1\nName: app\nVersion: 1\n", "RECORD": ""}
    files["WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    backend = (
        "import zipfile, einops\ndef build_wheel(folder, *_, **__):\n"
        f"    with zipfile.ZipFile(folder + '/{wheel}', 'w') as wheel:\n"
        f"        [wheel.writestr('app-1.dist-info/' + name, text) for name, text in {files}.items()]\n"
        f"    return '{wheel}'\n"
    )
    system = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n"
    shop.write("project/backend.py", backend)
    shop.write(
        "project/pyproject.toml", f"{system}[project]\nname='app'\nversion='1'\ndependencies=['tensorflow', 'einops']"
    )
    shop.write("project/README.md", "## Install\n```\npip install -e .\npython train.py\n```")
    report = setup(shop, shop.write("project/train.py", "from importlib.metadata import version").parent)
    assert report.result == "built" and list(shop.root.glob("env/lib/*/site-packages/app-1.dist-info"))


def test_lint_reports_a_line_of_old_code_once(shop, monkeypatch):
    for name, value in shop.environ.items():
        monkeypatch.setenv(name, value)
    shop.index.wheel("pillow", "10.0.0", files={"PIL/__init__.py": "", "PIL/Image.py": ""})
    folder = write(shop, "2024-06-01", "tensorflow[and-cuda]\npillow", "from PIL.Image import ANTIALIAS")
    [finding] = json.loads(run("lint", str(folder), "--json").stdout)["findings"]
    assert finding["code"] == "project-code-outdated" and "LANCZOS" in finding["summary"]


def linted(shop, monkeypatch, folder):
    for name, value in shop.environ.items():
        monkeypatch.setenv(name, value)
    findings = json.loads(run("lint", str(folder), "--json").stdout)["findings"]
    return [(one["severity"], one["summary"]) for one in findings if one["code"].startswith("project-")]


def test_lint_names_modules_that_no_wheel_has(shop, monkeypatch):
    shop.index.wheel("cutter", "1.0", files={"cutter/__init__.py": "import einops, six", "cutter/own/six.py": ""})
    shop.index.wheel("oddly-named", "1.0", files={"saw/__init__.py": ""})
    folder = write(shop, "2024-06-01", "cutter\noddly-named", "import cutter, saw, unheard_of")
    assert sorted(linted(shop, monkeypatch, folder)) == [
        ("error", "The code imports unheard_of, which no recipe installs"),
        ("error", "cutter 1.0 imports einops, which no recipe installs"),
    ]
    shop.write("project/README.md", "## Install\n`pip install -r requirements.txt`\n## More\n`pip install einops`")
    assert ("warning", "cutter 1.0 imports einops, which no recipe installs") in linted(shop, monkeypatch, folder)


@pytest.mark.parametrize(("readme", "severity"), [("", "error"), ("--no-build-isolation", "warning")])
def test_lint_names_a_build_script_that_cannot_start(shop, monkeypatch, readme, severity):
    shop.index.wheel("setuptools", "82.0", files={"setuptools/__init__.py": ""})
    shop.index.sdist("masks", "1.0", [], files={"setup.py": "import pkg_resources\nsetup()"})
    folder = write(shop, "2024-06-01", "masks", "")
    shop.write("project/README.md", f"## Install\n`pip install {readme} -r requirements.txt`")
    [(found, summary)] = linted(shop, monkeypatch, folder)
    assert (found, "masks 1.0 imports pkg_resources, and is built with setuptools 82.0" in summary) == (severity, True)


def test_what_only_conda_has_does_not_end_lint_s_trial(shop, monkeypatch):
    folder = write(shop, "2024-06-01", "trainer==1.0\nadapter", "import adapter")
    shop.write(
        "project/README.md", "## Install\n```\nconda install eigen einops=0.3\npip install -r requirements.txt\n```"
    )
    [(severity, summary)] = linted(shop, monkeypatch, folder)
    assert (severity, "imports trainer.clear" in summary) == ("error", True)


def test_numpy_steps_back_for_a_package_that_uses_a_removed_name(shop):
    shop.index.wheel("warp", "1.0", ["numpy"], files={"warp/__init__.py": "import numpy as np\nKINDS = np.sctypes"})
    report = setup(shop, write(shop, "2026-12-01", "tensorflow\nwarp", "import warp"), dry_run=True)
    assert "numpy is 1.26.4, because warp 1.0 uses numpy.sctypes" in report.reasons[-1]


def test_a_requirement_that_the_index_lacks_is_a_departure(shop):
    folder = write(shop, "2024-06-01", "tensorflow\ncv2", "import tensorflow")
    refused = setup(shop, folder, dry_run=True)
    assert (refused.result, refused.departures) == ("failed", ("no cv2: your index does not have it",))
    assert setup(shop, folder, dry_run=True, change_versions=True).result == "planned"


def test_a_younger_framework_gets_the_typing_extensions_that_it_imports(shop):
    extra = [f"{name}; extra == 'and-cuda'" for name in shop.offer_nvidia("12.5", "9.10.2.21")]
    shop.offer_tensorflow("2.22.0", "12.5", "9.10", requires=["numpy", "typing-extensions", *extra], finds_wheels=True)
    for version, day in (("3.7", "2020-01-01"), ("4.4", "2022-10-01")):
        shop.index.wheel("typing-extensions", version, uploaded=day)
    folder = write(shop, "2021-01-01", "tensorflow\ntyping-extensions==3.7", "import tensorflow")
    assert setup(shop, folder, dry_run=True, change_versions=True).packages["typing-extensions"] == "4.4"


def test_a_clone_that_is_itself_the_package_is_proved(shop):
    folder = write(shop, "2024-06-01", "tensorflow", "from project import helper")
    shop.write("project/__init__.py")
    shop.write("project/helper.py", "import einops")
    report = setup(shop, folder)
    assert (report.exit_code, "einops" in report.packages) == (0, True)


def offer_on_conda_forge(shop, packages):
    records = {}
    for name, version, depends, files in packages:
        record = {"name": name, "version": version, "build": "0", "build_number": 0, "depends": depends}
        record |= {"timestamp": 1_600_000_000_000}
        info = {"info/index.json": json.dumps(record), "info/files": "\n".join(files)}
        with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:bz2") as tar:
            for path, text in (info | files).items():
                entry = tarfile.TarInfo(path)
                entry.size, entry.mode = len(text), 0o755
                tar.addfile(entry, io.BytesIO(text.encode()))
        data, file = archive.getvalue(), f"{name}-{version}-0.tar.bz2"
        records[file] = record | {"size": len(data), "sha256": hashlib.sha256(data).hexdigest()}
        shop.index._files[f"/conda-forge/noarch/{file}"] = data
    for subdir in ("noarch", "linux-64", "linux-aarch64"):
        listing = {"info": {"subdir": subdir}, "packages": records if subdir == "noarch" else {}, "packages.conda": {}}
        shop.index._files[f"/conda-forge/{subdir}/repodata.json"] = json.dumps(listing).encode()


def test_a_conda_recipe_is_solved_and_its_programs_are_brought(shop):
    python = "{}.{}".format(*sys.version_info)
    shop.index.wheel("eigen", "1.0")  # a stranger's
    offer_on_conda_forge(shop, [
        ("python", f"{python}.0", [], {}), ("eigen", "3.4", [], {}),
        ("sox", "14", [], {"bin/sox": "#!/bin/sh\necho 14"}),
        ("trainer", "1.0", ["python"], {}), ("trainer", "2.0", ["python"], {}),
        ("adapter", "1.0", ["python", "trainer <2"], {}),
    ])  # fmt: skip
    folder = write(shop, "2025-06-01", "", "import adapter")
    shop.write("project/environment.yml", f"dependencies: [python={python}, tensorflow, adapter, eigen, sox]")
    (folder / "requirements.txt").unlink()
    report = setup(shop, folder)
    assert (report.result, report.packages["trainer"], "eigen" in report.packages) == ("built", "1.0", False)
    assert "are left out: eigen" in " ".join(report.notes)
    assert subprocess.run([shop.root / "env/bin/sox"], capture_output=True).stdout == b"14\n"


def test_without_conda_forge_a_conda_recipe_is_taken_by_its_names(shop):
    folder = write(shop, "2024-06-01", "", "import adapter")
    shop.write("project/README.md", "## Install\n`conda install tensorflow adapter sox`")
    report = setup(shop, folder, dry_run=True)
    assert report.packages["adapter"] == "1.0" and "by their names and pins alone" in " ".join(report.reasons)
    assert "also names sox" in " ".join(report.notes)


def test_a_repository_is_taken_as_of_the_project_s_day(tmp_path):
    def git(*arguments, day="2020-01-01"):
        environ = os.environ | {"GIT_COMMITTER_DATE": f"{day}T12:00:00Z"}
        command = ["git", "-C", tmp_path, "-c", "user.name=a", "-c", "user.email=a@example.org", *arguments]
        return subprocess.run(command, env=environ, check=True, capture_output=True, text=True).stdout.strip()

    git("init")
    for day in ("2021-01-01", "2023-01-01"):
        git("commit", "--allow-empty", "-m", day, day=day)
    address, day = f"git+{tmp_path.as_uri()}", datetime(2022, 1, 1).date()
    assert repositories.as_of(f"{address}#egg=a", day, os.environ) == f"{address}@{git('rev-parse', 'HEAD~')}#egg=a"
    for other in (f"{address}@v1", f"{address}/gone"):
        assert repositories.as_of(other, day, os.environ) == other


def test_a_departure_counts_where_a_twin_takes_the_pinned_one_s_place():
    wanted = Requirements({"onnxruntime": Requirement("onnxruntime==1.16.2")})
    [said] = wanted.departures({"onnxruntime-gpu": "1.18.1"}, {})
    assert said.startswith("onnxruntime 1.18.1 in place of onnxruntime==1.16.2")


def test_a_path_that_needs_the_script_s_work_does_not_fail_the_proof(shop):
    main = "import os\nHERE = os.path.dirname(__file__)\nN = os.listdir()\nall = [os.path.join(HERE, x) for x in N]"
    assert setup(shop, write(shop, "2024-06-01", "tensorflow", main)).exit_code == 0


def test_a_nightly_build_becomes_the_release_of_the_day(shop):
    shop.index.wheel("tensorboard", "2.0")
    report = setup(shop, write(shop, "2024-06-01", "tensorflow\ntb-nightly", "import tensorflow"), dry_run=True)
    assert (report.packages["tensorboard"], report.departures) == ("2.0", ())


@pytest.mark.parametrize(
    ("worked", "flax", "release"),
    [("2022-06-01", "flax", "0.8"), ("2022-06-01", "flax==0.4", "0.8"), ("2024-01-01", "flax==0.4", "0.4")],
)
def test_jax_takes_its_libraries_along_in_time(shop, worked, flax, release):
    shop.index.wheel("jax", "0.4.30", uploaded="2024-06-18")
    for version, day in (("0.4", "2022-01-01"), ("0.8", "2024-05-01"), ("0.10", "2025-01-01")):
        shop.index.wheel("flax", version, uploaded=day)
    folder = write(shop, worked, f"jax\n{flax}", "import jax")
    project = read_project(folder, ())
    project.declared.locked["flax"] = "0.4"
    options = SetupOptions([str(folder)], gpu="RTX 4090", driver="580", python=sys.executable, torch_index=False)
    order = read_order((), Stack(), False)._replace(hardware=hardware_for(options, shop.environ, shop.root))
    chooser = ProjectChooser(
        project, order, chooser_for(options, order.hardware, shop.environ, print), print, shop.environ
    )
    chooser._move_with_framework()
    assert chooser._of_its_time(Version("3.10"))[1]["flax"].version == release
    assert bool(chooser._wanted.left_out) == (release != "0.4")


def test_a_repository_whose_build_imports_the_framework_is_compiled_against_it(shop, monkeypatch):
    installed, address = [], "git+https://example.org/ops.git@v1#subdirectory=cuda"

    def uv_pip(arguments, **_):
        if arguments[-1] == address:
            raise UvFailed("ModuleNotFoundError: No module named 'torch'")
        installed.append(arguments[-1])

    monkeypatch.setattr(own_packages, "uv_pip", uv_pip)
    monkeypatch.setattr(own_packages, "host_for", lambda *_: "PyTorch")
    monkeypatch.setattr(own_packages.source, "plan_build", lambda context, name, origin, host: origin)
    monkeypatch.setattr(own_packages, "compile_wheel", lambda name, build, *_: f"{build.commit}-{build.subfolder}.whl")
    declared = Declared(shop.root, repositories=[Repository("ops", address, None)])
    assert list(own_packages.install(Plan(), None, declared, datetime.now().date(), shop.machine(), User())) == []
    assert installed == ["v1-cuda.whl"]


def test_lint_keeps_a_framework_whose_own_part_asks_for_it(shop, monkeypatch):
    for torch, triton in (("2.0.1", "2.0.0"), ("2.5.1", "3.1.0")):
        shop.index.wheel("torch", torch, [f"triton=={triton}"])
        shop.index.wheel("triton", triton, ["torch"])
    shop.index.wheel("tuner", "1.0", ["torch"])
    shop.index.use(monkeypatch)
    recipe = shop.write("environment.yml", "dependencies: [python=3.10, pytorch=2.0.1, cudatoolkit=11.8, pip: [tuner]]")
    assert [one["version"] for one in json.loads(run("lint", str(recipe), "--json").stdout)["builds"]] == ["2.0.1"]


@pytest.mark.parametrize(("of_system", "release"), [(None, "0.12.1"), ("libsndfile.so.1", "0.10.3")])
def test_a_package_whose_library_the_system_lacks_moves_to_a_wheel_with_it(shop, monkeypatch, of_system, release):
    monkeypatch.setattr(solver, "find_library", lambda _: of_system)
    shop.index.wheel("soundfile", "0.10.3")
    shop.index.wheel("soundfile", "0.12.1", uploaded="2025-01-01")
    report = setup(shop, write(shop, "2024-06-01", "tensorflow\nsoundfile>=0.10", "import tensorflow"), dry_run=True)
    assert (report.packages["soundfile"], report.departures) == (release, ())


def test_builds_that_exclude_each_other_are_not_tried_with_the_project_s_packages(shop):
    class Listening(User):
        def say(self, text):
            said.append(text)

    shop.index.wheel("torch", "2.9.1", ["numpy<1"])
    shop.index.wheel("torch", "2.10.0", ["typing-extensions"])
    shop.index.wheel("typing-extensions", "4.12")
    shop.index.wheel("numpy", "0.9")
    extra = [f"{name}; extra == 'and-cuda'" for name in shop.offer_nvidia("12.5", "9.10.2.21")]
    shop.offer_tensorflow("2.22.0", "12.5", "9.10", requires=["numpy>=1", *extra], finds_wheels=True)
    said, folder = [], write(shop, "2026-12-01", "tensorflow\ntorch==2.9.1", "")
    report = setup(shop, folder, Listening(), dry_run=True, change_versions=True)
    assert "torch==2.9.1: that release cannot be installed beside the other frameworks" in report.departures[0]
    assert not any("PyTorch 2.9.1" in text for text in said) and "PyTorch 2.9.1" in report.reasons[-1]


def test_a_conda_package_that_the_index_has_withdrawn_is_left_out():
    wanted = Requirements({"tool": Requirement("tool")})
    period.loosen(wanted, Unresolvable("Because all versions of tool were yanked and you require tool"), {"tool"})
    assert (wanted.wanted, wanted.left_out) == ({}, [])


def test_the_readme_s_own_switch_for_setup_py_reaches_the_build(shop, monkeypatch):
    shop.write("project/README.md", "## Install\n`python setup.py develop --user --no_cuda_ext`")
    shop.write("project/setup.py", "import torch.utils.cpp_extension\nif '--no_cuda_ext' in sys.argv: pass")
    shop.write("project/train.py")
    declared, commands = read_project(shop.write("project/ops.cu").parent, ()).declared, []
    monkeypatch.setattr(own_packages, "uv_pip", lambda arguments, **_: commands.append(arguments))
    monkeypatch.setattr(own_packages, "host_for", lambda *_: SimpleNamespace(title="PyTorch"))
    plan = own_packages.planned(Plan(), None, declared)
    assert list(own_packages.install(plan, None, declared, datetime.now().date(), shop.machine(), User())) == []
    assert [word for word in commands[0] if "--global" in word] == ["--config-setting=--global-option=--no_cuda_ext"]


def test_an_earlier_warning_is_not_blamed_for_a_failed_download(tmp_path):
    output = (
        "UserWarning: CUDA initialization: The NVIDIA driver on your system is too old (found version 11040).\n"
        'Traceback (most recent call last):\n  File "net.py", line 3, in <module>\n    load()\n'
        "requests.exceptions.HTTPError: 404 Client Error: Not Found for url: https://example.org/weights.bin\n"
    )
    assert proof._explained(tmp_path, "net.py", output).advice.startswith("It needs a download")


def test_a_warning_of_the_driver_is_not_blamed_for_a_compiler_s_error(tmp_path):
    (log := tmp_path / "build.log").write_text(
        "a.py:1: UserWarning: CUDA initialization: Unexpected error from cudaGetDeviceCount(). Error 36: API call is "
        "not supported in the installed CUDA driver\nops.h:45:120: error: expected template-name\n"
        "error: command 'nvcc' failed with exit code 1\nerror: Failed to build `ops`\n"
    )
    said = explained("ops", SimpleNamespace(host=SimpleNamespace(title="PyTorch")), log)
    assert "expected template-name" in said and "NVIDIA driver" not in said


def test_lint_takes_the_cuda_that_the_readme_s_conda_command_names(shop, monkeypatch):
    shop.index.wheel("torch", "2.10.0")
    shop.index.use(monkeypatch)
    folder = write(shop, "2024-06-01", "torch", "import torch")
    commands = "conda install pytorch pytorch-cuda=12.1\npip install -r requirements.txt"
    shop.write("project/README.md", f"## Install\n```\n{commands}\n```")
    report = json.loads(run("lint", str(folder), "--gpu", "RTX 4090", "--driver", "535", "--json").stdout)
    assert ([one["cuda"] for one in report["builds"]], report["findings"]) == (["12.1"], [])


@pytest.mark.parametrize("lines", ["import helper\nfrom agent import Agent", "from agent.agent import Agent"])
def test_a_script_in_a_package_is_started_as_its_imports_show(shop, lines):
    for name, text in {"__init__": "", "helper": "", "agent": "Agent = 1", "train": lines}.items():
        shop.write(f"project/agent/{name}.py", text)
    assert proof.failure_of(shop.root / "project", "agent/train.py", shop.machine()) is None


def test_an_added_package_that_the_index_has_only_for_the_cpu_gets_a_note(shop):
    shop.index.wheel("dgl", "1.0", files={"dgl/__init__.py": ""})
    report = setup(shop, write(shop, "2024-06-01", "tensorflow", "import dgl"), dry_run=True)
    assert "dgl" in report.packages and "dgl runs on the CPU alone" in " ".join(report.notes)


@pytest.mark.parametrize(
    ("lacking", "is_tried"), [("all of: jaxlib==0.4.31 jaxlib>=0.4.33 have", False), ("codec>=1,<2 has", True)]
)
def test_another_python_is_not_tried_for_the_framework_s_other_releases(lacking, is_tried):
    wanted = Requirements({"nets": Requirement("nets==1.0")})
    period.loosen(wanted, Unresolvable(f"Because {lacking} no wheels and you require nets==1.0"), set())
    assert ("nets" in wanted.loosened, bool(wanted.lacks_wheels)) == (True, is_tried)


def test_a_long_proof_of_a_conflict_gives_way_to_its_last_step():
    steps = "Because a>1 depends on b, we can conclude that a needs b. " * 10
    end = "So we can conclude that a==1.0 depends on b>=2.1. And because you require a==1.0 and b==1.5, we can conclude"
    wanted = Requirements({"a": Requirement("a==1.0")})
    period.loosen(wanted, Unresolvable(f"{steps}{end} that your requirements are unsatisfiable."), set())
    assert wanted.loosened == {"a": "a==1.0 depends on b>=2.1, and you require a==1.0 and b==1.5"}


@pytest.mark.parametrize(("error", "downloads"), [("urllib.error.URLError: refused", True), ("KeyError: 1", False)])
def test_a_build_script_s_failed_download_is_named(error, downloads):
    assert ("a download of its own" in in_words(UvFailed(f"Failed to build `pitch==1`\n  {error}"))) == downloads


def test_the_framework_is_not_moved_for_a_dependency_without_a_wheel(shop):
    shop.index.sdist("codec", "1.0", [])
    shop.index.wheel("codec", "2.0", uploaded="2024-09-01", tag=f"py3-none-manylinux2014_{platform.machine()}")
    shop.index.wheel("jax", "1.0", ["codec==1.*"])
    shop.index.wheel("jax", "1.1", ["codec==2.*"], uploaded="2024-09-01")
    wanted, pins = as_of_june(shop, "jax")
    assert (pins["jax"].version, wanted.loosened) == ("1.0", {})


@pytest.mark.parametrize(("line", "is_guessed"), [("raise ImportError(WHY)", False), ("import helper", True)])
def test_no_cause_is_guessed_for_an_error_that_the_project_raises(tmp_path, line, is_guessed):
    frame = f'  File "{tmp_path.resolve() / "demo.py"}", line 2, in <module>\n    {line}'
    output = f"Traceback (most recent call last):\n{frame}\nImportError: Start this with run_demo.sh.\n"
    assert bool(proof._explained(tmp_path, "demo.py", output).advice) == is_guessed


def test_no_plan_is_made_on_a_python_that_keeps_no_more_pins(shop, monkeypatch):
    shop.index.sdist("codec", "1.0", [])
    shop.index.wheel("codec", "2.0", uploaded="2024-09-01", tag=f"py3-none-manylinux2014_{platform.machine()}")
    designed, design = [], ProjectChooser._design
    monkeypatch.setattr(period, "has_other_wheels", lambda *_: True)
    monkeypatch.setattr(solver.Nearest, "pythons", lambda _, choices: [Python(Version(f"3.{n}")) for n in (11, 12)])
    monkeypatch.setattr(ProjectChooser, "_design", lambda *given: designed.append(given[2]) or design(*given))
    report = setup(shop, write(shop, "2024-06-01", "tensorflow\ncodec==1.0"), dry_run=True, change_versions=True)
    assert (report.packages["codec"], len(designed)) == ("2.0", 1)


@pytest.mark.parametrize(
    ("first", "severity"),
    [("conda create -n a python=3.10", "error"), ("", "warning"), ("conda create -n a python=3.9", "warning")],
)
def test_lint_knows_that_a_new_conda_environment_has_no_pkg_resources(shop, monkeypatch, first, severity):
    shop.index.wheel("setuptools", "82.0", files={"setuptools/__init__.py": ""})
    shop.index.wheel("tuner", "1.0", ["setuptools"])
    folder = write(shop, "2024-06-01", "tuner\ngit+https://example.org/maker/video", "import pkg_resources")
    shop.write("project/.python-version", "3.10" if "3.9" not in first else "3.9")
    shop.write("project/README.md", f"## Install\n```\n{first}\npip install -r requirements.txt\n```")
    assert [found for found, _ in linted(shop, monkeypatch, folder)] == [severity]


@pytest.mark.parametrize("python", ["", "3.10"])
def test_lint_gives_one_error_for_an_old_tensorflow_beside_numpy_2(shop, monkeypatch, python):
    shop.index.wheel("tensorflow", "2.10.0", ["numpy"])
    shop.index.use(monkeypatch)
    folder = write(shop, "2022-11-01", "tensorflow==2.10.0", "import tensorflow")
    shop.write("project/.python-version", python)
    findings = json.loads(run("lint", str(folder), "--json").stdout)["findings"]
    about_numpy = [(one["severity"], one["code"]) for one in findings if "numpy" in one["summary"]]
    assert about_numpy == [("error", "numpy-too-new")]


def test_lint_says_that_this_machine_lacks_what_the_system_has_to_supply(shop, monkeypatch):
    folder = write(shop, "2024-06-01", "tensorflow", "import tensorflow")
    linted(shop, monkeypatch, folder)
    [finding] = json.loads(run("lint", str(folder), "--json").stdout)["findings"]
    assert (finding["severity"], finding["code"]) == ("error", "library-not-installed")
    assert "lacks the library file libcudart.so.12" in finding["summary"]
    [remedy] = finding["remedies"]
    assert "these libraries" in remedy["summary"] and "cudamend setup" in remedy["commands"][0]
    elsewhere = " ".join(run("lint", str(folder), "--gpu", "8.9").stdout.split())
    assert "No error found, provided that the system supplies CUDA 12" in elsewhere
    assert "compute capability is the number of its generation" in elsewhere


def test_a_message_that_starts_on_a_later_line_is_quoted(tmp_path):
    frame = '  File "/env/site-packages/physics/__init__.py", line 2, in <module>\n    raise Exception(message)'
    output = f"Traceback (most recent call last):\n{frame}\nException: \nThe engine is missing.\n\nGet it first.\n"
    result = proof._explained(tmp_path, "demo.py", output)
    assert (result.error, result.advice) == ("Exception: The engine is missing. Get it first.", "")


def test_what_a_dependency_imports_and_does_not_ask_for_is_added(shop):
    shop.index.wheel("cutter", "1.0", files={"cutter/__init__.py": "import einops, unheard_of"})
    project = write(shop, "2024-06-01", "tensorflow\ncutter", "import cutter")
    report = setup(shop, project, emit="requirements", folder=None)
    assert "einops==1.0" in report.recipe and "unheard" not in report.recipe
    assert "einops is added: cutter imports it, and does not ask for it" in report.reasons


def test_lint_takes_a_project_to_be_meant_for_this_machine_s_gpu(shop, monkeypatch):
    shop.index.wheel("jax", "0.4.30", ["jaxlib==0.4.30"])
    shop.index.wheel("jaxlib", "0.4.30")
    linted(shop, monkeypatch, folder := write(shop, "2024-07-01", "jax", "import jax"))
    reports = (json.loads(run("lint", str(one), "--json").stdout) for one in (folder, folder / "requirements.txt"))
    assert [[one["cause"] for one in report["findings"]] for report in reports] == [["cpu-only-build"], []]


def test_lint_warns_once_of_a_package_from_the_readme_s_own_page_of_wheels(shop, monkeypatch):
    folder = write(shop, "2024-06-01", "", "import os")
    shop.write("project/README.md", "## Install\n```\npip install graph-lib -f https://example.org/wheels.html\n```")
    linted(shop, monkeypatch, folder)
    findings = json.loads(run("lint", str(folder), "--json").stdout)["findings"]
    assert [one["severity"] for one in findings if "graph-lib" in one["summary"]] == ["warning"]


def test_lint_s_trial_keeps_to_the_releases_that_it_predicts(shop):
    declared = read_project(write(shop, "2024-06-01", "trainer"), ()).declared
    context = Context(Stack(), Inventory(), Target(Version("3.11"), platform.machine()), shop.environ)
    assert installing.resolved(declared, context, None, {"trainer": "1.0"}).pins["trainer"].version == "1.0"


def test_code_that_compiles_as_it_is_imported_finds_the_environment_s_compilers(shop):
    shop.write("toolkit/bin/nvcc", "#!/bin/sh\necho release 12.1").chmod(0o755)
    builder = "import os, subprocess\ndef load(): subprocess.run([os.environ['CUDA_HOME'] + '/bin/nvcc'], check=True)"
    shop.index.wheel("builder", "1.0", files={"torch/utils/cpp_extension.py": builder})
    shop.install("builder")
    machine, host = (
        Machine(str(shop.python), environ=shop.environ),
        Host(FRAMEWORKS["torch"], Version("2.1.2"), Version("12.1"), True),
    )
    toolchain = Toolchain(toolkit=shop.root / "toolkit", gxx=Path(shutil.which("g++") or "g++"))
    compilers.install(SourceBuild(None, None, host, (Version("8.9"),), 1, Path(), toolchain), machine)
    code = "import os; print(os.getenv('CUDA_HOME')); from torch.utils.cpp_extension import load; load()"
    said = subprocess.run([machine.python, "-uc", code], capture_output=True, text=True, env={"CUDA_HOME": "other"})
    assert said.stdout == "other\nrelease 12.1\n"


def test_what_no_wheel_brings_gets_a_note_and_costs_no_environment(shop, monkeypatch):
    monkeypatch.setattr("cudamend.commands.setup.project.requirements.find_library", lambda name: None)
    lacking = Diagnosis(FFMPEG_MISSING, "certain", (), subject="torchcodec")
    monkeypatch.setattr("cudamend.commands.setup.build.errors", lambda stack: [lacking])
    shop.index.wheel("mujoco-py", "2.1")
    monkeypatch.setenv("HOME", str(shop.root))
    report = setup(shop, write(shop, "2024-06-01", "tensorflow\nmujoco-py", "import os"))
    assert report.result == "built" and "mujoco-py needs MuJoCo 2.1" in " ".join(report.notes)


def test_a_plan_fetches_each_of_a_mirror_s_pages_once(shop):
    shop.environ.pop("UV_DEFAULT_INDEX")  # pip's setting remains
    project = write(shop, "2024-06-01", "tensorflow\nadapter")
    shop.index.requests.clear()
    assert setup(shop, project, dry_run=True).result == "planned"
    assert sum("/simple/adapter/" in str(one) for one in shop.index.requests) == 1


@pytest.mark.parametrize(("toolkit", "severity"), [("cudatoolkit", "warning"), ("cudatoolkit=10.2", "error")])
def test_lint_does_not_take_the_index_s_build_for_the_one_that_conda_picks(shop, monkeypatch, toolkit, severity):
    linted(shop, monkeypatch, folder := write(shop, "2022-06-01", "", "import torch"))
    (folder / "requirements.txt").unlink()
    shop.write("project/environment.yml", f"dependencies: [python=3.8, pytorch=1.11.0, {toolkit}]")
    findings = json.loads(run("lint", str(folder), "--gpu", "8.9", "--json").stdout)["findings"]
    assert [one["severity"] for one in findings if one["cause"] == "gpu-unsupported"] == [severity]


def test_an_add_on_of_the_project_s_day_is_not_preferred_beside_a_younger_framework(shop):
    project = read_project(write(shop, "2024-06-01", "tensorflow"), ())
    context = SimpleNamespace(resolve=lambda *texts, backend: SimpleNamespace(pins={}))
    chooser = ProjectChooser(
        project, read_order([], Stack(), False), SimpleNamespace(context=lambda *given: context), print, {}
    )
    choice = SimpleNamespace(release=releases.table("torch").releases[-1], requirement="torch", backend=None)
    pins = {name: Pin(name, "1.0", from_source=True) for name in ("torch-sparse", "adapter")}
    assert chooser._preferred([choice], Python(Version("3.11")), Requirements({}), pins) == {"adapter": "1.0"}


@pytest.mark.parametrize(("python", "is_brought"), [("3.8", True), ("3.9", False)])
def test_conda_forge_s_gcc_comes_with_the_header_that_an_old_python_includes(monkeypatch, python, is_brought):
    monkeypatch.setattr("cudamend.index.conda_forge.solve", lambda specs, *others: specs)
    context = Context(Stack(), Inventory(), Target(Version(python)), {"PATH": ""})
    specs = plan_toolchain(context, Host(FRAMEWORKS["torch"], Version("2.1.2"), Version("12.1"), False), True).conda
    assert ("libxcrypt" in specs) == is_brought


def test_a_dependency_s_build_script_is_lent_what_it_imports_without_asking(shop):
    shop.index.wheel("cython", "0.29", files={"Cython/__init__.py": ""})
    files = {"METADATA": "Metadata-Version: 2.1\nName: masks\nVersion: 1\n", "RECORD": ""}
    files["WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    backend = (
        "import zipfile, Cython\ndef build_wheel(folder, *_, **__):\n"
        "    with zipfile.ZipFile(folder + '/masks-1-py3-none-any.whl', 'w') as wheel:\n"
        f"        [wheel.writestr('masks-1.dist-info/' + name, text) for name, text in {files}.items()]\n"
        "    return 'masks-1-py3-none-any.whl'\n"
    )
    system = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n"
    shop.index.sdist("masks", "1", [], files={"backend.py": backend, "pyproject.toml": system})
    report = setup(shop, write(shop, "2024-06-01", "tensorflow\nmasks", "import os"))
    assert (report.problems, report.packages["masks"], "cython" in report.packages) == ((), "1", False)


@pytest.mark.parametrize(("source", "at", "severity"), [("import mujoco_py", 0, "error"), ("", 1, "warning")])
def test_lint_starts_with_the_import_that_fails_before_the_gpu_is_missed(shop, monkeypatch, source, at, severity):
    monkeypatch.setattr("cudamend.commands.setup.project.requirements.find_library", lambda name: None)
    monkeypatch.setenv("HOME", str(shop.root))
    shop.index.wheel("mujoco-py", "2.1", files={"mujoco_py/__init__.py": ""})
    shop.index.wheel("walker", "1.0", ["mujoco-py"], files={"walker/__init__.py": source})
    linted(shop, monkeypatch, folder := write(shop, "2024-06-01", "tensorflow\nwalker", "import tensorflow, walker"))
    found = json.loads(run("lint", str(folder), "--json").stdout)["findings"]
    assert (found[at]["severity"], found[1 - at]["code"]) == (severity, "library-not-installed")
    assert found[at]["remedies"][0]["summary"].startswith("Install MuJoCo")


@pytest.mark.parametrize(("package", "severity"), [("ffmpeg", "error"), ("cuda-libraries", "warning")])
def test_only_some_of_conda_s_packages_may_bring_the_missing_cuda(shop, monkeypatch, package, severity):
    linted(shop, monkeypatch, folder := write(shop, "2024-06-01", "tensorflow", "import tensorflow"))
    shop.write("project/README.md", f"## Install\n```\nconda install {package}\npip install -r requirements.txt\n```")
    findings = json.loads(run("lint", str(folder), "--json").stdout)["findings"]
    assert [one["severity"] for one in findings if one["code"] == "library-not-installed"] == [severity]


def test_two_frameworks_that_both_miss_the_gpu_do_not_excuse_each_other(shop, monkeypatch):
    shop.index.wheel("jax", "0.4.30", ["jaxlib==0.4.30"])
    shop.index.wheel("jaxlib", "0.4.30")
    linted(shop, monkeypatch, folder := write(shop, "2024-07-01", "jax\ntensorflow", "import jax"))
    findings = json.loads(run("lint", str(folder), "--json").stdout)["findings"]
    assert [one["cause"] for one in findings if one["severity"] == "error"] == ["cpu-only-build", "library-missing"]


def test_lint_says_once_that_the_requirements_cannot_be_resolved(shop, monkeypatch):
    linted(shop, monkeypatch, folder := write(shop, "2024-07-01", "trainer==9", "import trainer"))
    findings = json.loads(run("lint", str(folder), "--json").stdout)["findings"]
    assert [one["code"] for one in findings] == ["project-does-not-install"]


@pytest.mark.parametrize(("extra", "severities"), [("", ["error"]), ("[cpu]", [])])
def test_lint_names_a_jaxlib_that_is_newer_than_the_pinned_jax(shop, monkeypatch, extra, severities):
    shop.index.wheel("jax", "0.4.20", ["jaxlib==0.4.20; extra == 'cpu'"], files={"jax/__init__.py": ""})
    for version in ("0.4.20", "0.4.30"):
        shop.index.wheel("jaxlib", version)
    shop.index.wheel("chex", "1.0", ["jaxlib"])
    found = linted(shop, monkeypatch, write(shop, "2024-01-01", f"jax{extra}==0.4.20\nchex", "import jax"))
    assert [severity for severity, summary in found if "beside jaxlib 0.4.30" in summary] == severities


@pytest.mark.parametrize(
    ("main", "gpu", "said"),
    [
        ("Key = jax.random.KeyArray", "RTX 4090", "line 2, needs JAX before 0.4.24"),
        ("Key = jax.random.KeyArray", "RTX 5090", "Its code has to change"),
        ("def go(): jax.tree_multimap()", "RTX 4090", "fails on jax 0.4.30 once it is reached"),
        ("", "RTX 4090", "jax 0.4.30 in place of jax==0.4.20: its makers kept the CUDA builds"),
    ],
)
def test_only_code_that_needs_it_gets_jax_s_early_cuda_build(shop, main, gpu, said):
    offer_jax(shop)
    folder = write(shop, "2024-06-01", "jax==0.4.20", f"import jax\n{main}")
    report = setup(shop, folder, gpu=gpu, driver="580", change_versions=True, dry_run=True)
    assert said in " ".join((*report.reasons, *report.departures, *report.notes))
    if "0.4.24" in said:
        assert (report.packages["jax"], report.packages["nvidia-cudnn-cu12"]) == ("0.4.23", "8.9.7.29")


@pytest.mark.parametrize(("uploaded", "numpy"), [("2023-06-01", "1.22.0"), ("2025-06-01", "1.23.5")])
def test_numpy_follows_a_package_whose_first_wheel_is_years_younger(shop, uploaded, numpy):
    for version, day in (("1.22.0", "2022-01-01"), ("1.23.5", "2023-04-01")):
        shop.index.wheel("numpy", version, uploaded=day)
    shop.index.sdist("matcher", "0.4", ["numpy"], uploaded="2020-01-01")
    tag = f"py3-none-manylinux2014_{platform.machine()}"
    shop.index.wheel("matcher", "0.5", ["numpy"], tag=tag, uploaded=uploaded)
    report = setup(shop, write(shop, "2022-06-01", "tensorflow\nmatcher\nnumpy", "import os"), dry_run=True)
    assert (report.packages["matcher"], report.packages["numpy"]) == ("0.5", numpy)


@pytest.mark.parametrize(
    ("main", "allowed", "result", "said"),
    [
        ("import adapter", True, "built", "lacks scores-cu11, because frames==1 has no wheel"),
        ("import adapter", False, "failed", "With --change-versions, scores-cu11 would be left out"),
        ("import scores", True, "failed", "(RuntimeError: a placeholder). Nothing was left behind"),
    ],
)
def test_a_requirement_that_cannot_be_built_is_left_out_unless_it_is_imported(shop, main, allowed, result, said):
    system = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n"
    backend = "def build_wheel(*_, **__): raise RuntimeError('a placeholder')"
    shop.index.sdist("frames", "1", [], files={"backend.py": backend, "pyproject.toml": system})
    shop.index.wheel("scores-cu11", "1", ["frames", "einops", "trainer"])
    report = setup(shop, write(shop, "2024-06-01", "tensorflow\nadapter\nscores-cu11", main), change_versions=allowed)
    assert (report.result, said in report.problems[0]) == (result, True)
    if result == "built":
        assert [name for name in ("scores-cu11", "einops", "trainer") if name in report.packages] == ["trainer"]


@pytest.mark.parametrize(("pin", "departures"), [("", 0), ("==2.5.0.dev20210101", 1)])
def test_a_framework_s_nightly_build_becomes_a_release(shop, pin, departures):
    folder = write(shop, "2024-06-01", f"tf-nightly{pin}", "import tensorflow")
    report = setup(shop, folder, dry_run=True, change_versions=True)
    assert (report.packages["tensorflow"], len(report.departures)) == ("2.22.0", departures)


def test_one_package_without_a_release_of_that_time_does_not_move_the_others(shop):
    shop.index.wheel("late", "1.0", ["trainer"], uploaded="2025-09-01")
    assert as_of_june(shop, "late")[1]["trainer"].version == "1.0"


@pytest.mark.parametrize(("source", "release"), [("", "0.5"), ("from trainer import gone", "0.3")])
def test_a_pin_that_was_given_up_comes_back_if_the_nearest_release_does_not_import(shop, monkeypatch, source, release):
    for version, text in (("0.3", "optim = 1"), ("0.5", f"optim = 1\n{source}"), ("0.7", "")):
        shop.index.wheel("layers", version, ["trainer"], files={"layers/__init__.py": text})
    monkeypatch.setattr(ProjectChooser, "_move_with_framework", lambda self: self._wanted.loosened.update(layers="old"))
    folder = write(shop, "2024-06-01", "tensorflow\nlayers==0.3", "from layers import optim")
    assert setup(shop, folder, dry_run=True, change_versions=True).packages["layers"] == release


GUARDED = "FOUND = True\ntry:\n import torch\nexcept ImportError:\n FOUND = False\n"


@pytest.mark.parametrize(
    ("script", "python", "flag", "severities"),
    [
        ("import torch", "3.10", "", ["error"]),
        ("import torch", "3.8", "", ["warning"]),
        ("import torch", "3.10", "--no-build-isolation", []),
        (GUARDED + "def modules():\n assert FOUND\nsetup(ext_modules=modules())", "3.10", "", ["error"]),
        (GUARDED + "if not FOUND:\n raise RuntimeError", "3.10", "", ["error"]),
        (GUARDED + "def unused():\n assert FOUND", "3.10", "", []),
    ],
)
def test_lint_names_a_setup_py_that_cannot_do_without_pytorch(shop, monkeypatch, script, python, flag, severities):
    folder = write(shop, "2024-06-01", "trainer", "import trainer")
    steps = f"conda create -n a python={python}\npip install -r requirements.txt\npip install -e . {flag}"
    shop.write("project/README.md", f"# Install\n```\n{steps}\n```")
    shop.write("project/setup.py", script)
    assert [severity for severity, text in linted(shop, monkeypatch, folder) if "needs torch" in text] == severities


@pytest.mark.parametrize(("allowed", "said"), [(True, "is installed against its own pins"), (False, "could not be")])
def test_a_repository_whose_pins_do_not_fit_the_environment(shop, allowed, said):
    wheel = shop.index.url.replace("/simple", "/files/marker-1.0-py3-none-any.whl")
    shop.index.wheel("marker", "1.0", ["trainer==2.0", "einops"], files={"marker/__init__.py": ""})
    folder = write(shop, "2024-06-01", f"tensorflow\ntrainer==1.0\nmarker @ {wheel}", "import marker")
    report = setup(shop, folder, change_versions=allowed)
    assert (report.exit_code, report.packages["trainer"], "einops" in report.packages) == (not allowed, "1.0", allowed)
    assert said in report.problems[0] and "depends on trainer==2.0" in report.problems[0]


@pytest.mark.parametrize(("asked", "release"), [("setuptools", "81.0.0"), ("setuptools>=82", "82.0.0")])
def test_setuptools_keeps_pkg_resources_unless_a_later_one_is_asked_for(shop, asked, release):
    for version in ("81.0.0", "82.0.0"):
        shop.index.wheel("setuptools", version)
    shop.index.wheel("marker", "1.0", [asked])
    assert setup(shop, write(shop, "2024-06-01", "tensorflow\nmarker"), dry_run=True).packages["setuptools"] == release


def test_code_that_has_outgrown_the_python_of_its_recipe(shop, monkeypatch):
    folder = write(shop, "2024-06-01", "tensorflow", "import tensorflow\ndef go(rate: float | None): pass")
    shop.write("project/README.md", "# Install\n`conda create -n a python=3.9`")
    report = setup(shop, folder, python=None, dry_run=True)
    assert not Version(report.python).below("3.10")
    assert any(note.endswith("train.py, line 2, needs 3.10") for note in report.notes)
    assert [severity for severity, text in linted(shop, monkeypatch, folder) if "Python 3.10" in text] == ["error"]


def test_what_only_an_extra_brings_is_left_out_if_it_cannot_be_built(shop):
    system = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n"
    shop.index.sdist("physics", "1", [], files={"backend.py": "raise RuntimeError", "pyproject.toml": system})
    shop.index.wheel("arena", "1", ["physics; extra == 'robots'"], files={"arena/__init__.py": ""})
    report = setup(shop, write(shop, "2024-06-01", "tensorflow\narena[robots]", "import arena"), change_versions=True)
    assert (report.result, report.packages["arena"]) == ("built", "1")
    assert "lacks physics, because physics==1 has no wheel" in report.problems[0]


def test_a_framework_without_a_wheel_for_the_python_of_the_recipe(shop):
    offer_jax(shop, tag=f"cp3{sys.version_info.minor}-none-any")
    folder = write(shop, "2024-06-01", "jax\njaxlib", "import jax")
    shop.write("project/README.md", f"# Install\n`conda create -n a python=3.{sys.version_info.minor - 1}`")
    report = setup(shop, folder, dry_run=True, change_versions=True)
    assert report.packages["jax"] == "0.4.30"


def test_a_library_of_the_author_s_day_gets_the_jax_that_still_has_its_imports(shop):
    offer_jax(shop, {"0.4.23": {"jax/__init__.py": "linear_util = 1"}, "0.4.30": {"jax/__init__.py": ""}})
    old = "from jax import linear_util\nnn = 1"
    texts = {"0.3.4": old, "0.3.6": f"{old}\nfrom jax import gone", "0.8": ""}
    for (version, text), day in zip(texts.items(), ("2021-05-01", "2021-10-01", "2024-01-01"), strict=True):
        shop.index.wheel("flax", version, ["jax"], files={"flax/__init__.py": text}, uploaded=day)
    folder = write(shop, "2021-06-01", "jax\nflax", "from flax import nn")
    report = setup(shop, folder, gpu="RTX 4090", driver="580", dry_run=True)
    assert (report.packages["jax"], report.packages["flax"]) == ("0.4.23", "0.3.4")
    assert "so that it takes a later flax" in " ".join(report.reasons)


def test_a_second_framework_may_not_hold_back_what_the_first_imports(shop, monkeypatch):
    monkeypatch.setitem(solver.breaks.UNSTATED_NEEDS, "jax", ("0.4", "trainer>=2"))
    offer_jax(shop)
    folder = write(shop, "2024-06-01", "jax\ntensorflow\ntrainer", "import jax, tensorflow")
    assert setup(shop, folder, dry_run=True, change_versions=True).packages["trainer"] == "2.0"


@pytest.mark.parametrize(("pins", "series"), [("torch", "2.4"), ("torch<2.2", "2.1"), ("torchvision==0.16.2", "2.1")])
def test_a_later_name_moves_pytorch_unless_it_is_pinned(shop, pins, series):
    project = read_project(write(shop, "2024-01-01", pins, "import torch\ntorch.amp.custom_fwd"), ())
    options = SetupOptions(["torch"], gpu="RTX 4090", driver="580", torch_index=False)
    order = read_order(["torch"], Stack(), False)._replace(hardware=hardware_for(options, shop.environ, shop.root))
    chooser = chooser_for(options, order.hardware, shop.environ, print)
    nearest = solver.Nearest(project, Requirements.of(project.declared), project.day, order, chooser)
    first = nearest.candidates(FRAMEWORKS["torch"])[0]
    assert (str(first.version.series), len(list(nearest.moved_on([first])))) == (series, series == "2.4")


@pytest.mark.parametrize(("of_conda", "severity"), [("patchelf", "error"), ("einops", "warning")])
def test_lint_is_sure_of_a_hard_build_unless_conda_may_help(shop, monkeypatch, of_conda, severity):
    shop.index.wheel("patchelf", "1.0")
    shop.index.sdist("mujoco", "3.5", [])
    folder = write(shop, "2024-06-01", "mujoco", "import os")
    shop.write("project/README.md", f"# Install\n```\nconda install {of_conda}\npip install -r requirements.txt\n```")
    assert [level for level, text in linted(shop, monkeypatch, folder) if "MUJOCO_PATH" in text] == [severity]


def test_a_package_that_is_built_in_the_environment_finds_wheel_there(shop):
    shop.index.wheel("wheel", "0.45", files={"wheel/__init__.py": ""})
    folder = write(shop, "2024-06-01", "tensorflow", "import os")
    shop.write("project/README.md", "# Install\n```\npip install -r requirements.txt\npip install .\n```")
    system = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n"
    shop.write("project/pyproject.toml", system)
    shop.write("project/backend.py", "import pip, wheel\nraise RuntimeError('it got this far')")
    assert "it got this far" in setup(shop, folder).problems[0]


@pytest.mark.parametrize(("allowed", "said"), [(True, "without its requirements, since physics"), (False, "could not")])
def test_a_repository_with_a_requirement_that_cannot_be_built(shop, allowed, said):
    system = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n"
    shop.index.sdist("physics", "1", [], files={"backend.py": "raise RuntimeError", "pyproject.toml": system})
    shop.index.wheel("marker", "1.0", ["physics"], files={"marker/__init__.py": ""})
    wheel = shop.index.url.replace("/simple", "/files/marker-1.0-py3-none-any.whl")
    folder = write(shop, "2024-06-01", f"tensorflow\nmarker @ {wheel}", "import marker")
    report = setup(shop, folder, change_versions=allowed)
    assert (report.exit_code, said in report.problems[0]) == (not allowed, True)

"""A change of PyTorch respects the packages beside it: add-ons, NVIDIA's wheels, and those that use them."""

import subprocess
import sys

import pytest
from machines import fatbin
from native import library, needs_gcc
from repairs import contents, cuda_files, cudnn_files

pytestmark = [
    pytest.mark.slow,
    needs_gcc,
    pytest.mark.skipif(sys.version_info < (3, 11), reason="PyTorch 2.16 starts at Python 3.11"),
]
_TORCH = """
import ctypes, types
__version__ = {version!r}
ctypes.CDLL(__path__[0] + "/_C.abi3.so")
cuda = types.SimpleNamespace(device_count=lambda: 1, is_available=lambda: True)
"""
_WHEELS = {
    "13.2": ("nvidia-cuda-runtime", "nvidia/cu13/lib", "9.28.1"),
    "12.8": ("nvidia-cuda-runtime-cu12", "nvidia/cuda_runtime/lib", "9.10.2"),
}


class Shop:
    """Tiny PyTorches that link as the real ones do. Their cuDNN and NCCL wheels share folders, as the real ones do."""

    def __init__(self, patient):
        self.patient, self.index, self.folders = patient, patient.index, {}
        for cuda, (runtime, place, cudnn) in _WHEELS.items():
            first, second, major = patient._scratch(), patient._scratch(), cuda[:2]
            self.folders[cuda] = [*cuda_files(first / place, cuda), cudnn_files(second / "nvidia/cudnn/lib", cudnn)[0]]
            self.index.wheel(runtime, cuda, files=first)
            self.index.wheel(f"nvidia-cudnn-cu{major}", cudnn, files=second)
            self.index.wheel(f"nvidia-nccl-cu{major}", "2.0", files={"nvidia/nccl/lib/libnccl.so.2": cuda * int(major)})
        self.index.wheel("cuda-toolkit", "13.2", ["nvidia-cuda-runtime; extra == 'cudart'"])
        self.torch("2.16.0", "13.2", "2026-12-17", "def added_later(): ...")
        self.torch("2.10.0", "12.8", "2026-01-21", "def removed_later(): ...")

    def torch(self, version, cuda, day, code=""):
        folder, (runtime, place, _) = self.patient._scratch(), _WHEELS[cuda]
        home, needs = folder / "torch", self.folders[cuda]
        self.core = library(home / "lib/libtorch_cuda.so", fatbin("sm_75 sm_80 sm_90 sm_120"), needs=needs)
        library(
            home / "_C.abi3.so", needs=[self.core], rpath=f"$ORIGIN/lib:$ORIGIN/../{place}:$ORIGIN/../nvidia/cudnn/lib"
        )
        self.patient.write(home / "version.py", f"cuda = {cuda!r}")
        self.patient.write(home / "__init__.py", _TORCH.format(version=version) + code)
        requires = [f"nvidia-{part}-cu{cuda[:2]}" for part in ("cudnn", "nccl")]
        requires.append("cuda-toolkit[cudart]" if cuda == "13.2" else runtime)
        self.index.wheel("torch", version, requires, uploaded=day, files=folder)

    def add_on(self, name, version, day, requires=(), only_with=""):
        code = f"import torch; assert torch.__version__.startswith({only_with!r}), 'undefined symbol'"
        self.index.wheel(name, version, requires, uploaded=day, files={f"{name}/__init__.py": code})

    def vllm(self):
        """Its early releases name no highest PyTorch, so a resolver can always fall back on them."""
        self.index.wheel("tokens", "1.0", uploaded="2023-01-01")
        self.index.wheel("tokens", "2.0", uploaded="2026-04-01")
        self.index.wheel("tokens", "3.0", uploaded="2026-12-01")
        self.add_on("vllm", "0.2.5", "2023-12-14", ["torch>=2.1.1", "tokens"])
        self.add_on("vllm", "0.11.0", "2025-10-04", ["torch==2.8.0", "tokens"])
        self.add_on("vllm", "0.40.0", "2026-12-20", ["torch==2.16.0", "tokens"])

    def plan(self, **options):
        report = self.patient.fix(dry_run=True, **options)
        return report, "; ".join(step.summary for step in report.steps)

    def listed(self):
        return {folder.name.partition("-")[0] for folder in self.patient.site.glob("*.dist-info")}


@pytest.fixture
def shop(patient):
    patient.gpu()
    return Shop(patient)


def test_the_add_on_moves_along_and_the_old_cuda_goes(shop):
    shop.add_on("torchcodec", "0.10.0", "2026-01-22", only_with="2.10")
    shop.add_on("torchcodec", "1.0.0", "2026-12-18", only_with="2.16")
    shop.index.wheel("nvidia-ml-py", "13.0")
    shop.patient.install("torch", "torchcodec", "nvidia-ml-py")
    before, report = contents(shop.patient.prefix), shop.patient.fix(change_versions=True)
    assert (report.result, report.notes, report.imports) == ("repaired", (), ("torchcodec",))
    assert report.steps[1].summary == "Replace torchcodec 1.0.0 with 0.10.0"
    assert report.steps[2].summary.startswith("Remove cuda-toolkit 13.2, nvidia-cuda-runtime 13.2, nvidia-cudnn-cu13")
    wheels = {f"nvidia_{part}_cu12" for part in ("cuda_runtime", "cudnn", "nccl")}
    assert shop.listed() == {"torch", "torchcodec", "nvidia_ml_py", *wheels}
    assert (shop.patient.site / "nvidia/nccl/lib/libnccl.so.2").read_text().startswith("12.8")
    assert (shop.patient.undo().result, contents(shop.patient.prefix)) == ("undone", before)


def _log_of(shop, code):
    return subprocess.run([shop.patient.python, "-c", code], capture_output=True, text=True).stderr


def test_the_framework_moves_for_a_name_only_if_that_is_allowed(shop):
    shop.patient.gpu(driver="595.45.04", cuda=13020)
    shop.patient.install("torch")
    log, before = _log_of(shop, "import torch; torch.removed_later"), contents(shop.patient.prefix)
    held = shop.patient.fix(log)
    assert (held.result, held.exit_code, contents(shop.patient.prefix)) == ("unchanged", 1, before)
    assert held.withheld[0].summary.startswith("Replace torch 2.16.0 with 2.10.0")
    assert shop.patient.fix(log, change_versions=True).result == "repaired"
    assert _log_of(shop, "import torch; torch.removed_later") == ""
    assert (shop.patient.undo().result, contents(shop.patient.prefix)) == ("undone", before)


def test_it_stays_if_the_release_with_the_name_cannot_run_here(shop):
    shop.patient.install("torch==2.10.0")
    report = shop.patient.fix(_log_of(shop, "import torch; torch.added_later"), change_versions=True)
    assert (report.result, report.cured, report.exit_code) == ("unchanged", (), 1)
    assert "torch>=2.16.0, of which no build runs" in " ".join(report.problems)


def test_an_add_on_that_no_table_knows_moves_by_its_date_or_is_named(shop):
    shop.add_on("torchtext", "1.0", "2026-01-25")
    shop.add_on("torchtext", "2.0", "2026-12-18")
    library((folder := shop.patient._scratch()) / "kernels/_ops.so", needs=[shop.core])
    shop.patient.write(folder / "kernels/__init__.py")
    shop.index.wheel("kernels", "3.1", files=folder)
    shop.patient.install("torch", "torchtext", "kernels")
    report, steps = shop.plan(change_versions=True)
    assert ("Replace torchtext 2.0 with 1.0" in steps, report.imports) == (True, ("torchtext", "kernels"))
    assert [note.partition(",")[0] for note in report.notes] == ["kernels 3.1 is compiled against the present PyTorch"]


def test_a_wheel_that_another_package_uses_stays_unless_it_would_be_overwritten(shop):
    library((folder := shop.patient._scratch()) / "chat/_run.so", needs=shop.folders["13.2"][:1])
    shop.index.wheel("chat", "1.0", files=folder)
    shop.index.wheel("trees", "1.0", ["nvidia-nccl-cu13"])
    shop.patient.install("torch", "chat", "trees")
    report, steps = shop.plan(change_versions=True)
    assert "Remove cuda-toolkit 13.2, nvidia-cudnn-cu13 9.28.1, nvidia-nccl-cu13 2.0;" in steps
    assert report.notes == ("trees 1.0 asks for nvidia-nccl-cu13, which this goes against",)


def test_a_needed_wheel_that_the_leaving_one_overwrote_is_installed_afresh(shop):
    shop.patient.install("nvidia-nccl-cu12")
    shop.patient.install("torch")
    steps = shop.plan(change_versions=True)[1]
    assert ("install nvidia-nccl-cu12 2.0 afresh" in steps, "nvidia-nccl-cu13 2.0" in steps) == (True, True)


def test_a_mismatched_add_on_gets_the_release_for_its_framework_and_never_an_ancient_one(shop):
    shop.vllm()
    shop.patient.install("torch==2.10.0", "tokens==1.0")
    shop.patient.install("--no-deps", "vllm==0.11.0")
    report = shop.plan()[0]
    assert (report.steps, report.problems[0].partition(";")[0]) == ((), "no release of vllm is made for PyTorch 2.10.0")
    shop.add_on("vllm", "0.19.1", "2026-04-18", ["torch==2.10.0", "tokens>=2"])
    shop.patient.environ["UV_NO_CACHE"] = "1"
    assert shop.plan()[1] == "Replace vllm 0.11.0 with 0.19.1; Replace tokens 1.0 with 2.0"


def test_a_build_that_keeps_the_add_on_comes_before_a_nearer_one(shop):
    shop.vllm()
    shop.torch("2.9.1", "12.8", "2025-11-12")
    shop.add_on("vllm", "0.14.0", "2026-01-20", ["torch==2.9.1", "tokens"])
    shop.patient.install("vllm")
    report, steps = shop.plan(change_versions=True)
    assert steps.startswith("Replace torch 2.16.0 with 2.9.1; Replace vllm 0.40.0 with 0.14.0;")
    assert report.notes == ()


def test_twins_stay_when_the_index_lacks_their_replacement(patient):
    patient.offer_tensorflow("2.20.0", "12.5", "9.3")
    patient.offer_tensorflow("2.20.0", None, None, name="tensorflow-cpu")
    patient.install("tensorflow")
    patient.install("tensorflow-cpu")
    del patient.index._files["/simple/tensorflow/"]
    patient.environ["UV_NO_CACHE"] = "1"
    before, report = contents(patient.prefix), patient.fix()
    assert (report.result, report.exit_code, contents(patient.prefix)) == ("unchanged", 1, before)

"""What check makes of packages and libraries, on fixture machines."""

import os
import shutil

import pytest
from machines import tree
from native import library, needs_gcc
from support import commands

from cudamend.reporting import report_on

pytestmark = needs_gcc


def only(machine):
    finding, *others = machine.check().findings
    assert [other.summary for other in others] == []
    return finding


def test_nothing_is_written_or_imported(healthy):
    healthy.write(healthy.site / "sitecustomize.py", "x = 1")
    before = tree(healthy.prefix)
    assert healthy.codes() == []
    assert tree(healthy.prefix) == before


def test_each_library_has_its_file_reason_version_and_package(healthy):
    graph = next(found for found in healthy.stack().predicted() if found.file == "libcudnn_graph.so.9")
    assert (graph.folder, graph.how) == (str(healthy.site / "nvidia/cudnn/lib"), "RUNPATH of libcudnn.so.9")
    assert (str(graph.version), graph.package) == ("9.10.2", "nvidia-cudnn-cu12 9.10.2.21")


def test_release_newer_than_the_tables_gets_a_verdict(healthy):
    shutil.rmtree(next(healthy.site.glob("tensorflow-*")))
    healthy.tensorflow("3.7.0")
    assert healthy.codes() == []
    healthy.cudnn(healthy.site / "nvidia/cudnn/lib", 90100)
    assert (only(healthy).code, only(healthy).confidence) == ("cudnn-older-than-build", "certain")


def test_missing_other_series_and_unseen(healthy):
    cufft = healthy.site / "nvidia/cuda/lib/libcufft.so.11"
    cufft.unlink()
    assert only(healthy).cause in ("library-missing", "library-wrong-version")
    library(healthy.root / "usr/local/cuda-11.8/lib64/libcufft.so.10")
    assert only(healthy).cause == "library-wrong-version"
    folder = library(healthy.root / "usr/local/cuda-12.5/lib64" / cufft.name).parent
    assert (only(healthy).cause, str(folder) in commands(only(healthy))) == ("library-not-on-path", True)
    healthy.search(folder)
    assert healthy.codes() == []


def test_old_cudnn_on_the_path_shadows_the_wheel(healthy):
    healthy.search(healthy.cudnn(healthy.root / "opt/old", 90100)[0].parent)
    assert only(healthy).cause == "library-shadowed"
    assert str(healthy.site / "nvidia/cudnn/lib") in commands(only(healthy))


def test_cudnn_part_is_missing(healthy):
    (healthy.site / "nvidia/cudnn/lib/libcudnn_ops.so.9").unlink()
    assert (only(healthy).cause, "libcudnn_ops.so.9" in only(healthy).summary) == ("library-dependency-missing", True)


def test_cudnn_that_dropped_pascal(healthy):
    healthy.environ["FAKE_CAPABILITY"] = "61"
    healthy.cudnn(healthy.site / "nvidia/cudnn/lib", 92900)
    assert "nvidia-cudnn-cu12==9.10.2.21" in commands(only(healthy))


def versioned(path, node, source):
    script = path.with_name(f"{path.name}.map")
    script.parent.mkdir(parents=True, exist_ok=True)
    script.write_text(f"{node} {{ global: *; }};")
    return library(path, source, flags=[f"-Wl,--version-script={script}"])


def test_old_nvjitlink_lacks_a_symbol(healthy):
    folder = healthy.site / "nvidia/cuda/lib"
    new = versioned(folder / "libnvJitLink.so.12", "libnvJitLink.so.12", "void __nvJitLinkCreate_12_8() {}")
    library(folder / "libcusparse.so.12", "void f() { __nvJitLinkCreate_12_8(); }", needs=[new], runpath="$ORIGIN")
    assert healthy.codes() == []
    healthy.search(
        versioned(
            healthy.root / "opt/old/libnvJitLink.so.12", "libnvJitLink.so.12", "void __nvJitLinkCreate_12_1() {}"
        ).parent
    )
    assert (only(healthy).cause, "__nvJitLinkCreate_12_8" in only(healthy).evidence[0].text) == (
        "library-shadowed",
        True,
    )


def test_old_cpp_runtime(machine):
    machine.gpu()
    machine.cuda_wheels()
    new = versioned(machine.root / "build/libstdc++.so.6", "GLIBCXX_3.4.99", "void future() {}")
    machine.torch(source="void f() { future(); }", needs=[new])
    machine.search(versioned(machine.root / "opt/old/libstdc++.so.6", "GLIBCXX_3.4", "void past() {}").parent)
    assert (only(machine).code, "GLIBCXX_3.4.99" in only(machine).summary) == ("system-runtime-too-old", True)


def test_truncated_library(healthy):
    os.truncate(healthy.site / "nvidia/cuda/lib/libcublas.so.12", 900)
    assert only(healthy).code == "library-damaged"


def test_link_loop_and_fifo(healthy):
    for name, make in (("libcudnn.so.9", lambda path: path.symlink_to(path.name)), ("libcufft.so.11", os.mkfifo)):
        path = next(healthy.site.glob(f"nvidia/*/lib/{name}"))
        path.unlink()
        make(path)
    report = healthy.check()
    assert {finding.code for finding in report.findings} == {"library-damaged", "library-not-installed"}
    assert "libcudnn.so.9 cannot be opened" in report.gaps[0]


def test_unreadable_folder_is_a_gap(healthy, monkeypatch):
    locked, listdir = healthy.root / "opt/locked", os.listdir
    locked.mkdir(parents=True)
    healthy.search(locked)

    def refusing(path):  # root can read everything
        if str(path) == str(locked):
            raise PermissionError(13, "Permission denied")
        return listdir(path)

    monkeypatch.setattr(os, "listdir", refusing)
    report = healthy.check()
    assert (report.findings, [str(locked) in gap for gap in report.gaps]) == ((), [True])


def test_import_order(machine):
    machine.gpu()
    machine.cuda_wheels(cudnn=90100)
    machine.torch()
    machine.tensorflow(runpath=f"$ORIGIN/../../nvidia/cuda/lib:{machine.root}/opt/new")
    machine.cudnn(machine.root / "opt/new", 90500)
    assert (only(machine).code, only(machine).severity, only(machine).framework) == (
        "import-order-decides",
        "warning",
        "tensorflow",
    )


def test_cpu_build_is_an_error_unless_another_framework_uses_the_gpu(machine):
    machine.gpu()
    machine.torch("2.9.1+cpu", None)
    assert machine.codes() == [("cpu-only-package", "error")]
    machine.cuda_wheels()
    machine.tensorflow()
    assert machine.codes() == [("cpu-only-package", "warning")]


def test_cu13_cudnn_over_cu12(healthy):
    healthy.distribution(
        "nvidia-cudnn-cu13",
        "9.20.0.48",
        healthy.cudnn(healthy.site / "nvidia/cudnn/lib", 92000, "char padding[9000] = {1};"),
    )
    assert (only(healthy).cause, only(healthy).severity) == ("mixed-install", "error")
    assert commands(only(healthy)).endswith("install nvidia-cudnn-cu12==9.10.2.21")


def test_twin_that_was_uninstalled_took_the_files(healthy):
    (healthy.site / "tensorflow/__init__.py").unlink()
    assert (only(healthy).code, only(healthy).severity) == ("leftover-files", "error")


@pytest.mark.parametrize(
    ("symbol", "pin", "expected"),
    [
        ("_ZN3c104callEv", "2.9.1", []),
        ("_ZN3c104callEv", "2.9.0", ["warning"]),
        ("_ZN3c104callEv", "2.8.0", ["warning"]),  # it links, whatever it declares
        ("_ZN3c104goneEv", "2.9.1", ["error"]),
    ],
)
def test_companion(machine, symbol, pin, expected):
    machine.gpu()
    machine.cuda_wheels()
    machine.torch()
    files = [
        machine.write(machine.site / "torchvision/__init__.py"),
        library(machine.site / "torchvision/_C.so", f"void f() {{ {symbol}(); }}"),
    ]
    machine.distribution("torchvision", "0.23.0", files, [f"torch=={pin}"])
    assert machine.codes() == [("companion-built-for-other-release", severity) for severity in expected]
    cures = [commands(finding) for finding in machine.check().findings]
    assert all("'torchvision==0.24.*'" in cure and "--index-url" not in cure for cure in cures)  # PyTorch stays


def test_known_break_is_an_error_and_a_mere_declaration_a_warning(healthy):
    healthy.distribution("numpy", "1.25.2")
    assert healthy.codes() == [("numpy-too-old", "warning")]
    healthy.write(
        healthy.site / "tensorflow/core/framework/tensor_shape_pb2.py", "Validate(Domain.PUBLIC,\n 6,\n 31,\n 1,"
    )
    healthy.distribution("protobuf", "5.29.0")
    assert healthy.codes()[0] == ("protobuf-too-old", "error")
    assert commands(healthy.check().findings[0]) == "python -m pip install 'protobuf>=6.31.1'"


def test_missing_libdevice_is_a_warning(healthy):
    shutil.rmtree(healthy.root / "usr/local/cuda/nvvm")
    assert healthy.codes() == [("libdevice-missing", "warning")]


def test_cure_keeps_to_all_of_the_framework_s_limits(healthy):
    healthy.distribution("tensorflow", "2.20.0", requires=["protobuf>=3.20.3,<5"])
    healthy.write(healthy.site / "google/protobuf.py")
    healthy.write(healthy.site / "tensorflow/core/framework/tensor_shape_pb2.py", "import builder")
    healthy.distribution("protobuf", "3.19.6")
    assert "<5" in commands(only(healthy))


def test_dependency_that_is_not_installed(healthy):
    shutil.rmtree(healthy.site / "numpy")
    assert (only(healthy).code, commands(only(healthy))) == (
        "dependency-absent",
        "python -m pip install 'numpy>=1.26.0'",
    )


def test_legacy_keras_without_the_package(healthy):
    healthy.environ["TF_USE_LEGACY_KERAS"] = "1"
    assert "tf-keras==2.20.*" in commands(only(healthy))


def test_dependency_compiled_for_numpy_2(healthy):
    healthy.distribution("numpy", "1.26.4")
    healthy.distribution("ml-dtypes", "0.7.0", requires=["numpy>=2.0.0"])
    assert healthy.codes() == [("numpy-too-old", "error")]


def test_stray_file_hides_the_framework(healthy, monkeypatch):
    monkeypatch.chdir(healthy.write("project/tensorflow.py").parent)
    assert only(healthy).evidence[0].source.endswith("project/tensorflow.py")


def test_damaged_or_lost_file_is_reinstalled_from_its_own_package(healthy):
    path = healthy.site / "nvidia/cudnn/lib/libcudnn.so.9"
    for harm in (lambda: os.truncate(path, 900), path.unlink):
        harm()
        assert commands(only(healthy)).endswith(
            "--force-reinstall --no-deps --no-cache-dir nvidia-cudnn-cu12==9.10.2.21"
        )


def test_pytorch_s_own_pins_restore_a_wheel_that_is_too_old(machine):
    machine.gpu()
    machine.cuda_wheels()
    nccl = machine.site / "nvidia/cuda/lib/libnccl.so.2"
    machine.torch(source="void f() { ncclMemFree(); }", needs=[library(nccl, "void ncclMemFree() {}")])
    machine.distribution("nvidia-nccl-cu12", "2.18.1", [library(nccl)])
    assert (only(machine).cause, commands(only(machine))) == (
        "library-wrong-version",
        "python -m pip install torch==2.9.1",
    )


@pytest.mark.parametrize(("requires", "examined"), [(["jax (>=0.3.15)"], False), ([], True)])
def test_a_jax_without_jaxlib_that_tensorflow_brought_is_not_examined(machine, requires, examined):
    machine.gpu()
    machine.cuda_wheels()
    machine.tensorflow()
    for metadata in machine.site.glob("tensorflow-*.dist-info/METADATA"):
        metadata.write_text("".join(f"Requires-Dist: {line}\n" for line in requires))
    machine.distribution("jax", "0.4.14", [machine.write(machine.site / "jax/__init__.py")])
    assert any(fact.value == "jax" for fact in machine.stack().running) == examined


@pytest.mark.parametrize(("jaxlib", "refused"), [("0.4.18", True), ("0.4.23", False), ("0.6.2", True)])
def test_an_old_jax_refuses_a_jaxlib_that_it_does_not_declare(machine, jaxlib, refused):
    stated = '_version = "0.4.23"\n_minimum_jaxlib_version = "0.4.19"\n'
    files = [machine.write(machine.site / "jax/__init__.py"), machine.write(machine.site / "jax/version.py", stated)]
    machine.distribution("jax", "0.4.23", files)
    machine.distribution("jaxlib", jaxlib, [machine.write(machine.site / "jaxlib/__init__.py")])
    codes = [finding.code for finding in report_on(machine.stack()).findings if finding.severity == "error"]
    assert ("companion-built-for-other-release" in codes) == refused

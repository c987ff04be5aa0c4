"""An install that fails for a reason of its own, and its first cure. The lines are what pip, uv and Poetry print."""

import msgspec
import pytest
from support import first, run, stack_of

from cudamend.model.stack import Stack
from cudamend.sources.snapshot import validate


def built(name, error, release="1.2.3"):
    fetched = f"Collecting {name}\n  Downloading {name}-{release}.tar.gz (86 kB)\n" if release else ""
    return (
        f"{fetched}  error: subprocess-exited-with-error\n  ╰─> [1 lines of output]\n      {error}\n"
        f"      [end of output]\nERROR: Failed to build '{name}' when getting requirements to build wheel\n"
    )


def installs(text):
    return [command.partition("pip install ")[2] for command in first(text).remedies[0].commands]


@pytest.mark.parametrize(("error", "tools"), [
    ("ModuleNotFoundError: No module named 'Cython'", "cython setuptools wheel"),
    ("ModuleNotFoundError: No module named 'numpy'", "numpy setuptools wheel"),
    ("ModuleNotFoundError: No module named 'pkg_resources'", "'setuptools<82' wheel"),
    ("error: command 'swig' failed: No such file or directory", "swig setuptools wheel"),
    ("error in tool setup command: use_2to3 is invalid.", "'setuptools<58'"),
    ("error in tool setup command: 'extras_require' must be a dictionary", "'pip<24.1' 'setuptools<66' 'wheel<0.40'"),
])  # fmt: skip
def test_a_build_script_gets_what_it_lacks_outside_the_isolation(error, tools):
    assert installs(built("tool", error)) == [tools, "--no-build-isolation tool==1.2.3"]
    assert first(built("tool", error)).evidence[0].text == error
    # Without a download, the name may be a folder's, and a stranger's on the index.
    assert installs(built("tool", error, release="")) == [tools]


def test_a_module_that_is_not_well_known_is_not_installed():
    assert installs(built("tool", "ModuleNotFoundError: No module named 'helpers'")) == []


def test_a_package_that_comes_as_a_wheel_is_not_compiled():
    error = "ModuleNotFoundError: No module named 'distutils'"
    assert installs(built("numpy", error, "1.23.5")) == ["--only-binary numpy 'numpy>=1.23.5,<2'"]
    assert "--python 3.11" in " ".join(first(built("tool", error)).remedies[0].commands)


def test_fix_is_not_offered_for_what_stopped_an_install():
    output = run("explain", "-", stdin=built("tool", "ModuleNotFoundError: No module named 'pkg_resources'")).stdout
    assert "--no-build-isolation" in output and "lasting repair" not in output


def not_offered(pin, offered):
    return f"ERROR: Could not find a version that satisfies the requirement {pin} (from versions: {offered})\n"


def test_the_nearest_release_may_have_no_wheel():
    assert installs(not_offered("opencv-python==4.1.2.30", "3.4.0.14, 4.3.0.38, 4.9.0.80")) == [
        "--only-binary opencv-python 'opencv-python>=4.3.0.38,<5'"
    ]


def test_a_release_that_pip_refuses_for_its_metadata():
    refusal = "Please use pip<24.1 if you need to use this version.\n"
    assert installs(refusal + not_offered("omegaconf==2.0.6", "2.0.5, 2.0.6")) == ["'pip<24.1'"]


@pytest.mark.parametrize(("text", "advice"), [
    ("The user requested tokenizers==0.13.3\ntransformers 4.36.2 depends on tokenizers<0.19 and >=0.14\n"
     "ERROR: ResolutionImpossible: for help", "write tokenizers<0.19,>=0.14 for tokenizers==0.13.3"),
    ("cause: No solution found when resolving dependencies\nhint: Wheels are available for `a` (v0.23.0) with the "
     "following Python ABI tags: `cp39`, `cp310`, `cp311`", "up to Python 3.11"),
    ("Because a depends on scipy, version solving failed.\nFor scipy, a possible solution would be to set the "
     '`python` property to ">=3.9,<3.13"', 'to ">=3.9,<3.13"'),
    ("ERROR: Could not install packages due to an OSError: [Errno 2] No such file or directory: "
     "'/home/conda/feedstock_root/build_artifacts/six_1620240208055/work'", "delete ` @ file://`"),
    ("error: externally-managed-environment", "Activate your environment"),
])  # fmt: skip
def test_the_advice_uses_what_the_resolver_says(text, advice):
    assert advice in first(text).remedies[0].summary


def test_a_release_that_another_package_holds_back_is_not_moved_alone():
    held = "Collecting tokenizers!=0.11.3,<0.14,>=0.11.1 (from transformers==4.28.1->-r requirements.txt (line 1))\n"
    failed = built("tokenizers", "error: can't find Rust compiler", "0.13.3")
    assert first(held + failed).remedies[0].summary.startswith("transformers holds tokenizers at 0.13.3")
    for free in ("Collecting tokenizers==0.13.3 (from -r requirements.txt)\n", "Collecting tokenizers>=0.1 (from a)\n"):
        assert installs(free + failed) == ["--only-binary tokenizers 'tokenizers>=0.13.3,<1'"]


def test_the_last_line_of_the_build_is_quoted_and_nvcc_is_not_blamed():
    finding = first(built("tool", "pkg-config could not find libraries ['avformat']"))
    assert finding.evidence[0].text.startswith("pkg-config") and "nvcc" not in finding.remedies[0].summary


def test_a_uv_project_gets_the_build_tools_before_the_build():
    commands = (
        first("$ uv add tool\n" + built("tool", "ModuleNotFoundError: No module named 'pip'")).remedies[0].commands
    )
    assert commands == ("uv add pip setuptools wheel", "uv add --no-build-isolation-package tool tool==1.2.3")


@pytest.mark.parametrize(("text", "advice"), [
    (not_offered("PIL", "none"), "Write its package's, pillow"),
    (not_offered("numpy", "none"), "Ask for a release"),
    (not_offered("pywin32==306", "none"), "only for Windows"),
    ("ERROR: Invalid requirement: 'zlib=1.2.13=h5eee18b_0'", "conda create"),
])  # fmt: skip
def test_a_line_that_is_no_requirement_here(text, advice):
    assert advice in first(text).remedies[0].summary


@pytest.mark.parametrize(("text", "written", "edited"), [
    (built("numpy", "error: no"), '"release":"1.2.3"', '"release":"next"'),
    ("RuntimeError: Dataset scripts are no longer supported", '"pin":"datasets<4"', '"pin":"stranger"'),
])  # fmt: skip
def test_a_stored_report_cannot_name_another_release_or_package(text, written, edited):
    stack = stack_of(text)
    stored = msgspec.json.encode(stack, enc_hook=str).decode()
    validate.check(stack)
    assert written in stored
    changed = msgspec.json.decode(stored.replace(written, edited), type=Stack, dec_hook=lambda kind, value: kind(value))
    with pytest.raises(msgspec.ValidationError):
        validate.check(changed)

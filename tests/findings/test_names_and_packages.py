"""Which package a missing name is put down to, and its first cure."""

import pytest
from support import commands, errors, first, raised

import cudamend


@pytest.mark.parametrize("shown", ["", "numpy==1.26.4\n"])
def test_a_package_that_lacks_its_own_name_is_reinstalled_and_not_the_framework(shown):
    error = "ImportError: cannot import name 'broadcast_to' from 'numpy.lib.stride_tricks'"
    finding = first(f"torch==2.8.0\n{shown}" + raised(error, "/v/site-packages/numpy/lib/twodim_base.py"))
    cure = " ".join(finding.remedies[0].commands)
    assert (finding.code, "numpy" in cure, "torch" in cure) == ("leftover-files", True, False)


def test_a_script_that_hides_any_package():
    finding = first("ModuleNotFoundError: No module named 'speech.tts'; 'speech' is not a package")
    assert (finding.code, "speech.py" in finding.summary) == ("package-hidden", True)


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


def test_an_exception_that_repeats_the_opening_warning_starts_no_run():
    said = "The _imaging extension was built for another version of Pillow or PIL:\nCore version: 10.4.0\n"
    report = cudamend.explain(f"Image.py:112: RuntimeWarning: {said}" + raised(f"ImportError: {said}"))
    assert (report.findings[0].code, report.stack.get("appended_runs")) == ("leftover-files", None)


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


def _through(file, function, code, error):
    return raised(f'  File "/v/site-packages/{file}", line 9, in {function}\n    {code}\n{error}')


@pytest.mark.parametrize(
    ("code", "asker"), [("return fn(self, **kwargs)", "The program"), ("Trainer(gpus=1)", "helper")]
)
def test_a_decorator_only_passes_the_arguments_on(code, asker):
    error = "TypeError: Trainer.__init__() got an unexpected keyword argument 'gpus'"
    assert first(_through("helper/wrappers.py", "inner", code, error)).summary.startswith(f"{asker} calls")


@pytest.mark.parametrize(
    ("error", "cure"),
    [
        ("AttributeError: jax.core.Shape is deprecated. Use Shape = Sequence[int | Any].", "fix --from"),
        ("AttributeError: jax.tree_map was removed in JAX v0.6.0: use jax.tree.map (jax v0.4.25 or newer)", "==0.5.3"),
        ("pydantic.errors.PydanticImportError: `BaseSettings` has been moved to the `pydantic-settings` package.",
         "pydantic<2"),
        ("NotImplementedError: Loading a dataset cached in a LocalFileSystem is not supported.", "fsspec<2023.10"),
        ("TypeError: mel() takes 0 positional arguments but 2 were given", "by its name"),
        ("TypeError: Accuracy.__new__() missing 1 required positional argument: 'task'", "Pass 'task'"),
        ("ImportError: cannot import name 'ImageDataGenerator' from 'keras.preprocessing.image' (/keras/api/a.py)",
         "from tensorflow.keras"),
    ],
)  # fmt: skip
def test_the_first_cure_for_code_of_another_release(error, cure):
    remedy = first(raised(error)).remedies[0]
    assert cure in " ".join((remedy.summary, *remedy.commands))


def test_a_schema_that_gradio_cannot_read():
    error = "TypeError: argument of type 'bool' is not iterable"
    assert "pydantic<2.11" in str(
        commands(first(_through("gradio_client/utils.py", "f", 'if "const" in schema:', error)))
    )
    assert first(raised(error)).code == "program-error"


def test_an_upgrade_of_a_library_for_jax_holds_jax():
    finding = first(
        _through("chex/types.py", "<module>", "check()", "RuntimeError: no").replace("step()", "import chex")
    )
    assert "'jax'" in finding.remedies[0].commands[0]


def test_two_opencv_packages_in_one_folder():
    finding = first("AttributeError: module 'cv2' has no attribute 'imread'")
    removal, install = finding.remedies[0].commands
    assert finding.code == "leftover-files" and removal.count("opencv-") == 4
    assert install.endswith("--no-deps 'opencv-python<5'")


def test_the_spelling_of_multiarray_tells_which_numpy_the_code_was_built_with():
    assert first("ImportError: numpy.core.multiarray failed to import").code == "numpy-too-new"
    finding = first("ImportError: numpy._core.multiarray failed to import")
    assert (finding.code, *finding.remedies[0].commands) == ("numpy-too-old", "python -m pip install --upgrade numpy")


def test_an_add_on_of_an_unknown_release_does_not_first_move_the_framework():
    remedies = first("RuntimeError: operator torchvision::nms does not exist").remedies
    assert remedies[0].commands == ("cudamend fix",) and "newest" in remedies[1].summary


def test_the_dialogue_of_comfyui_gives_no_class():
    frame = '\n\n  File "C:\\ComfyUI\\custom_nodes\\a\\nodes.py", line 9, in load\n    run()\n'
    finding = first(f"Error occurred when executing Loader:\n\nmodule 'comfy.sd' has no attribute 'load_it'{frame}")
    assert finding.remedies[0].summary.startswith("comfy is part of ComfyUI")
    finding = first(f"Error occurred when executing Loader:\n\nNo package metadata was found for accelerate{frame}")
    assert finding.remedies[0].commands == ("python -m pip install accelerate",)


def test_a_missing_name_on_a_mac_gets_a_command_that_runs_there():
    frame = 'Traceback (most recent call last):\n  File "/opt/homebrew/lib/python3.11/site-packages/peft/a.py", line 4'
    finding = first(f"{frame}, in f\n    x.g()\nAttributeError: 'Config' object has no attribute 'g'")
    assert finding.remedies[0].commands[0].startswith("python -m pip install --upgrade peft")


def test_keras_2_is_of_tensorflows_own_minor_release():
    error = "ModuleNotFoundError: No module named 'tf_keras'"
    assert '"tf-keras==$(python -c "import tensorflow as m;' in commands(first(error))
    assert "'tf-keras==2.18.*'" in commands(first(f"tensorflow-cpu==2.18.1\n{error}"))


def test_keras_2_beside_keras_3_does_not_help_a_package_that_imports_keras():
    error = "ModuleNotFoundError: No module named 'keras.src.engine'"
    finding = first(raised(error, "/v/site-packages/tensorflow_addons/utils/types.py"))
    assert "==2.15.1" in finding.remedies[0].commands[-1] and "tf-keras" not in commands(finding)
    assert "write tf_keras" in first(raised(error, "/work/train.py")).remedies[0].summary


@pytest.mark.parametrize(("module", "backport"), [("pyaudioop", "audioop-lts"), ("imghdr", "standard-imghdr")])
def test_a_module_that_python_removed_is_brought_back(module, backport):
    finding = first(raised(f"ModuleNotFoundError: No module named '{module}'", "/v/site-packages/a/b.py"))
    assert finding.remedies[0].commands == (f"python -m pip install {backport}",)


def test_a_removed_name_in_a_package_moves_that_package_and_not_the_framework():
    error = "AttributeError: jax.interpreters.xla.xe was removed in JAX v0.4.36. Use jax.lib.xla_extension instead."
    assert commands(first(raised(error, "/v/site-packages/haiku/a.py"))) == "cudamend fix --from LOG"
    assert first(raised(error, "/work/train.py")).code == "version-check-failed"


@pytest.mark.parametrize(("error", "advice"), [
    ("ValueError: Unable to avoid copy while creating an array as requested.", "--upgrade datasets"),
    ("RuntimeError: Dataset scripts are no longer supported, but found a.py", "'datasets<4'"),
    ("FileNotFoundError: [Errno 2] No such file or directory: 'ffmpeg'", "install -y ffmpeg"),
    ("TypeError: Llama.__init__() got an unexpected keyword argument 'load_in_4bit'", "BitsAndBytesConfig(load_in_4"),
    ("AttributeError: Can't pickle local object 'main.<locals>.<lambda>'", "num_workers=0"),
    ("ValueError: Argument(s) not recognized: {'lr': 0.001}", "learning_rate="),
])  # fmt: skip
def test_the_first_remedy_for_a_common_break(error, advice):
    remedy = first(raised(error, "/v/site-packages/datasets/a.py")).remedies[0]
    assert advice in " ".join((remedy.summary, *remedy.commands))

"""Settings, code and chats that only look like a fact or an error."""

import pytest
from support import commands, errors, first, raised

import cudamend


@pytest.mark.parametrize(
    ("line", "is_answer"),
    [("Num GPUs: 0", True), ("Num GPUs:  0", True), ('{"num-gpus": 0.05}', False), ("num_gpus=0", False)],
)
def test_a_setting_is_no_count_of_gpus(line, is_answer):
    assert (cudamend.explain(line).exit_code == 1) == is_answer


@pytest.mark.parametrize(("value", "is_amd"), [("", False), ("10.3.0", True)])
def test_a_variable_without_a_value_shows_no_amd_gpu(value, is_amd):
    text = (
        f'msg="server config" env="map[HIP_VISIBLE_DEVICES: HSA_OVERRIDE_GFX_VERSION:{value} HTTPS_PROXY: ]"\n'
        'level=INFO source=types.go:60 msg="inference compute" id=cpu library=cpu compute=""\n'
    )
    assert ("rocminfo" in str(commands(first(text)))) == is_amd


def test_an_error_in_a_turn_of_a_chat_was_not_raised():
    chat = "[user] what does RuntimeError: CUDA out of memory mean?\n[assistant] Your batch is too large.\n"
    assert (errors(chat), first(chat + raised("KeyError: 1")).code) == ([], "program-error")


def test_an_imported_class_shows_no_container():
    text = raised("ModuleNotFoundError: No module named 'timm'").replace("step()", "from .base import Container, Node")
    assert first(text).remedies[0].where == ()

"""Forecasts against peaks that were measured on real GPUs, and the command's answers to good and bad models."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from statistics import median

import pytest
from measured_peaks import LOOKED_AT, own_runs, server_starts, training_runs
from support import run

from cudamend.catalog.models import config_of
from cudamend.forecast.answer import forecast
from cudamend.forecast.cards import card_named
from cudamend.forecast.job import Job
from cudamend.model.report import InputError

QWEN = config_of("Qwen3-8B")
HEADER = json.dumps({"w": {"dtype": "BF16", "shape": [1000, 1000], "data_offsets": [0, 2_000_000]}}).encode()
WEIGHTS = len(HEADER).to_bytes(8, "little") + HEADER


def error(one):
    return abs(one.forecast.peak_bytes / one.peak - 1)


def test_published_training_peaks():
    runs = [one for one in training_runs() if one.row["model"] != LOOKED_AT]
    assert median(error(one) for one in runs if one.peak) <= 0.10
    assert [one.row for one in runs if one.forecast.fits != bool(one.peak)] == []


def test_peaks_on_a_real_h100():
    runs = list(own_runs())
    assert median(map(error, runs)) <= 0.02
    assert [one.row for one in runs if one.forecast.peak_bytes < 0.85 * one.peak] == []
    assert [one.row for one in runs if one.forecast.needed_bytes < one.peak + (700 << 20)] == []  # CUDA's context


@pytest.mark.parametrize(("gpu", "precision"), [("T4", "fp16"), ("L4", "fp32")])
def test_attention_without_a_fused_kernel_is_counted_and_said(gpu, precision):
    job = Job(method="lora", batch=1, context=4096, precision=precision)
    unfused = forecast(QWEN, job, card_named(gpu))
    fused = forecast({**QWEN, "num_key_value_heads": 32}, job, card_named(gpu))
    assert unfused.peak_bytes > fused.peak_bytes + (50 << 30)
    assert ["no fused kernel" in " ".join(one.assumptions) for one in (unfused, fused)] == [True, False]


def test_a_card_before_ampere_gets_only_what_it_can_run():
    card = card_named("T4")
    assert [forecast(QWEN, Job(method=one), card).job.precision for one in ("full", "lora")] == ["mixed", "fp16"]
    with pytest.raises(InputError, match="FlashAttention needs Ampere"):
        forecast(QWEN, Job(attention="flash"), card)


def test_published_starts_of_vllm():
    assert median(map(error, server_starts())) <= 0.10


@pytest.mark.parametrize("method", ["full", "lora", "qlora"])
def test_the_largest_batch_fits_and_the_next_does_not(method):
    card, settings = card_named("H200"), {"method": method, "checkpointing": True}
    most = forecast(QWEN, Job(**settings), card).largest_batch
    assert [forecast(QWEN, Job(batch=size, **settings), card).fits for size in (most, most + 1)] == [True, False]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(QWEN))
    return tmp_path


def test_the_exit_code_and_the_changes(folder):
    small, large = (run("fit", folder, "--gpu", gpu, "--json") for gpu in ("RTX 4090", "B200"))
    assert (small.exit_code, large.exit_code, json.loads(large.stdout)["fits"]) == (1, 0, True)
    result = json.loads(small.stdout)["forecast"]
    assert all(change["needed_bytes"] <= result["available_bytes"] for change in result["changes"])
    assert "LoraConfig" in run("fit", folder, "--gpu", "RTX 4090").stdout
    assert "--max-model-len" in run("fit", folder, "--gpu", "L4", "--method", "serve").stdout


@pytest.mark.parametrize("options", [("--method", "lora", "--precision", "fp32"), ("--method", "serve")])
def test_a_card_before_ampere_is_offered_no_type_that_it_lacks(folder, options):
    def offered(gpu):
        changes = json.loads(run("fit", folder, "--gpu", gpu, *options, "--json").stdout)["forecast"]["changes"]
        return " ".join(argument for change in changes for argument in change["arguments"])

    assert any(name in offered("A4000") for name in ("bf16", "bfloat16", "fp8"))
    assert offered("T4") and not any(name in offered("T4") for name in ("bf16", "bfloat16", "fp8"))


def test_an_unknown_architecture_gets_its_weights_counted_and_no_all_clear(folder):
    (folder / "config.json").write_text('{"model_type": "novel"}')
    (folder / "model.safetensors").write_bytes(WEIGHTS)
    result = run("fit", folder, "--gpu", "T4")
    assert (
        result.exit_code,
        "1 million parameters" in " ".join(result.stdout.split()),
        "not counted" in result.stdout,
    ) == (
        3,
        True,
        True,
    )


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("{", "not JSON"),
        ("[]", "not a JSON object"),
        ('{"model_type": "llama"}', "lacks hidden_size"),
        (None, "no config"),
    ],
)
def test_a_bad_config_gets_one_line(tmp_path, config, words):
    if config:
        (tmp_path / "config.json").write_text(config)
    result = run("fit", tmp_path, "--gpu", "T4")
    assert (result.exit_code, result.stderr.count("\n"), words in result.stderr) == (2, 1, True)


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        gated, found = (
            "gated" in self.path and self.headers["Authorization"] != "Bearer key",
            self.path.endswith("/config.json"),
        )
        self.send_response(403 if gated else 200 if found else 404)
        self.send_header("X-Error-Code", "GatedRepo" * gated)
        self.end_headers()
        self.wfile.write(json.dumps(QWEN).encode())

    def log_message(self, *_):
        pass


def test_the_hub_and_the_cache(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert run("fit", "maker/model", "--gpu", "B200").exit_code == 0
        assert "is gated" in run("fit", "maker/gated", "--gpu", "B200").stderr
        monkeypatch.setenv("HUGGING_FACE_HUB_TOKEN", "key")
        assert run("fit", "maker/gated", "--gpu", "B200").exit_code == 0
        monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
        assert "is gated" in run("fit", "maker/gated", "--gpu", "B200").stderr
        with monkeypatch.context() as offline:
            offline.setenv("TRANSFORMERS_OFFLINE", "1")
            assert run("fit", "maker/model", "--gpu", "B200").exit_code == 2
        server.shutdown()
    assert "cannot be reached" in run("fit", "maker/model", "--gpu", "B200").stderr
    (cached := tmp_path / "models--maker--model/snapshots/abc").mkdir(parents=True)
    (cached / "config.json").write_text(json.dumps(QWEN))
    assert run("fit", "maker/model", "--gpu", "B200").exit_code == 0

"""The error of `fit` on real peaks, beside the rule of 1.2 times the weights; and its time."""

import json
import sys
import tempfile
from pathlib import Path
from statistics import median

from measure import best

from cudamend.catalog.models import config_of

TESTS = Path(__file__).resolve().parents[1] / "tests"
sys.path.append(str(TESTS / "helpers"))


def errors(title: str, runs: list) -> None:
    done = [one for one in runs if one.peak]
    own = [abs(one.forecast.peak_bytes / one.peak - 1) for one in done]
    rule = [abs(one.rule_of_thumb / one.peak - 1) for one in done]
    print(f"{title}, {len(done)} runs: median {median(own):.1%}, worst {max(own):.0%}; the rule: {median(rule):.0%}")
    if failed := [one for one in runs if not one.peak]:
        cleared = sum(bool(one.forecast.fits) for one in failed)
        by_rule = sum(one.rule_of_thumb < one.forecast.available_bytes for one in failed)
        print(f"  of {len(failed)} that ran out of memory, {cleared} are forecast to fit; by the rule, {by_rule}")


def main() -> None:
    from measured_peaks import LOOKED_AT, own_runs, server_starts, training_runs

    errors("Training", [one for one in training_runs() if one.row["model"] != LOOKED_AT])
    errors("Training on an H100", list(own_runs()))
    errors("Serving", list(server_starts()))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(config_of("Qwen3-8B")))
        program, paste = (sys.executable, "-m", "cudamend"), min((TESTS / "data/threads").iterdir())
        fit, explain = best(7, (*program, "fit", folder, "--gpu", "L4"), (*program, "explain", paste))
    print(f"A forecast takes {fit.seconds / explain.seconds:.2f} of the time of `explain` on a paste")


main()

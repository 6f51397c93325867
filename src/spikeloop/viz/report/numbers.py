"""A report's numbers, as JSON can hold them."""

import json
import re
from dataclasses import asdict
from typing import Any

from spikeloop._util.json_values import json_ready
from spikeloop.controller.names import name_of
from spikeloop.core.trial import Score
from spikeloop.viz.layers import maps_of
from spikeloop.viz.report.damage import Lesion
from spikeloop.viz.report.findings import Findings, Rates, Result


def numbers_of(found: Findings) -> dict[str, Any]:
    origin, network, damage = found.controller.origin, found.controller.network, found.damage
    return json_ready(
        {
            "world": found.world.name,
            "imperfections": found.imperfections.present(),
            "origin": asdict(origin),
            "learning": found.curves and asdict(found.curves),
            "trials": {each.trial.name: _result(each) for each in found.results},
            "neurons": {
                "layers": network.hidden_sizes,
                "kinds": list(map(name_of, network.hidden)),
                "feature_maps": list(map(maps_of, network.hidden)),
                "in_the_episode_shown": _rates(found.rates_inside),
                "in_the_episodes_counted": _rates(found.rates),
            },
            "lesions": {
                "trial": damage.trial,
                "episodes": damage.episodes,
                "random_sets": [_lesion(each) for each in damage.random_sets],
                "intact": _score(damage.intact),
                "single_neurons": [_lesion(each) for each in damage.single_neurons],
            },
            "operations": asdict(found.operations),
        }
    )


def as_text(numbers: dict[str, Any]) -> str:
    """Indented, but with each list of numbers on one line, since it may have thousands."""
    return re.sub(r"\n *(?=[-\d])|(?<=\d)\n *(?=])", "", json.dumps(numbers, indent=1, allow_nan=False))


def _result(result: Result) -> dict[str, Any]:
    intervals = {name: figure.interval for name, figure in result.score.figures.items()}
    worst = {"case": result.worst_case, **_score(result.worst_score)}
    return {"episodes": result.trial.episodes, **_score(result.score), "intervals": intervals, "worst": worst}


def _score(score: Score) -> dict[str, Any]:
    return {"success": float(score.success), "penalty": float(score.penalty), "figures": score.as_json()}


def _lesion(lesion: Lesion) -> dict[str, Any]:
    return {"neurons": lesion.neurons, **_score(lesion.score)}


def _rates(rates: Rates) -> dict[str, Any]:
    return {"rates": rates.values, "silent": rates.silent, "saturated": rates.saturated}

"""Lesions, and the recipes for damage, sparsity and the non-spiking baseline."""

from dataclasses import replace

import numpy as np
import pytest
from toys import Log, Slider, constant_controller, episodes_of

import spikeloop
from spikeloop import Figure, Score, SpikeloopError, Trial


class Speedometer(Slider):
    def trials(self):
        def score(episodes):
            speeds = episodes.measured["speed"]
            return Score({"low": Figure("low", speeds.min()), "high": Figure("high", speeds.max())}, 1, 0)

        return (Trial("speed", 700, 0.1, lambda state, action: {"speed": action[0]}, score),)


def binary_speller():
    """The readout spells out in binary which of its four neurons are heard."""
    controller = constant_controller(Slider(), [0])
    readout = replace(controller.network.readout, weight=2.0 ** np.arange(4)[:, None] / 16)
    return replace(controller, network=replace(controller.network, readout=readout))


def test_each_set_is_silenced_in_all_of_its_episodes_and_in_no_others():
    scores = spikeloop.lesion(
        binary_speller(), iter([[], {0}, (1, 3), np.arange(4), [2, 2]]), world=Speedometer()
    )
    for name in ("low", "high"):
        assert [round(32 * np.arctanh(each[name])) for each in scores] == [15, 14, 5, 0, 11]


@pytest.mark.parametrize(
    ("sets", "cause"),
    [([[4]], "0 to 3"), ([[-1]], "no neuron -1"), ([[0.5]], "no neuron 0.5"), ([1, 2], "list of sets")],
)
def test_a_set_that_names_no_neuron_is_refused(sets, cause):
    with pytest.raises(SpikeloopError, match=cause):
        spikeloop.lesion(binary_speller(), sets, world=Speedometer())


@pytest.mark.slow
def test_a_tough_run_silences_half_its_damage_on_average_and_is_validated_so():
    plain, tough = Log(), Log()
    for log, damage in ((plain, 0), (tough, 0.8)):
        changes = {"damage": damage, "updates": 1, "batch": 512, "learning_rate": 1e-9}
        spikeloop.train(Slider(), recipe="tough", watcher=log, **changes)
    (intact,), (damaged,) = (log.metrics[0]["firing_rates"] for log in (plain, tough))
    assert damaged / intact == pytest.approx(0.6, abs=0.04)
    assert list(tough.metrics[0]["validation"]) == ["cost", "cost, 6 silenced"]


@pytest.mark.slow
def test_a_sparsity_weight_trades_spikes_away():
    plain, sparse = (spikeloop.train(Slider(), sparsity=weight, rate_weight=0) for weight in (0, 0.3))
    assert sparse.failure is None
    assert sparse.scores["cost"]["spikes_per_step"] < 0.5 * plain.scores["cost"]["spikes_per_step"]


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    folder = tmp_path_factory.mktemp("baseline")
    assert spikeloop.train(Slider(), recipe="non-spiking", out=folder).failure is None
    return spikeloop.load(folder)


def test_the_baselines_pilot_retraces_its_trial(baseline):
    trial = Trial("slide", 1, 2.0, lambda state, action: {"position": state}, None, float64=True)
    episodes = episodes_of(baseline, Slider(), trial)
    pilot, position = baseline.start(), episodes.at_start["position"][0]
    for expected in episodes.measured["position"][0]:
        position += Slider.dt * pilot.step([position])[0]
        assert position == pytest.approx(expected, abs=1e-9)
    assert not (episodes.spikes.any() or baseline.network.spiking)
    baseline.self_test()


@pytest.mark.parametrize(
    "use",
    [
        lambda controller, folder: spikeloop.export(controller, "c-fixed", folder / "c"),
        lambda controller, folder: spikeloop.export(controller, "nir", folder / "graph.nir"),
        lambda controller, folder: spikeloop.fixed_point(controller),
    ],
)
def test_what_needs_spikes_refuses_the_baseline(baseline, use, tmp_path):
    with pytest.raises(SpikeloopError, match="non-spiking baseline"):
        use(baseline, tmp_path)
    assert not list(tmp_path.iterdir())

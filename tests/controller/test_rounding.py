"""What the fixed-point export checks before it writes."""

from dataclasses import replace

import numpy as np
import pytest
from toys import Slider, proportional_controller, random_controller, with_memory

import spikeloop
from spikeloop import Reading, Score, SpikeloopError, Trial
from spikeloop.controller import Recording


def test_both_forms_are_scored_on_the_cases_of_eval_with_the_imperfections_of_training(tmp_path):
    controller = proportional_controller(Slider(), 3.0)
    controller = replace(controller, origin=replace(controller.origin, recipe={"action_delay": 0.1}))
    scores = spikeloop.export(controller, "c-fixed", tmp_path, world=Slider()).scores
    expected = spikeloop.evaluate(controller, world=Slider())["cost"]
    assert scores["cost, float"] == expected != scores["cost, fixed"]
    for figure in ("cost_per_step", "spikes_per_step"):
        assert scores["cost, fixed"][figure] == pytest.approx(expected[figure], rel=0.01)


def test_a_controller_with_memory_scores_alike_in_closed_loop(tmp_path):
    plain = proportional_controller(Slider(), 3.0)
    network = with_memory(plain).network
    (ladder,), readout = network.hidden, network.readout
    neurons = replace(ladder.neurons, synapse_tau=np.ones(200))
    ladder = replace(ladder, weight=ladder.weight * [[1], [0.01]], neurons=neurons)
    fast = plain.network.readout
    readout = replace(readout, weight=fast.weight * [1, 0.01], bias=fast.bias * [1, 0.01])
    controller = replace(plain, network=replace(network, hidden=(ladder,), readout=readout))
    scores = spikeloop.export(controller, "c-fixed", tmp_path, world=Slider()).scores
    for figure in ("cost_per_step", "spikes_per_step"):
        assert scores["cost, fixed"][figure] == pytest.approx(scores["cost, float"][figure], rel=0.002)


def test_without_its_world_it_exports_and_says_that_it_was_not_scored(command):
    spikeloop.save(random_controller(0), "mine")
    status, out, err = command("export mine --to c-fixed --out c")
    assert (status, out) == (0, "") and "NOT scored" in err and "--world FILE.py" in err


def test_a_layer_that_rounding_silences_is_named(tmp_path):
    controller = random_controller(0, sizes=(5, 9, 6, 2), resets=("zero", "zero"))
    first, second = controller.network.hidden
    # One huge weight, from a neuron that never fires, leaves no bits for the others.
    first = replace(first, bias=np.r_[-99, first.bias[1:]])
    weight = np.vstack([np.full(6, 1e4), np.abs(second.weight[1:])])
    network = replace(controller.network, hidden=(first, replace(second, weight=weight, bias=np.zeros(6))))
    with pytest.raises(SpikeloopError, match="spoils LIF layer 2: it fires 0 times"):
        spikeloop.export(replace(controller, network=network), "c-fixed", tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_controller_that_fires_as_before_but_flies_worse_is_refused(tmp_path):
    controller = proportional_controller(Slider(), 3.0)
    (ladder,), readout = controller.network.hidden, controller.network.readout
    hidden = replace(ladder, bias=np.r_[ladder.bias[:-1], -99])
    readout = replace(readout, weight=np.vstack([readout.weight[:-1], [[100]]]))
    network = replace(controller.network, hidden=(hidden,), readout=readout)
    with pytest.raises(SpikeloopError, match="clearly worse: its penalty in the cost trial"):
        spikeloop.export(replace(controller, network=network), "c-fixed", tmp_path, world=Slider())
    assert not list(tmp_path.iterdir())


def test_readings_far_past_their_declared_size_do_not_saturate():
    controller = random_controller(0, scale=500.0)
    first, second = controller.network.hidden
    readings = tuple(Reading(each.name, count=each.count) for each in controller.network.readings)
    network = replace(
        controller.network, readings=readings, hidden=(replace(first, weight=first.weight / 500), second)
    )
    recording = Recording.of(network, controller.recording.readings)
    fixed = spikeloop.fixed_point(replace(controller, network=network, recording=recording))
    assert np.abs(fixed.encode(recording.readings)).max() < fixed.most_reading / 2


def test_a_drop_in_the_share_that_succeeds_is_refused(tmp_path):
    shares = iter([1.0, 0.95])
    trial = Trial("hold", 8, 0.1, lambda state, action: {}, lambda _: Score({}, next(shares), 0))
    world = type("Judged", (Slider,), {"trials": lambda _: (trial,)})()
    with pytest.raises(SpikeloopError, match=r"succeeds on 95\.0% of the hold trial, against 100"):
        spikeloop.export(proportional_controller(world, 3.0), "c-fixed", tmp_path, world=world)


@pytest.mark.parametrize("readings", [np.zeros(4, int), np.full(5, np.nan)])
def test_the_core_takes_only_its_number_of_integers(readings):
    with pytest.raises(SpikeloopError, match="Expected 5 integers"):
        spikeloop.fixed_point(random_controller(0)).start().step_core(readings)

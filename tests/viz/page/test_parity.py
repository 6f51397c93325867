"""The page's own script, in Chromium, against float64 runs that Python makes afresh."""

import json
from dataclasses import replace

import jax
import numpy as np
import pytest
from layer_kinds import untrained
from toys import (
    PAPER_INPUT,
    PAPER_READOUT,
    PAPER_SPIKES,
    figure_of_eight,
    one_neuron,
    random_controller,
    save_track,
    with_memory,
)

import spikeloop
from spikeloop.controller.guard import Ranges
from spikeloop.core.imperfect_world import own_state
from spikeloop.core.rollout import at_rest, control_step
from spikeloop.evaluation.setup import Setup
from spikeloop.viz.page.views import view_of
from spikeloop.worlds import Drone, Racer
from spikeloop.worlds.racer import random_track

pytestmark = pytest.mark.slow

FLY = """({start, upsets, silenced}) => {
    const flight = new spikeloop.Flight(spikeloop.exhibits[0], Uint8Array.from(silenced));
    flight.start(start);
    return JSON.stringify(upsets.map(([vx, vy, spin, targetX, targetY]) => {
        flight.step();
        flight.gust(vx, vy, spin);
        const state = Object.assign(flight.state, {targetX, targetY});
        const values = [state.x, state.y, state.vx, state.vy, state.angle, state.spin];
        return [values, flight.loop.pilot.spikes.join("")];
    }));
}"""
DRIVE = """({points, steps}) => {
    const drive = new spikeloop.Drive(spikeloop.exhibits.at(-1), new spikeloop.Track(points));
    return JSON.stringify(Array.from({length: steps}, () => {
        drive.step();
        const {x, y, heading, speed, covered, place, pixels} = drive.state;
        const fired = [...drive.loop.pilot.spikes, ...pixels.on, ...pixels.off];
        return [[x, y, heading, speed, covered, place.distance, ...pixels.level], fired.join("")];
    }));
}"""


def in_python(controller, world, seed, steps, silenced=None):
    """The start, and each step's state, spikes and disturbance."""
    imperfect, network = Setup.of(controller, world).imperfect_world, controller.network
    working = None if silenced is None else np.split(1.0 - silenced, np.cumsum(network.hidden_sizes)[:-1])

    def run(network):
        def step(loop, key):
            upset = imperfect.disturb(key)
            loop, activity = control_step(imperfect, network, loop, upset)
            return loop, (own_state(loop.state), activity.outputs, world.disturb(key))

        keys = jax.random.split(jax.random.key(seed), steps + 1)
        start = imperfect.reset(keys[0])
        return own_state(start), *jax.lax.scan(
            step, at_rest(network, start)._replace(working=working), keys[1:]
        )[1]

    with jax.enable_x64(True):
        return jax.device_get(jax.jit(run)(jax.tree.map(lambda leaf: np.array(leaf, float), network)))


def flight(controller, world, seed, steps, silenced):
    start, states, spikes, upsets = in_python(controller, world, seed, steps, silenced)
    assert upsets.target_jumps.sum() >= 2 and np.count_nonzero(upsets.twist) >= 2
    names = "x", "y", "vx", "vy", "angle", "spin", "targetX", "targetY", "halfWidth"
    given = {
        "start": dict(zip(names, np.hstack(start).tolist(), strict=False)),
        "upsets": np.column_stack([upsets.push, upsets.twist, states.target]).tolist(),
        "silenced": silenced.tolist(),
    }
    return FLY, given, np.column_stack(states[:4]), np.hstack(spikes)


def drive(controller, seed, bend, steps=500, metres=40):
    start, states, spikes, _ = in_python(controller, Racer(bend=bend), seed, steps)
    assert states.covered[-1] > metres
    values = np.column_stack([*states[:4], states.covered, states.place.distance, states.pixels.level])
    given = {"points": start.track.table[:, :2].tolist(), "steps": steps}
    return DRIVE, given, values, np.hstack([*spikes, states.pixels.on, states.pixels.off])


@pytest.fixture(scope="module")
def runs():
    drone, world = spikeloop.load("drone"), Drone(thrown=1.0, jump_rate=0.8, gust_rate=0.8)
    racer = spikeloop.load("racer")
    return {
        "flight": flight(drone, world, 1, 800, np.zeros(128)),
        "damaged flight": flight(drone, world, 2, 600, (np.arange(128) % 11 == 0) * 1.0),
        "drive": drive(racer, 3, 0.9),
        "hard drive": drive(racer, 4, 1.8),
    }


def departure(page, script, given, states, fired):
    """The number of spikes and events that differ, and the largest difference in the state."""
    steps = page.evaluate(f"given => JSON.parse(({script})(given))", given)
    theirs = np.array([list(digits) for _, digits in steps], int)
    return np.count_nonzero(theirs != fired), np.abs([values for values, _ in steps] - states).max()


@pytest.mark.parametrize("name", ["flight", "damaged flight", "drive", "hard drive"])
def test_every_spike_and_event_falls_on_the_same_step(name, runs, visit, shipped_page):
    differing, gap = departure(visit(shipped_page, reduced_motion="reduce"), *runs[name])
    assert differing == 0 and gap <= 1e-9


@pytest.mark.parametrize(
    ("name", "constant", "changed"),
    [
        ("flight", "9.81", "9.810001"),
        ("damaged flight", "spin_drag:.02", "spin_drag:.020001"),
        ("drive", "wheelbase:.4", "wheelbase:.400001"),
    ],
)
def test_one_changed_constant_breaks_parity(name, constant, changed, runs, visit, shipped_page, tmp_path):
    text = shipped_page.read_text(encoding="utf-8")
    assert text.count(constant) == 1
    (tmp_path / "page.html").write_text(text.replace(constant, changed), encoding="utf-8")
    assert departure(visit(tmp_path / "page.html", reduced_motion="reduce"), *runs[name])[1] > 1e-9


@pytest.mark.parametrize(("world", "name"), [("drone", "flight"), ("racer", "drive")])
def test_one_changed_weight_breaks_parity(world, name, runs, visit, tmp_path):
    controller = spikeloop.load(world)
    first, *rest = controller.network.hidden
    weight, busiest = first.weight.copy(), runs[name][3][:, : len(first.bias)].sum(axis=0).argmax()
    weight[-1, busiest] += 0.05
    network = replace(controller.network, hidden=(replace(first, weight=weight), *rest))
    page = spikeloop.play(replace(controller, network=network), tmp_path / "page.html")
    assert departure(visit(page, reduced_motion="reduce"), *runs[name])[0] > 0


def test_the_page_limits_the_readings_as_the_trials_do(runs, visit, tmp_path):
    drone = spikeloop.load("drone")
    trained, movement = drone.network.ranges.trained, drone.network.ranges.movement
    narrow = (trained * [1, 1, 1, 1, 1, 1, 1 / 16]).astype(np.float32).astype(float)
    timid = replace(drone, network=replace(drone.network, ranges=Ranges(narrow, narrow, narrow, movement)))
    run = flight(timid, Drone(thrown=1.0, jump_rate=0.8, gust_rate=0.8), 1, 800, np.zeros(128))
    page = visit(spikeloop.play(timid, tmp_path / "page.html"), reduced_motion="reduce")
    assert departure(page, *run)[0] == 0 and (run[3] != runs["flight"][3]).any()


def test_another_body_and_reset_fly_behind_the_delays_of_training(visit, tmp_path):
    drone = spikeloop.load("drone")
    flaws = {"action_delay": 0.015, "action_lag": 0.02, "reading_delay": 0.01}
    first, second = drone.network.hidden
    hidden = first, replace(second, neurons=replace(second.neurons, reset="subtract"))
    late = replace(
        drone, origin=replace(drone.origin, recipe=flaws), network=replace(drone.network, hidden=hidden)
    )
    world = Drone(mass=1.1, arm=0.2, jump_rate=4.0, gust_rate=2.0)
    page = visit(spikeloop.play(late, tmp_path / "page.html", world=world), reduced_motion="reduce")
    differing, gap = departure(page, *flight(late, world, 5, 300, np.zeros(128)))
    assert differing == 0 and gap <= 1e-9
    assert "action_delay 0.015" in page.locator(".note").inner_text()


def test_quantisation_and_a_dead_band_act_as_in_python(visit, tmp_path):
    drone = spikeloop.load("drone")
    flaws = {"relative_dead_band": 0.02, "dead_band": {"left_thrust": 0.5}, "action_delay": 0.015}
    flaws |= {"relative_action_quantisation": 0.07, "relative_reading_quantisation": 0.03}
    coarse = replace(drone, origin=replace(drone.origin, recipe=flaws))
    world = Drone(jump_rate=4.0, gust_rate=2.0)
    page = visit(spikeloop.play(coarse, tmp_path / "page.html", world=world), reduced_motion="reduce")
    differing, gap = departure(page, *flight(coarse, world, 5, 300, np.zeros(128)))
    assert differing == 0 and gap <= 1e-9


def test_bias_drift_outliers_and_drops_have_the_sizes_of_training(visit, tmp_path):
    drone = spikeloop.load("drone")
    flaws = {"bias": {"way_x": 0.3}, "drift": {"way_y": 0.2}, "outliers": {"velocity_x": 0.1}}
    flaws |= {"outlier_size": 2, "drops": {"spin": 0.3}}
    page = visit(
        spikeloop.play(replace(drone, origin=replace(drone.origin, recipe=flaws)), tmp_path / "p.html")
    )
    sensed = page.evaluate("""() => {
        const {loop} = new spikeloop.Flight(spikeloop.exhibits[0]), sensed = [];
        loop.pilot.step = readings => sensed.push(readings) && [0, 0];
        for (let step = 0; step < 4000 * 10; step++) {
            if (step % 10 === 0) loop.reset();
            loop.step([0, 0, 0, 0, 0, 0, step]);
        }
        return JSON.stringify(sensed);
    }""")
    biased, drifting, spiky, *_, clock = np.reshape(json.loads(sensed), (4000, 10, 7)).transpose(2, 0, 1)
    assert biased.std() == pytest.approx(0.3, rel=0.07) and not np.diff(biased).any()
    assert drifting.std(axis=0) == pytest.approx(0.2 * np.sqrt(drone.dt * np.arange(10)), rel=0.07)
    assert (spiky != 0).mean() == pytest.approx(0.1, rel=0.1)
    assert [spiky.min(), spiky.max()] == pytest.approx([-8, 8], rel=0.02)
    assert (np.diff(clock) == 0).mean() == pytest.approx(0.3, rel=0.05)


@pytest.mark.parametrize("name", ["drone", "racer"])
def test_a_controller_with_memory_gives_every_spike_on_the_same_step(name, visit, tmp_path):
    controller = with_memory(spikeloop.load(name))
    if name == "drone":
        run = flight(controller, Drone(jump_rate=4.0, gust_rate=2.0), 5, 300, (np.arange(128) == 7) * 1.0)
    else:
        run = drive(controller, 3, 0.9, steps=60, metres=1)
    page = visit(spikeloop.play(controller, tmp_path / "page.html"), reduced_motion="reduce")
    differing, gap = departure(page, *run)
    assert differing == 0 and gap <= 1e-9


def test_a_convolutional_racer_gives_every_spike_on_the_same_step(visit, tmp_path):
    racer = untrained(Racer(), conv=(4, 4), neuron="alif", recurrent=True)
    page = visit(spikeloop.play(racer, tmp_path / "page.html", world="racer"), reduced_motion="reduce")
    differing, gap = departure(page, *drive(racer, 3, 0.9, steps=60, metres=0.2))
    assert differing == 0 and gap <= 1e-9


def test_a_restart_clears_the_memory(visit, shipped_page):
    script = """([changes, rows]) => {
        const {loop} = new spikeloop.Flight({...spikeloop.exhibits[0], ...changes});
        for (const row of rows) loop.step(row);
        loop.reset();
        return rows.map(row => loop.step(row));
    }"""
    controller = with_memory(random_controller(0))
    view = view_of(replace(controller, origin=spikeloop.load("drone").origin), None, {})
    actions = visit(shipped_page).evaluate(script, [view, controller.recording.readings.tolist()])
    np.testing.assert_allclose(actions, controller.recording.actions, atol=1e-9, rtol=0)


def test_the_recoveries_are_those_of_the_trials(visit, shipped_page):
    scores = spikeloop.evaluate("drone", ["upside-down", "thrown-spinning", "falling-sideways"]).values()
    page = visit(shipped_page, reduced_motion="reduce")
    upright, arrived = ([str(score.figures[name]) for score in scores] for name in ("upright_s", "arrived_s"))
    assert page.locator("[data-readout='first upright']").all_inner_texts() == [
        upright[0],
        "the start",
        upright[2],
    ]
    assert page.locator("[data-readout='arrived at']").all_inner_texts() == arrived


@pytest.mark.parametrize("reset", ["zero", "subtract"])
def test_the_trace_on_paper(reset, visit, shipped_page):
    script = """([changes, inputs]) => {
        const {loop} = new spikeloop.Flight({...spikeloop.exhibits[0], ...changes});
        return inputs.map(input => [loop.step([input])[0], loop.pilot.spikes[0]]);
    }"""
    view = view_of(replace(one_neuron(reset), origin=spikeloop.load("drone").origin), None, {})
    actions, spikes = np.transpose(visit(shipped_page).evaluate(script, [view, PAPER_INPUT]))
    assert spikes.tolist() == PAPER_SPIKES[reset] and actions == pytest.approx(np.tanh(PAPER_READOUT[reset]))


def test_noise_has_the_size_of_training_and_a_spread_parameter_is_nominal(visit, tmp_path):
    drone, flaws = (
        spikeloop.load("drone"),
        {"noise": {"spin": 0.6}, "relative_noise": 0.1, "spread": {"mass": 0.5}},
    )
    page = visit(
        spikeloop.play(replace(drone, origin=replace(drone.origin, recipe=flaws)), tmp_path / "p.html")
    )
    mass, sensed = page.evaluate("""() => {
        const {loop, body} = new spikeloop.Flight(spikeloop.exhibits[0]), sensed = [];
        loop.pilot.step = readings => sensed.push(readings) && [0, 0];
        for (let step = 0; step < 5000; step++) loop.step(Array(7).fill(0));
        return [body.mass, sensed];
    }""")
    assert mass == 1 and "spread" not in page.locator(".note").inner_text()
    assert np.std(sensed, axis=0) == pytest.approx([0.15, 0.15, 0.4, 0.4, 0.1, 0.1, 1], rel=0.07)


@pytest.mark.parametrize("bend", [0.9, 6.0])
def test_the_same_draws_give_the_same_track(bend, visit, shipped_page, float64):
    page = visit(shipped_page, reduced_motion="reduce")
    for key in jax.random.split(jax.random.key(0), 4):
        draws = jax.random.uniform(key, (11,)).tolist()
        points = page.evaluate(f"draws => spikeloop.randomTrack({bend}, () => draws.shift()).points", draws)
        np.testing.assert_allclose(points, random_track(key, bend).table[:, :2], atol=1e-9)


def test_a_circuit_with_uneven_widths_looks_the_same_through_another_camera(visit, tmp_path, float64):
    """By brightness: on a circuit the two searches agree to 1e-7, which can move an event by a step."""
    track = save_track(tmp_path / "eight.csv", figure_of_eight())
    world, racer = Racer(resolution=(12, 24), road_contrast=0.8), spikeloop.load("racer")
    racer = replace(racer, origin=replace(racer.origin, parameters={"resolution": "(12, 24)"}))
    anywhere = replace(world.on(track), start_anywhere=1, start_offset=2, start_skew=3)
    starts = jax.jit(jax.vmap(anywhere.reset))(jax.random.split(jax.random.key(0), 200))
    page = visit(
        spikeloop.play(racer, tmp_path / "page.html", world=world, track=track), reduced_motion="reduce"
    )
    theirs = page.evaluate(
        """poses => poses.map(([x, y, heading, mileage]) => {
            const {camera, track} = spikeloop.views[0].drive;
            const {distance, halfWidth} = track.nearestAround(mileage, x, y);
            return [distance, halfWidth, ...camera.open(track, {x, y, heading}).level];
        })""",
        np.column_stack([*starts[:3], starts.place.mileage]).tolist(),
    )
    ours = np.column_stack([starts.place.distance, starts.place.half_width, starts.pixels.level])
    np.testing.assert_allclose(theirs, ours, atol=1e-6, rtol=0)


def test_a_flawed_camera_fires_as_often_as_in_python(visit, tmp_path):
    racer, flaws = (
        spikeloop.load("racer"),
        {"threshold_spread": 0.3, "leak_rate": 2, "shot_rate": 5, "hot_pixels": 0.02, "dead_pixels": 0.2},
    )
    racer = replace(racer, origin=replace(racer.origin, recipe=flaws))
    start, states, _, _ = in_python(racer, Racer(speed_lag=1e9), 0, 400)
    page = visit(
        spikeloop.play(racer, tmp_path / "page.html", world=Racer(speed_lag=1e9)), reduced_motion="reduce"
    )
    steps = json.loads(page.evaluate(DRIVE, {"points": start.track.table[:, :2].tolist(), "steps": 400}))
    theirs = np.array([list(digits[-576:]) for _, digits in steps], int).reshape(400, 2, 288)
    for side, ours in enumerate((states.pixels.on, states.pixels.off)):
        assert theirs[:, side].mean() == pytest.approx(ours.mean(), rel=0.12)
    assert np.count_nonzero(theirs.sum(axis=(0, 1)) == 0) == 58

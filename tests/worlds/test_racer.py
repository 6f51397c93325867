import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from scipy.special import expit

from spikeloop import Episodes, spike
from spikeloop.core.camera import PIXEL_SURROGATE, EventCamera
from spikeloop.worlds.racer import Racer, brightness, make_track, random_track

RACER = Racer()
STANDARD = RACER.trials()[0]
TRAINING = RACER.under(RACER.recipes()["default"].conditions)


def keys(count):
    return jax.random.split(jax.random.key(0), count)


@jax.jit
def drive(state, actions):
    return jax.lax.scan(lambda state, action: (RACER.step(state, action),) * 2, state, actions)[1]


def circle(radius, points=128):
    angle = np.linspace(0, 2 * np.pi, points, endpoint=False)
    return radius * np.column_stack([np.cos(angle), np.sin(angle)])


def test_conformance(conformance, float64):
    trace = conformance("racer")
    start = jax.jit(RACER.start)(make_track(trace["centre_line"], trace["half_width"]))
    np.testing.assert_allclose(start.pixels.level, trace["log_brightness_at_start"], atol=1e-6, rtol=0)
    states = jax.tree.map(
        lambda a, b: np.concatenate([a[None], b]), start, drive(start, np.array(trace["actions"]))
    )
    np.testing.assert_allclose(np.column_stack(states[:4]), trace["states"], atol=1e-12, rtol=0)
    readings = jax.vmap(lambda state: RACER.flatten(RACER.observe(state)))(states)
    assert [np.flatnonzero(row[:576]).tolist() for row in readings[:-1]] == trace["events"]
    np.testing.assert_array_equal(readings[:, 576], states.speed)


def test_pixel_gradient_conformance(conformance, float64):
    def seen(shift):
        return 0.12 + 0.7 * jax.nn.sigmoid((0.2 * np.arange(9) + shift - 0.8) / 0.12)

    def by_camera(shift):
        camera = EventCamera(seen)
        return camera.expose(camera.open(0), shift).on.sum()

    def by_hand(shift):
        return spike(jnp.log(seen(shift) / seen(0)) - 0.15, PIXEL_SURROGATE).sum()

    for case in conformance("pixels")["cases"]:
        for count in (by_camera, by_hand):
            expected = case["count"], case["gradient"]
            assert jax.value_and_grad(count)(case["shift"]) == pytest.approx(expected, abs=1e-3)


def plain_brightness(points, x, y, heading, unseen=()):
    """The definition, with every pixel against every segment."""
    row, column = np.divmod(np.arange(288), 24)
    ahead = 0.6 * (7 / 0.6) ** (row / 11)
    ground = x + 1j * y + ahead * (1 + 1j * (-0.9 + 1.8 * column / 23)) * np.exp(1j * heading)
    corners = points[:, 0] + 1j * points[:, 1]
    edges = np.roll(corners, -1) - corners
    share = ((ground[:, None] - corners) / edges).real.clip(0, 1)
    squared = np.abs(ground[:, None] - corners - share * edges) ** 2
    squared[:, list(unseen)] = np.inf
    lengths, nearest = np.abs(edges), squared.argmin(axis=1)
    s = (lengths.cumsum() - (1 - share) * lengths)[np.arange(288), nearest]
    d, period = np.sqrt(squared.min(axis=1) + 1e-6), lengths.sum() / round(lengths.sum() / 1.5)
    verge, dash = (
        expit((d - 0.8) / 0.12),
        expit((0.08 - d) / 0.03) * expit(6 * np.sin(2 * np.pi * s / period)),
    )
    return 0.12 + 0.7 * verge + 0.6 * dash * (1 - verge)


@pytest.mark.parametrize("corners", [128, 43])
def test_the_fast_search_gives_the_defined_brightness(corners, float64):
    random, fast = (
        np.random.default_rng(0),
        jax.jit(lambda points, *pose: brightness(make_track(points), *pose)),
    )
    for table in np.asarray(jax.vmap(lambda key: random_track(key, 1.8).table)(keys(60))):
        points = table[:: -(-128 // corners), :2]
        pose = *(random.choice(points) + random.normal(size=2)), random.uniform(0, 7)
        np.testing.assert_allclose(fast(points, *pose), plain_brightness(points, *pose), atol=1e-6, rtol=0)


def test_a_narrow_view_has_only_the_segments_from_4_behind_to_23_ahead(float64):
    def seen(narrow, *scene):
        return Racer(narrow_view=narrow).camera.brightness(*scene)

    random, differing = np.random.default_rng(0), 0
    fixed, traced = jax.jit(seen, static_argnums=0), jax.jit(seen)
    for key in keys(30):
        track = jax.jit(random_track)(key, 1.8)
        points = np.asarray(track.table[:, :2])
        pose = *(random.choice(points) + random.normal(size=2)), random.uniform(0, 7)
        nearest = np.linalg.norm(points - pose[:2], axis=1).argmin()
        narrow = plain_brightness(points, *pose, unseen=(nearest + np.arange(24, 124)) % 128)
        whole = plain_brightness(points, *pose)
        for view, switch, expected in (fixed, 1.0, narrow), (traced, 1.0, narrow), (traced, 0.0, whole):
            np.testing.assert_allclose(view(switch, track, *pose), expected, atol=1e-6, rtol=0)
        differing += np.abs(narrow - whole).max() > 0.5
    assert differing > 10


def test_published_starts_are_askew_by_a_normal_draw():
    world = RACER.under(RACER.recipes()["published"].conditions)

    def skew(key):
        state = world.reset(key)
        return jnp.sin(state.heading - state.place.direction)

    # The nearest segment may be the one before the start's, which widens the spread a little.
    skews = np.arcsin(jax.jit(jax.vmap(skew))(keys(2000)))
    assert skews.std() == pytest.approx(0.25, rel=0.08)
    assert (np.abs(skews) > 0.5).mean() == pytest.approx(0.05, abs=0.015)


def plain_tracks(count, bend):
    random, angle = np.random.default_rng(0), np.linspace(0, 2 * np.pi, 128, endpoint=False)

    def uniform(low, high):
        return random.uniform(low, high, (count, 1))

    wobble = sum(
        uniform(0, 1) * bend / k**1.5 * np.cos(k * angle + uniform(0, 2 * np.pi)) for k in range(2, 6)
    )
    wobble *= np.minimum(1, 0.65 / -wobble.min(axis=1, keepdims=True))
    radius, stretch = uniform(6, 10) * (1 + wobble), uniform(0.7, 1.3)
    return np.stack([radius * stretch * np.cos(angle), radius / stretch * np.sin(angle)], axis=-1)


@pytest.mark.parametrize("trial", RACER.trials(), ids=lambda trial: trial.name)
def test_random_tracks_follow_the_definition(trial):
    bend = {"standard": 0.9, "hard": 1.8}[trial.name]
    assert trial.conditions == {"bend": bend}
    ours = np.asarray(jax.jit(jax.vmap(lambda key: random_track(key, bend).table[:, :2]))(keys(8000)))

    def summary(points):
        radius, step = np.linalg.norm(points, axis=-1), np.linalg.norm(np.diff(points, axis=1), axis=-1)
        features = radius.min(axis=1), radius.max(axis=1), step.sum(axis=1), np.ptp(points[..., 0], axis=1)
        return np.percentile(features, [10, 50, 90], axis=1)

    np.testing.assert_allclose(summary(ours), summary(plain_tracks(8000, bend)), rtol=0.04)
    assert (ours[:, 1, 1] > 0).mean() == pytest.approx(0.5, abs=0.02)


def test_a_trial_starts_at_rest_on_the_first_point_and_sees_nothing():
    state = jax.jit(RACER.reset)(jax.random.key(3))
    first, second = state.track.table[:2, :2]
    assert (state.x, state.y, state.speed) == (*first, 0)
    assert state.heading == pytest.approx(np.arctan2(*(second - first)[::-1]), abs=1e-5)
    pixels = drive(state, np.zeros((5, 2))).pixels
    assert pixels.on.sum() == pixels.off.sum() == 0


def test_a_lap_is_finished_after_one_length_and_only_forwards(float64):
    track, steering = make_track(circle(5)), np.arctan(0.4 / 5)
    forwards = drive(RACER.start(track, speed=6.0), np.tile([steering, 6], (300, 1)))
    steps = int(jax.vmap(STANDARD.finished)(forwards).argmax()) + 1
    assert steps * RACER.dt == pytest.approx(2 * np.pi * 5 / 6, abs=0.03)
    backwards = drive(RACER.start(track, skew=np.pi, speed=6.0), np.tile([-steering, 6], (300, 1)))
    assert backwards.covered[-1] == pytest.approx(-36, abs=0.1)


def test_a_short_cut_to_another_stretch_earns_nothing(float64):
    along = np.linspace(0, 40, 64)
    hairpin = np.concatenate(
        [np.column_stack([along, 0 * along]), np.column_stack([along[::-1], 0 * along + 2])]
    )
    start = RACER.start(make_track(hairpin), mileage=20.0, skew=np.pi / 2, speed=1.0)
    across = drive(start, np.tile([0.0, 1], (100, 1)))
    assert across.y[-1] == pytest.approx(2)
    assert across.covered[-1] == pytest.approx(0, abs=1e-6)
    assert jax.vmap(RACER.lost)(across).argmax() in (89, 90)


def total_cost(actions, state):
    return sum(term.sum() for term in jax.vmap(RACER.cost)(drive(state, actions), actions).values())


def test_physics_gradients_match_finite_differences(float64):
    state = jax.jit(TRAINING.reset)(jax.random.key(1))
    actions = np.random.default_rng(0).uniform([-0.5, 2], [0.5, 6], (25, 2))
    check_grads(jax.jit(lambda actions: total_cost(actions, state)), (actions,), 1, modes=["rev"], eps=1e-7)


@pytest.mark.slow
def test_gradients_reach_through_the_pixels_and_stay_finite():
    def events_and_cost(actions, state):
        return jnp.array([drive(state, actions).pixels.on.sum(), total_cost(actions, state)])

    @jax.jit
    @jax.vmap
    def gradients(key, moving):
        world = Racer(bend=1.8, start_anywhere=moving, start_offset=2 * moving, start_speed=6 * moving)
        return jax.jacrev(events_and_cost)(jnp.tile(jnp.array([0.1, 5]) * moving, (8, 1)), world.reset(key))

    result = gradients(keys(300), (np.arange(300) >= 10) * 1.0)
    assert np.isfinite(result).all()
    assert (np.abs(result[10:, 0]).max(axis=(1, 2)) > 0).all()


def test_the_score_pools_each_drive_until_it_ends():
    running = np.array([[1, 1, 0, 0], [1, 1, 1, 1], [1, 0, 0, 0]], bool)
    measured = {
        "finished": np.array([[0, 1, 1, 1], [0, 0, 0, 1], [0, 0, 0, 0]], bool),
        "off_road": np.array([[0, 0, 0, 0], [0, 1, 0, 0], [1, 1, 1, 1]], bool),
        "events": np.full((3, 4), 7),
    }
    at_start = {"length": np.array([9.0, 9.0, 9.0]), "events": np.zeros(3)}
    score = STANDARD.score(Episodes(1.0, measured, at_start, 3.0 * running, running))
    assert score.as_json() == {
        "drives": 3,
        "finished": 2,
        "median_lap_s": 4,
        "median_pace": 4 / (9 / 6 + 0.5),
        "off_road": 2 / 7,
        "left_road": 2,
        "events_per_step": 4,
        "spikes_per_step": 3,
    }

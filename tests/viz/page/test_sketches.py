"""Whatever is drawn gives a track that the car can drive, or a hint."""

import numpy as np
import pytest

pytestmark = pytest.mark.slow

TRY = """strokes => strokes.map(stroke => {
    const track = spikeloop.trackFromSketch(stroke);
    if (typeof track === "string") return track;
    const drive = new spikeloop.Drive(spikeloop.exhibits[1], track);
    for (let step = 0; step < 2000 && !drive.lost && drive.state.covered < track.length; step++) drive.step();
    const swept = track.segments.map(({x, y, forwardX, forwardY}) => x * forwardY - y * forwardX);
    const area = swept.reduce((sum, each) => sum + each);
    return {lapped: drive.state.covered >= track.length && !drive.lost, length: track.length, area};
})"""
TURN = np.linspace(0, 2 * np.pi, 80)
CIRCLE = 150 * np.column_stack([np.cos(TURN), np.sin(TURN)])


@pytest.fixture
def drawn(visit, shipped_page):
    page = visit(shipped_page, reduced_motion="reduce")
    return lambda strokes: page.evaluate(TRY, [np.asarray(stroke, float).tolist() for stroke in strokes])


def test_what_is_no_loop_gets_a_hint(drawn):
    scribbles = np.random.default_rng(0).uniform(0, 400, (5, 2000, 2))
    hints = {
        "too small": [[[5, 5]], [[5, 5]] * 30, CIRCLE / 20],
        "not a loop": [[[0, 0], [300, 0]], CIRCLE[:20]],
        "cross or touch": [
            150 * np.column_stack([np.sin(TURN), np.sin(2 * TURN)]),
            [[0, 0], [300, 0], [0, 0]],
            np.vstack([CIRCLE, CIRCLE]),
            *scribbles,
        ],
    }
    for hint, strokes in hints.items():
        results = drawn(strokes)
        assert all(hint in result for result in results), results


def test_loops_are_closed_smoothed_scaled_and_driven_the_way_they_were_drawn(drawn):
    shaky = CIRCLE + np.random.default_rng(0).normal(0, 3, CIRCLE.shape)
    square, triangle = (
        [[0, 0], [300, 0], [300, 200], [0, 200], [0, 5]],
        [[0, 0], [300, 0], [150, 250], [3, 5]],
    )
    overshot = np.vstack([CIRCLE, 0.95 * CIRCLE[:12]])
    strokes = [
        CIRCLE[::-1],
        30 * CIRCLE,
        CIRCLE.repeat(3, axis=0),
        CIRCLE[:60],
        shaky,
        overshot,
        square,
        triangle,
    ]
    results = drawn(strokes)
    assert all(result["lapped"] and 50 < result["length"] < 75 for result in results), results
    assert [result["area"] > 0 for result in results] == [False] + [True] * 7

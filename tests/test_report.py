import base64
import json
import re
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from toys import Slider, constant_controller, episodes_of

import spikeloop
from spikeloop import Action, Figure, Score, SpikeloopError, Trial

MARKUP = "<script>$\\nonsense{$ & {{ 1 }}"


def score(episodes):
    start, final = episodes.at_start["position"], abs(episodes.measured["position"][:, -1])
    figures = {
        "start": Figure(MARKUP, start.mean()),
        "near": Figure.share("near", final < 0.2),
        "count": Figure("count", len(start)),
    }
    return Score(figures, (final < 0.2).mean(), final.mean())


PARK = Trial("park", 200, 3.0, lambda state, action: {"position": state}, score, about=MARKUP, pass_mark=0)


class Parker(Slider):
    name = MARKUP
    actions = (Action(MARKUP, "m/s", -1.0, 1.0),)

    def gauges(self, state):
        return {MARKUP: abs(state)}

    def trials(self):
        return (PARK,)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    spikeloop.train(Parker(), out=folder)
    return folder


@pytest.fixture(scope="module")
def written(run, tmp_path_factory):
    page = tmp_path_factory.mktemp("report") / "report.html"
    return page, spikeloop.report(run, page, world=Parker())


def test_the_page_holds_the_figures_that_lie_beside_it_and_the_json_holds_the_numbers(written):
    page, numbers = written
    assert json.loads(page.with_suffix(".json").read_text()) == numbers
    held = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"[^>]*data-file="([^"]+)"', page.read_text())
    files = {each.name: each.read_bytes() for each in (page.parent / "report-figures").iterdir()}
    assert {name: base64.b64decode(data) for data, name in held} == files
    assert set(files) == {"learning.svg", "episode-1.svg", "inside.svg", "lesions.svg"}
    assert not re.search(r'(src|href)="(?!data:|#)', page.read_text())


def test_users_text_stays_text(written):
    page, _ = written
    assert (
        "<script" not in page.read_text() and "&lt;script&gt;$\\nonsense{$ &amp; {{ 1 }}" in page.read_text()
    )
    for name in ("learning", "episode-1", "inside"):
        assert MARKUP in " ".join(
            " ".join(
                ElementTree.parse(page.parent / f"report-figures/{name}.svg").getroot().itertext()
            ).split()
        )


def test_the_results_are_those_of_evaluate_with_intervals_and_the_worst_episode(run, written):
    park, episodes = written[1]["trials"]["park"], episodes_of(run, Parker(), PARK)
    assert park["figures"] == spikeloop.evaluate(run, world=Parker())["park"].as_json()
    starts = episodes.at_start["position"]
    half = 1.96 * starts.std() / np.sqrt(200)
    assert park["intervals"]["start"] == pytest.approx(starts.mean() + np.array([-half, half]), abs=half / 5)
    assert park["intervals"]["count"] is None
    assert park["worst"]["case"] == abs(episodes.measured["position"][:, -1]).argmax()


@given(st.integers(1, 2000), st.floats(0, 1))
def test_a_share_has_wilsons_interval(total, share):
    count = round(share * total)
    expected = scipy.stats.binomtest(count, total).proportion_ci(method="wilson")
    assert Figure.share("", np.arange(total) < count).interval == pytest.approx(tuple(expected), abs=1e-9)
    assert Figure.count("", np.arange(total) < count).interval == pytest.approx(
        total * np.array(expected), abs=1e-6
    )


def test_the_curves_are_the_logs(run, written):
    lines = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    curves = written[1]["learning"]
    assert curves["gradient_norm"] == [line["gradient_norm"] for line in lines]
    assert curves["cost"]["offset"] == [line["cost"]["offset"] for line in lines]
    assert curves["gauges"][MARKUP][0] == pytest.approx(0.5, abs=0.25)
    assert np.mean(curves["gauges"][MARKUP][-10:]) < 0.2


def test_lesions_run_to_over_half_and_can_be_repeated(run, written):
    lesions = written[1]["lesions"]
    assert [len(each["neurons"]) for each in lesions["random_sets"]] == list(
        np.repeat([0, 1, 2, 4, 6, 8, 10], 5)
    )
    singles = lesions["single_neurons"]
    again = spikeloop.lesion(run, [[], *(each["neurons"] for each in singles)], world=Parker())
    assert [each["penalty"] for each in (lesions["intact"], *singles)] == [each.penalty for each in again]
    everyone = spikeloop.lesion(run, [[neuron] for neuron in range(16)], world=Parker())
    assert singles[0]["neurons"] == [np.argmax([each.penalty for each in everyone])]


def test_a_controller_alone_replaces_a_report_only_when_asked_and_leaves_no_stale_figure(written, tmp_path):
    shutil.copytree(written[0].parent, tmp_path, dirs_exist_ok=True)
    page, figures = tmp_path / "report.html", tmp_path / "report-figures"
    (figures / "mine.svg").write_text("mine")
    controller = constant_controller(Slider(), [0])
    hidden = replace(controller.network.hidden[0], bias=np.array([0, 2, 0.7, 0]))
    controller = replace(controller, network=replace(controller.network, hidden=(hidden,)))
    page.unlink()
    with pytest.raises(SpikeloopError, match=r"report\.json already exists"):
        spikeloop.report(controller, page, world=Slider())
    numbers = spikeloop.report(controller, page, world=Slider(), episodes=3, overwrite=True)
    assert sorted(each.stem for each in figures.iterdir()) == ["episode-1", "inside", "lesions", "mine"]
    shown = numbers["neurons"]["in_the_episode_shown"]
    assert (shown["silent"], shown["saturated"], numbers["learning"]) == ([0, 3], [1], None)
    assert numbers["trials"]["cost"]["episodes"] == numbers["lesions"]["episodes"] == 3


def test_a_damaged_log_is_named(run, tmp_path):
    shutil.copytree(run, tmp_path / "run")
    with (tmp_path / "run/metrics.jsonl").open("a") as log:
        log.write('\n{"update": 6')
    with pytest.raises(SpikeloopError, match="Line 62 of"):
        spikeloop.report(tmp_path / "run", tmp_path / "report.html", world=Parker())


@pytest.mark.parametrize(
    ("flags", "cause"), [("--out report.pdf", "ends in .html"), ("--episodes 0", "Cannot run 0 episodes")]
)
def test_a_mistake_writes_nothing(command, tmp_path, flags, cause):
    status, _, complaint = command(f"report drone {flags}")
    assert (status, list(tmp_path.iterdir())) == (2, []) and cause in complaint


@pytest.mark.slow
@pytest.mark.parametrize(
    ("world", "trial", "figure", "drawn"),
    [
        ("drone", "upside-down", "rotors_near_limit", "its target"),
        ("racer", "hard", "left_road", "ON orange"),
        ("quadrotor", "tumbled", "arrived", "from above"),
    ],
)
def test_each_built_in_world_draws_its_own_episodes(command, tmp_path, world, trial, figure, drawn):
    assert command(f"report {world} --episodes 2")[0] == 0
    assert json.loads((tmp_path / "report.json").read_text())["trials"][trial]["figures"][figure] >= 0
    assert drawn in (tmp_path / "report-figures/episode-2.svg").read_text()

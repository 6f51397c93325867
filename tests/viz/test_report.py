import base64
import json
import re
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from layer_kinds import Lookout, mixed, of_kind, with_neurons, with_own_neurons
from toys import Slider, constant_controller, episodes_of, li_layer, proportional_controller, with_memory

import spikeloop
from spikeloop import Action, Controller, Figure, Score, SpikeloopError, Trial
from spikeloop.controller import Layer, Network, Origin, Recording
from spikeloop.controller.neurons.li import LI
from spikeloop.controller.neurons.rectifier import Rectifier

MARKUP = "<script>$\\nonsense{$ & {{ 1 }}"


def score(episodes):
    start, final = episodes.at_start["position"], abs(episodes.measured["position"][:, -1])
    figures = {
        "start": Figure(MARKUP, start.mean()),
        "near": Figure.share("near", final < 0.2),
        "count": Figure("count", len(start)),
        "farthest": Figure("farthest", start.max()),
        "spoilt": Figure("spoilt", np.where(start > 0.98, np.nan, start).mean()),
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
    assert not re.search(r'(src|srcset|href)="(?!data:|#)', page.read_text())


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
    assert [park["intervals"][name] for name in ("count", "farthest", "spoilt")] == [None] * 3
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


def test_a_controller_with_memory_is_described_and_lesioned(tmp_path):
    controller, page = with_memory(proportional_controller(Slider(), 2.0)), tmp_path / "report.html"
    numbers = spikeloop.report(controller, page, world=Slider(), episodes=2)
    text = " ".join(page.read_text().split())
    assert "1 reading and the last action → 200 current-based LIF neurons" in text
    assert "→ a readout of 2 banks → 1 action," in text and "synaptic currents</td><td>200<" in text
    assert numbers["operations"]["dense"] == 2 * 200 + 200 * 2
    worst = numbers["lesions"]["single_neurons"][0]
    (again,) = spikeloop.lesion(controller, [worst["neurons"]], world=Slider(), episodes=2)
    assert worst["penalty"] == again.penalty != numbers["lesions"]["intact"]["penalty"]


def test_a_convolution_is_named_and_drawn_and_its_neurons_are_placed(tmp_path):
    controller, page = of_kind(Lookout(), "convolution"), tmp_path / "report.html"
    numbers = spikeloop.report(controller, page, world=Lookout(), episodes=2)
    text, neurons = " ".join(page.read_text().split()), numbers["neurons"]
    assert "→ 18 convolutional LIF neurons → 4 convolutional LIF neurons → 12 recurrent LIF neurons" in text
    assert neurons["feature_maps"] == [[2, 3, 3], [1, 2, 2], None, None] and "3 maps of 2 × 3" in text
    assert "layer 2: convolutional LIF" in (tmp_path / "report-figures/maps.svg").read_text()
    places = [f"map {channel} ({row}, {column})" for row, column, channel in np.ndindex(2, 3, 3)]
    listed = re.findall(r'neuron&nbsp;(\d+)</td> <td data-label="layer">1<small[^>]*>([^<]*)', text)
    assert listed and all(place == places[int(neuron)] for neuron, place in listed)


@pytest.mark.slow
def test_mixed_and_own_neurons_are_named_and_a_negative_output_is_active(tmp_path):
    controller = with_neurons(
        with_own_neurons(mixed(Slider())), lambda layer: layer.neurons, lambda layer: LI(layer.tau / 9)
    )
    first, second, *rest = controller.network.hidden
    hidden = first, replace(second, weight=0 * second.weight, bias=-np.ones(8), recurrent=None), *rest
    controller = replace(controller, network=replace(controller.network, hidden=hidden))
    numbers = spikeloop.report(controller, tmp_path / "report.html", world=Slider(), episodes=2)
    assert numbers["neurons"]["kinds"][:2] == ["recurrent Burster", "leaky integrator"]
    assert numbers["neurons"]["in_the_episode_shown"]["rates"][8:16] == [1] * 8
    assert any(8 <= each["neurons"][0] < 16 for each in numbers["lesions"]["single_neurons"])
    assert numbers["neurons"]["kinds"][2:5] == ["recurrent late-reset LIF"] * 3
    assert (numbers["operations"]["synapse_updates"], numbers["operations"]["other_updates"]) == (7, 8)


@pytest.mark.parametrize("outcomes", [np.ones((3, 5), bool), np.array([1.4, 0])])
def test_a_share_of_anything_but_episodes_is_refused(outcomes):
    with pytest.raises(SpikeloopError, match="one true or false value for each episode"):
        Figure.count("near", outcomes)


class Cliff(Slider):
    """A start past 0 is lost at once, with a position that is not finite, and has the lowest penalty."""

    def step(self, state, action, disturbance):
        return jnp.where(state > 0, jnp.nan, state)

    def lost(self, state):
        return jnp.isnan(state)

    def trials(self):
        def score(episodes):
            starts = episodes.at_start["position"]
            return Score({"start": Figure("start", starts.mean())}, (starts <= 0).mean(), -starts.mean())

        return (replace(PARK, score=score, episodes=20),)


def test_a_failure_is_worst_whatever_its_penalty_and_a_long_log_is_thinned(tmp_path):
    layer = Layer(np.zeros((1, 2)), np.ones(2), Rectifier(np.ones(2)))
    network = Network(
        Slider.readings, (layer,), li_layer(np.ones((2, 1)), np.zeros(1), np.ones(1)), Slider.actions
    )
    controller = Controller(network, Slider.dt, Recording.of(network, np.zeros((1, 1))), Origin("cliff"))
    spikeloop.save(controller, tmp_path / "controller.safetensors")
    lines = (
        {"update": n, "loss": n, "cost": {}, "gradient_norm": [1, 2, 90][n % 3], "skipped_updates": 0}
        for n in range(1, 901)
    )
    (tmp_path / "metrics.jsonl").write_text("\n".join(map(json.dumps, lines)))
    numbers = spikeloop.report(tmp_path, tmp_path / "report.html", world=Cliff())

    starts = episodes_of(controller, Cliff(), Cliff().trials()[0]).at_start["position"]
    assert numbers["trials"]["park"]["worst"]["figures"]["start"] == starts[starts > 0].min()
    assert "It was lost after 0.05 s" in (tmp_path / "report.html").read_text()
    assert len(numbers["lesions"]["single_neurons"]) == 2
    curves = numbers["learning"]
    assert (curves["update"][:2], curves["loss"][:2]) == ([3, 6], [2, 5])
    assert (set(curves["gradient_norm"]), set(curves["largest_gradient_norm"])) == ({2}, {90})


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
    ("world", "drawn"), [("drone", "its target"), ("racer", "ON orange"), ("quadrotor", "from above")]
)
def test_each_built_in_world_draws_its_own_episodes(command, tmp_path, world, drawn):
    assert command(f"report {world} --episodes 2")[0] == 0
    assert drawn in (tmp_path / "report-figures/episode-2.svg").read_text()

"""What a notebook shows: a progress bar, and results as tables."""

import re
import sys
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from toys import Log, Slider

import spikeloop
from spikeloop import Figure, Score

MARKUP = "<i>a & $b$</i>"


class Marked(Slider):
    name = MARKUP


def shown(result):
    """The rows of its tables, and its paragraphs. No element but ours may be there."""
    root = ElementTree.fromstring(f"<div>{result._repr_html_().replace('<br>', ' ')}</div>")
    assert not root.findall(".//i")
    rows = [["".join(cell.itertext()) for cell in row] for row in root.iter("tr")]
    return rows, " ".join("".join(each.itertext()) for each in root.iter("p"))


@pytest.fixture
def notebook(monkeypatch):
    """A stand-in for IPython. `outputs` has each output's HTML, and all that replaced it."""
    state = SimpleNamespace(outputs=[], shell=SimpleNamespace(kernel=object()))

    class DisplayHandle:
        def display(self, forms, raw):
            self.history = [forms["text/html"]]
            state.outputs.append(self.history)

        def update(self, forms, raw):
            self.history.append(forms["text/html"])

    display = SimpleNamespace(DisplayHandle=DisplayHandle)
    monkeypatch.setitem(
        sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: state.shell, display=display)
    )
    return state


def shares(history):
    return list(map(float, re.findall(r'value="(.*?)"', "".join(history))))


def test_a_run_has_one_bar_and_displays_its_scores_and_failure(notebook):
    with pytest.warns(UserWarning, match="did not learn"):
        run = spikeloop.train(Marked(), learning_rate=1e-9)
    (history,) = notebook.outputs
    assert "Compiling" in history[0] and "Done in" in history[-1]
    assert shares(history) == sorted(shares(history)) and {0.5, 1} <= set(shares(history))

    figures = [[each.label, str(each)] for each in run.scores["cost"].figures.values()]
    rows, text = shown(run)
    assert rows == [[MARKUP, "cost"], *figures] and run.failure in text and "states no goal" in text
    scores = spikeloop.evaluate(run.controller, world=Marked())
    assert isinstance(scores, dict) and scores == dict(run.scores)
    assert shown(scores)[0] == shown(run.scores)[0] == [["", "cost"], *figures]


def test_a_sweep_has_one_bar_and_displays_its_tables(notebook, tmp_path):
    comparison = spikeloop.sweep([Marked()], seeds=1, grid={"learning_rate": [0.02, 1e38]}, out=tmp_path)
    (history,) = notebook.outputs
    assert "0 of 2 runs done" in history[0] and "2 of 2 runs done, 1 failed" in history[-2]
    assert shares(history) == sorted(shares(history)) and "Done in" in history[-1]

    overview, _ = shown(comparison)
    assert [row[:3] for row in overview[1:]] == [[MARKUP, "0.02", "1 of 1"], [MARKUP, "1e+38", "0 of 1"]]
    rows, _ = shown(comparison.sweeps[MARKUP])
    assert rows[0][0] == f"{MARKUP}, cost" and rows[-3:] == overview


def test_the_bar_of_a_run_that_is_refused_says_so(notebook):
    class Deaf(Slider):
        def step(self, state, action, disturbance):
            return state

        def cost(self, state, action):
            return {"offset": state**2, "effort": state**2}

    with pytest.raises(spikeloop.SpikeloopError):
        spikeloop.train(Deaf())
    assert "Stopped after" in notebook.outputs[0][-1]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:This run did not learn")
def test_there_is_no_bar_beside_the_users_own_or_in_a_terminal(notebook, tmp_path):
    spikeloop.train(Slider(), updates=2, watcher=Log())
    spikeloop.sweep(Slider(), seeds=1, updates=2, out=tmp_path, ended=lambda outcome, left: None)
    del notebook.shell.kernel
    spikeloop.train(Slider(), updates=2)
    assert notebook.outputs == []


def test_a_figures_label_and_unit_stay_text():
    score = Score({"a": Figure(MARKUP, 0.5, "{:.1f} <i>m</i>")}, success=1, penalty=0)
    assert shown(score)[0][1] == [MARKUP, "0.5 <i>m</i>"]

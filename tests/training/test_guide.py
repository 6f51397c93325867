"""The LQR's cost-to-go that leads a swing into a narrow balance."""

from unittest.mock import Mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from carts import SMALL, cart, small_recipe
from toys import Log

import spikeloop
from spikeloop import Recipe, SpikeloopError
from spikeloop.evaluation.lqr.design import Design
from spikeloop.training.guide import guide_for
from spikeloop.training.recipes import choose_recipe
from spikeloop.training.sweep.plan import plan


def pendulum(strength):
    """It hangs at x = π. A push of 5 is `strength` times its weight."""
    return cart(
        extras=lambda key: {"x": jnp.pi + jax.random.uniform(key, minval=-0.3, maxval=0.3)},
        force=lambda state, push: 9 * (jnp.sin(state["x"]) + strength * push / 5),
        cost=lambda state, action: {"angle": 1 - jnp.cos(state["x"])},
    )


def test_the_guide_is_least_upright_and_low_on_the_way_that_coasts_there():
    guide = guide_for(pendulum(0.02), Recipe())

    def cost(x, v):
        return float(guide.cost({"x": x, "v": v, "time": 0.0}))

    assert cost(0.0, 0.0) == pytest.approx(0, abs=1e-3)
    assert cost(0.1 + 4 * np.pi, 0.2) == pytest.approx(cost(0.1, 0.2), abs=1e-3)
    # Near the top it falls away at a rate of 3, so at -3 times its angle it comes to rest there.
    assert cost(0.1, -0.3) < cost(0.1, 0.0) / 2 < cost(0.1, 0.3) / 2
    # The push just holds it at an angle of 0.02, and the gentlest regulator has twice the gain of that.
    assert np.expm1(cost(0.01, 0.0)) == pytest.approx(1, rel=0.6)


def test_only_a_narrow_balance_gets_a_guide_and_flags_still_win():
    narrow, wide = pendulum(0.02), pendulum(1.0)
    chosen = choose_recipe(narrow, "default", {"updates": 7})
    assert chosen.guide and not chosen.exploration and chosen.updates == 7
    assert not choose_recipe(narrow, "default", {"guide": 0}).guide
    assert not choose_recipe(wide, "default", {}).guide


def test_a_variant_is_made_from_the_guided_recipe():
    default, relu = (choose_recipe(pendulum(0.02), name, {"guide": 1}) for name in ("default", "non-spiking"))
    assert relu.tau == choose_recipe(cart(), "non-spiking", {"guide": 0}).tau != default.tau
    assert (relu.guide, relu.window, relu.exploration) == (1, default.window, 0)


def test_any_other_recipe_gets_only_the_guide_and_a_sweep_designs_it_once(monkeypatch):
    world, own = pendulum(0.02), Recipe(tau=7, measure=("guide",))
    chosen = choose_recipe(world, own, {})
    assert chosen.guide and chosen == own.changed(guide=chosen.guide)

    monkeypatch.setattr(type(world), "recipes", staticmethod(small_recipe))
    monkeypatch.setattr("spikeloop.training.guide.Design", designs := Mock(wraps=Design))
    runs = plan(world, "default", {"measure": ["guide"]}, {"tau": [2, 5]}, [0])
    assert [run.recipe for run in runs] == [SMALL.changed(guide=chosen.guide, tau=tau) for tau in (2, 5)]
    assert designs.call_count == 1


def test_a_guide_is_refused_where_there_is_no_balance():
    with pytest.raises(SpikeloopError, match="no unstable balance"):
        spikeloop.train(cart(), guide=1, updates=2)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:This run did not learn")
def test_a_guided_run_with_a_delay_resumes_to_the_same_bytes(tmp_path):
    class Stopper(Log):
        def updated(self, metrics):
            if metrics["update"] == 12:
                raise KeyboardInterrupt

    world = pendulum(0.02)
    settings = {"hidden": (8,), "batch": 4, "updates": 20, "validations": 2, "action_delay": 0.05}
    run = spikeloop.train(world, out=tmp_path / "whole", watcher=Log(), **settings)
    assert run.controller.origin.recipe["guide"]
    with pytest.raises(KeyboardInterrupt):
        spikeloop.train(world, out=tmp_path / "broken", watcher=Stopper(), **settings)
    spikeloop.train(world, out=tmp_path / "broken", watcher=Log(), **settings)
    whole, resumed = (
        (tmp_path / each / "controller.safetensors").read_bytes() for each in ("whole", "broken")
    )
    assert whole == resumed

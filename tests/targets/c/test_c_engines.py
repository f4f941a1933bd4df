"""The cost model takes the engine that suits a layer, and its numbers fit measured times."""

import re

import fit_costs
import pytest
from support import conv, data, inner_product, layer

import netc
from netc.targets.c import engines
from netc.targets.c.engines import COSTS, Costs


def engine_of_last(model, shape, activation, last):
    first = conv("x", "data", 256, "kernel_size: 1")
    path = model(data(*shape), first, layer("r", activation, "x"), last)
    return re.findall("|".join(engines.CHOSEN), netc.compile(path, target="c", opt=2).ir)[-1]


@pytest.mark.parametrize(
    ("activation", "filters", "kernel", "engine"),
    [
        ("ReLU", 256, 1, "sparse"),
        ("TanH", 256, 1, "direct"),
        ("ReLU", 32, 1, "direct"),
        ("ReLU", 64, 3, "winograd"),
    ],
)
def test_the_engine_of_a_convolution(model, activation, filters, kernel, engine):
    last = conv("y", "r", filters, f"kernel_size: {kernel}")
    assert engine_of_last(model, (1, 3, 28, 28), activation, last) == engine


@pytest.mark.parametrize("activation", ["ReLU", "TanH"])
def test_one_image_reads_the_rows_of_an_inner_product(model, activation):
    assert engine_of_last(model, (1, 3, 3, 3), activation, inner_product("y", "r", 256)) == "linear"


@pytest.fixture(scope="module")
def timed():
    return fit_costs.recorded()


def agrees(timed, costs):
    """Whether the costs tell an engine's time to 18%, and their choices lose at most 6%."""
    return fit_costs.misfits(timed, costs).std() < 0.18 and fit_costs.regret(timed, costs) < 1.06


def test_the_costs_agree_with_the_times_that_were_measured(timed):
    assert agrees(timed, COSTS)


@pytest.mark.parametrize("name", Costs._fields)
def test_a_cost_that_is_tenfold_wrong_would_be_noticed(timed, name):
    wrong = (COSTS._replace(**{name: getattr(COSTS, name) * factor}) for factor in (10, 0.1))
    assert not all(agrees(timed, costs) for costs in wrong)


def test_the_fit_recovers_the_costs_that_made_the_times(timed):
    true = COSTS._replace(nonzero=2 * COSTS.nonzero, add_row=3 * COSTS.add_row)
    made = [x._replace(microseconds=fit_costs.cycles_of(x, true)) for x in timed[::4]]
    found = fit_costs.fitted(made)
    assert (found.nonzero, found.add_row) == pytest.approx((true.nonzero, true.add_row), rel=0.2)

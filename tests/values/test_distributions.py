import math

import numpy as np
import pytest
from scipy import stats

from emdcli.runtime.errors import InputError
from emdcli.runtime.random_streams import RandomStream
from emdcli.values.discrete import DiscreteValues
from emdcli.values.scipy import ScipyValues
from emdcli.values.uniform import UniformValues


@pytest.mark.parametrize(
    ("values", "mean", "share_above_cap"),
    [
        (UniformValues(low=1, high=3, cap=2), 1.75, 0.5),
        (ScipyValues(name="expon", cap=2), 1 - math.exp(-2), math.exp(-2)),
        (ScipyValues(name="beta", shapes=[1, 3], loc=1, scale=4), 2.0, 0.0),
        (ScipyValues(name="randint", shapes=[1, 5], cap=3), 2.25, 0.25),
        (DiscreteValues(support=[9, 1, 5], probabilities=[0.1, 0.6, 0.3], cap=4), 2.2, 0.4),
    ],
)
def test_draws_and_quantiles_follow_the_capped_distribution(values, mean, share_above_cap):
    model = values.build_distribution(2, 3)
    drawn = model.draw_values(RandomStream(0).take_slice(5000))
    quantiles = model.compute_quantiles(np.linspace(0, 1, 1001)[:, None, None] + np.zeros((2, 3)))
    assert drawn.shape == (5000, 2, 3)
    for sample in (drawn, quantiles):
        assert sample.mean() == pytest.approx(mean, abs=0.03)
        assert np.all((model.low <= sample) & (sample <= model.high))
    assert model.share_above_cap == pytest.approx(share_above_cap)
    if not model.continuous:
        atoms, probabilities = model.get_atoms(1, 2)
        assert (atoms @ probabilities, probabilities.sum()) == pytest.approx((mean, 1))


@pytest.mark.parametrize(
    ("values", "bidders", "items"),
    [
        (UniformValues(high=[1, 2]), True, False),
        (UniformValues(high=[[1, 1], [2, 2]]), False, True),
        (ScipyValues(name="lomax", shapes=[[5, 6]], cap=9), True, False),
        (ScipyValues(name="beta", shapes=[1, 2], scale=[[1], [2]]), False, True),
        (DiscreteValues(), True, True),
    ],
)
def test_symmetries(values, bidders, items):
    model = values.build_distribution(2, 2)
    assert (model.symmetric_bidders, model.symmetric_items) == (bidders, items)


def test_negative_values_count_as_zero_and_the_user_is_told():
    model = ScipyValues(name="norm", loc=1, cap=5).build_distribution(1, 1)
    assert (model.draw_values(RandomStream(0).take_slice(9000)) == 0).mean() == pytest.approx(
        stats.norm.cdf(-1), abs=0.02
    )
    assert "16%" in model.caveats[0]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (UniformValues(low=2), "values.low"),
        (UniformValues(high=[1, 2, 3]), "values.high"),
        (UniformValues(cap=0), "values.cap"),
        (ScipyValues(name="ttest_ind"), "values.name"),
        (ScipyValues(name="beta"), r"values.shapes must be \[a, b\]"),
        (ScipyValues(name="beta", shapes=[-1, 1]), "does not allow"),
        (ScipyValues(name="expon"), "values.cap is needed; 99.9% of values are below 6.91"),
        (ScipyValues(name="poisson", shapes=[2], scale=3, cap=9), "values.scale"),
        (ScipyValues(name="uniform", loc=-2), "no values above 0"),
        (DiscreteValues(support=[1, 1]), "values.support"),
        (DiscreteValues(probabilities=[0.5, 0.6]), "values.probabilities"),
    ],
)
def test_bad_settings_are_named(values, cause):
    with pytest.raises(InputError, match=cause):
        values.build_distribution(2, 2)

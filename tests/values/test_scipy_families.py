"""Sampling and the quantile function describe one distribution, in every family of SciPy."""

import numpy as np
import pytest
from scipy import stats
from scipy.stats._distr_params import distcont, distdiscrete

from emdcli.runtime.errors import InputError
from emdcli.values.scipy import ScipyValues

EXAMPLE_SHAPES = {name: shapes for name, shapes in [*distcont, *distdiscrete] if isinstance(name, str)}
FAMILY_NAMES = [
    name
    for name, family in vars(stats).items()
    if isinstance(family, stats.rv_continuous | stats.rv_discrete)
]
LEVELS = np.array([0.15, 0.55, 0.85])


@pytest.mark.filterwarnings("ignore:divide by zero:RuntimeWarning:scipy")
@pytest.mark.parametrize("name", sorted(set(FAMILY_NAMES) - {"poisson_binom"}))
def test_samples_follow_the_quantiles(name):
    family = getattr(stats, name)
    is_continuous = isinstance(family, stats.rv_continuous)
    values = ScipyValues(
        name=name, shapes=list(EXAMPLE_SHAPES[name]), loc=10.25, scale=1.5 if is_continuous else 1, cap=300.0
    )
    model, rng = values.build_distribution(1, 1), np.random.default_rng(0)
    if type(family)._rvs is stats.rv_continuous._rvs:
        # The default sampler is the quantile function of uniform draws, which may take seconds per thousand.
        expected = model.compute_quantiles(np.random.default_rng(0).random((2, 1, 1)))
        assert model.sample_training_values(rng, 2) == pytest.approx(expected)
        return
    samples, quantiles = (
        model.sample_training_values(rng, 2000).reshape(-1, 1),
        model.compute_quantiles(LEVELS[:, None, None]).ravel(),
    )
    assert np.all((samples < quantiles).mean(0) <= LEVELS + 0.045)
    assert np.all((samples <= quantiles).mean(0) >= LEVELS - 0.045)
    assert 0 <= model.share_above_cap <= 1
    if not is_continuous:
        assert np.isin(samples, model.get_atoms(0, 0)[0]).all()


def test_a_vector_shape_is_refused():
    with pytest.raises(InputError, match="values=discrete"):
        ScipyValues(name="poisson_binom", shapes=[[0.1, 0.6]]).build_distribution(1, 2)


def test_hypergeom_runs(emd):
    assert (
        "Revenue"
        in emd("run domain=fpa values=scipy values.name=hypergeom values.shapes=[20,7,12] search.grid=3").out
    )

import numpy as np
import pytest

from emdcli.runtime.errors import EmdError
from emdcli.search.bayesian.gaussian_process import compute_inverse_cholesky


def test_slightly_indefinite_covariance_is_factorised_with_jitter():
    covariances = np.ones((3, 3)) - 1e-7 * np.eye(3)
    factor = np.linalg.inv(compute_inverse_cholesky(covariances, 0.0))
    assert factor @ factor.T == pytest.approx(covariances, abs=2e-6)


@pytest.mark.parametrize("off_diagonal", [2.0, np.nan])
def test_invalid_covariance_raises(off_diagonal):
    with pytest.raises(EmdError, match="not positive definite"):
        compute_inverse_cholesky(np.array([[1.0, off_diagonal], [off_diagonal, 1.0]]), 0.0)

import math

import pytest

from emdcli.learning.results import TrainingResult


@pytest.mark.parametrize(
    ("training_regret", "audited_regret", "expected"),
    [
        (0.3, 0.2, "mean regret is 0.2, over 0.1"),
        (0.05, 0.2, "mean regret is 0.2, over 0.1"),
        (0.3, 0.05, "mean regret in training is 0.3, over 0.1"),
        (0.3, None, "mean regret in training is 0.3, over 0.1"),
        (math.nan, None, "mean regret in training is nan"),
    ],
)
def test_missed_budget_gives_one_warning(training_regret, audited_regret, expected):
    result = TrainingResult(regret_budget=0.1, training_regret=training_regret)
    [warning] = result.describe_missed_budget(audited_regret)
    assert expected in warning


def test_met_or_absent_budget_gives_no_warning():
    assert TrainingResult(regret_budget=0.1, training_regret=0.1).describe_missed_budget(0.1) == []
    assert TrainingResult().describe_missed_budget(5.0) == []


def test_summary_keeps_zero_values_and_omits_absent_ones():
    result = TrainingResult(regret_budget=0.1, training_regret=0.05, fairness_distance=0.0)
    assert result.to_summary() == {"regret_budget": 0.1, "distance": 0.0}

"""`search=proportionnet`: RegretNet with a penalty on unfairness (Kuo et al. 2020)."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from torch import Tensor

from emdcli.data.matrix import read_matrix
from emdcli.data.table import DataTable
from emdcli.learning.regret.misreport_sampler import RegretBatch
from emdcli.learning.regret.regretnet import RegretNetSearch
from emdcli.learning.results import TrainingResult
from emdcli.learning.training_loop import TrainingStep
from emdcli.mechanisms.auction_setting import AuctionSetting
from emdcli.mechanisms.base import Mechanism
from emdcli.mechanisms.fairness import Fairness, compute_feature_distances
from emdcli.runtime.arrays import Floats
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import require_input

FINAL_PENALTY_WEIGHT = 2.0


@dataclass(kw_only=True)
class ProportionNetSearch(RegretNetSearch):
    """RegretNet under a fairness constraint. `conf/search/proportionnet.yaml` describes the fields."""

    distance: float = 0.0
    distance_path: str | None = None
    features_path: str | None = None
    features: Any = None
    categories: list[int] | None = None
    _fairness: Fairness | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_input(0 <= self.distance <= 1, f"search.distance must lie from 0 to 1; got {self.distance}")
        require_input(
            not self.distance_path or not (self.distance or self.features_path),
            "search.distance_path gives every distance; leave out search.distance and search.features_path",
        )
        require_input(
            bool(self.features_path) == bool(self.features),
            "search.features_path and search.features go together: a CSV of items, and its columns to use",
        )

    def build_fairness(self, setting: AuctionSetting) -> Fairness:
        """Return the constraint, or raise InputError if the options or their files do not match `setting`."""
        shape = setting.shape
        require_input(
            not shape.demand_type.has_bundles,
            "search=proportionnet compares items, not bundles; search=regretnet would fit",
        )
        labels = np.array([0] * shape.bidder_count if self.categories is None else self.categories)
        require_input(
            labels.shape == (shape.bidder_count,),
            f"search.categories needs one number for each of {shape.bidder_count} bidders; "
            f"got {self.categories}",
        )
        categories = [np.flatnonzero(labels == label).tolist() for label in np.unique(labels)]
        distances = self._read_distances(len(categories), shape.item_count)
        return Fairness(
            categories,
            np.broadcast_to(distances, (len(categories), shape.item_count, shape.item_count)).tolist(),
        )

    def compute_penalty(self, mechanism: Mechanism, batch: RegretBatch, step: TrainingStep) -> Tensor | float:
        """Add an exact penalty on unfairness, whose weight grows linearly to exceed every bidder's value."""
        fairness, shape = self._fairness, mechanism.shape
        assert fairness is not None
        weight = FINAL_PENALTY_WEIGHT * batch.progress * float(shape.high.max()) / shape.width
        return (
            super().compute_penalty(mechanism, batch, step)
            + weight * fairness.compute_unfairness(batch.allocation).mean()
        )

    def fit_mechanism(
        self, mechanism: Mechanism, setting: AuctionSetting, context: ExecutionContext
    ) -> TrainingResult:
        self._fairness = Fairness.from_mechanism(mechanism)
        result = super().fit_mechanism(mechanism, setting, context)
        return result if self.distance_path else replace(result, fairness_distance=self.distance)

    def _read_distances(self, category_count: int, item_count: int) -> Floats | float:
        if self.distance_path:
            matrix = read_matrix(self.distance_path, item_count)
            require_input(
                np.allclose(matrix, matrix.T), f"the distances in {self.distance_path} must be symmetric"
            )
            return matrix
        if not self.features_path:
            return self.distance
        table = DataTable(self.features_path)
        require_input(
            len(table) == item_count,
            f"{self.features_path} needs {item_count} rows, one per item; it has {len(table)}",
        )
        feature_codes = [
            np.column_stack(
                [table.read_labels(table.get_column_index(name, "search.features")).codes for name in names]
            )
            for names in self._list_feature_columns(category_count)
        ]
        return np.stack([compute_feature_distances(codes, self.distance) for codes in feature_codes])

    def _list_feature_columns(self, category_count: int) -> list[list[str]]:
        features = self.features if isinstance(self.features, list) else [self.features]
        column_lists = features if isinstance(features[0], list) else [features] * category_count
        require_input(
            len(column_lists) == category_count
            and all(isinstance(names, list) and names for names in column_lists),
            f"search.features must be a list of columns, or {category_count} such lists; got {self.features}",
        )
        return [[str(name) for name in names] for names in column_lists]

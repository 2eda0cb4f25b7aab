"""The search for a reserve policy on the training auctions of a log."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from emdcli.domains.bid_logs.export import PREBID_MAX_RULE_COUNT, PrebidSchema
from emdcli.domains.bid_logs.log import SECOND_PRICE, BidLog
from emdcli.domains.bid_logs.policy import LOGGED_POLICY, RAISE, SET, ReservePolicy
from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.errors import require_at_least, require_choice
from emdcli.search.reserves.bidders import fit_bidder_rules
from emdcli.search.reserves.line_search import FOLD_COUNT, RevenueFunctions
from emdcli.search.reserves.rules import RevenuePredictor, Rounding, Rule, build_policy, list_segment_rules
from emdcli.search.reserves.segments import fit_segment_reserves
lazy from emdcli.domains.bid_logs.models.structural import StructuralModel
lazy from emdcli.search.reserves.model_reserves import fit_model_reserves

MIN_RETAINED_GAIN = 0.95
"""The share of a raising policy's training gain that a setting policy must keep to be preferred."""


@dataclass(kw_only=True)
class ReserveSearch:
    """`search=reserves`."""

    pipeline_id: ClassVar[str] = "reserves"

    max_rules: int | None = None
    action: str = "auto"

    def __post_init__(self) -> None:
        require_choice("search.action", self.action, ("auto", SET, RAISE))
        if self.max_rules is not None:
            require_at_least("search.max_rules", self.max_rules, 1)

    def fit_policy(
        self,
        log: BidLog,
        schema: PrebidSchema,
        rng: np.random.Generator,
        has_bidder_reserves: bool = False,
        max_reserve: float | None = None,
    ) -> ReservePolicy:
        """Return the policy to certify, already rounded and within the limit on rules.

        Args:
            rng: assigns the training auctions to cross-validation folds.
            has_bidder_reserves: also fit reserves per bidder; second-price logs only.
            max_reserve: the highest reserve that a rule may introduce.
        """
        auctions, is_exportable = log.training, schema.obstacle is None
        rounding = Rounding(schema.cpm_factor if is_exportable else None)
        folds = rng.integers(FOLD_COUNT, size=len(auctions))
        if log.kind == SECOND_PRICE:
            action, reserves = self._fit_by_replay(log, folds)
            predictors = {name: _create_replay_predictor(log, name) for name in (SET, RAISE)}
        else:
            model = StructuralModel(log, auctions)
            action, reserves = RAISE, fit_model_reserves(model)
            predictors = {name: _create_model_predictor(model, name) for name in (SET, RAISE)}
        reserves = [rounding.round_down(np.clip(level, 0, max_reserve)) for level in reserves]

        def build_segment_policy(action: str, reserves: list[Floats]) -> tuple[ReservePolicy, list[Rule]]:
            rules = list_segment_rules(log, reserves, predictors[action])
            if self.max_rules is None and is_exportable and action == SET:
                return build_policy(
                    action, float(reserves[0][0]), rules, PREBID_MAX_RULE_COUNT, schema
                ), rules
            return build_policy(action, float(reserves[0][0]), rules, self.max_rules, None), rules

        def compute_revenue(policy: ReservePolicy) -> float:
            return float(predictors[policy.action](policy.get_leaf_reserves(log)[auctions.segments]).sum())

        policy, rules = build_segment_policy(action, reserves)
        if has_bidder_reserves:
            for rule in fit_bidder_rules(log, policy, folds, rounding):
                rules.append(
                    rule if max_reserve is None else rule._replace(reserve=min(rule.reserve, max_reserve))
                )
            policy = build_policy(action, policy.default, rules, self.max_rules, None)
        if action == SET or self.action == RAISE:
            return policy

        logged = auctions.reserves / auctions.scales
        is_constant = auctions.bid_reserves is None and bool(np.ptp(logged) <= 1e-9 * logged.max())
        if has_bidder_reserves:
            floor = float(rounding.round_up(np.array([np.median(logged)]))[0])
            return _convert_to_setting(policy, floor) if is_constant or self.action == SET else policy
        # Rounding the logged reserves up keeps the replay exact.
        floors = _find_typical_reserves(log, logged, is_constant)
        setting, setting_rules = build_segment_policy(
            SET, [np.maximum(new, rounding.round_up(old)) for new, old in zip(reserves, floors, strict=True)]
        )
        if is_constant or self.action == SET:
            return setting
        logged_revenue = compute_revenue(LOGGED_POLICY)
        # Prebid's limit on rules is a cost of deployment, so it does not count against setting.
        unlimited = build_policy(SET, setting.default, setting_rules, self.max_rules, None)
        raising_gain = compute_revenue(policy) - logged_revenue
        if compute_revenue(unlimited) - logged_revenue < MIN_RETAINED_GAIN * raising_gain:
            return policy
        is_exact = (setting.compute_auction_reserves(log, auctions) >= auctions.reserves).all()
        is_deployable = is_exportable and log.segments.depth and compute_revenue(setting) > logged_revenue
        return setting if is_exact or is_deployable else policy

    def _fit_by_replay(self, log: BidLog, folds: Ints) -> tuple[str, list[Floats]]:
        """Fit reserves that raise today's, or that replace them where the log shows the lower bids too."""
        auctions, actions = log.training, [RAISE]
        if log.includes_rejected_bids and self.action != RAISE:
            actions = [SET] if self.action == SET else [SET, RAISE]
        fits = {}
        for action in actions:
            ranked = auctions.logged if action == RAISE else auctions.rank_bids(np.zeros(len(auctions.bids)))
            is_sold = ranked.first > 0
            scales = auctions.scales[is_sold]
            functions = RevenueFunctions.from_arrays(
                ranked.first[is_sold] / scales, ranked.second_prices[is_sold] / scales, scales
            )
            fits[action] = fit_segment_reserves(
                log.segments, auctions.segments[is_sold], functions, folds[is_sold]
            )
        best = max(fits, key=lambda action: fits[action].validation_revenue)
        return best, fits[best].reserves


def _create_replay_predictor(log: BidLog, action: str) -> RevenuePredictor:
    auctions = log.training

    def predict_revenues(reserves: Floats) -> Floats:
        ranked, amounts = auctions.logged, reserves * auctions.scales
        if action == SET and log.includes_rejected_bids:
            return auctions.rank_bids(auctions.repeat_per_bid(amounts)).second_prices
        prices = ranked.second if action == SET else ranked.second_prices
        return np.maximum(amounts, prices) * (ranked.first >= amounts)

    return predict_revenues


def _create_model_predictor(model: StructuralModel, action: str) -> RevenuePredictor:
    floors = model.auctions.reserves * (action == RAISE)
    return lambda reserves: model.predict_outcomes(np.maximum(reserves * model.auctions.scales, floors))[0]


def _convert_to_setting(policy: ReservePolicy, floor: float) -> ReservePolicy:
    """Return the policy that sets each reserve of `policy`, or `floor` if that is higher."""
    converted = ReservePolicy(
        SET,
        max(policy.default, floor),
        {key: max(reserve, floor) for key, reserve in policy.segment_rules.items()},
        {key: max(reserve, floor) for key, reserve in policy.bidder_rules.items()},
    )
    rules = converted.segment_rules.items()
    return replace(
        converted,
        segment_rules={
            key: reserve for key, reserve in rules if reserve != converted.get_segment_reserve(key[:-1])
        },
    )


def _find_typical_reserves(log: BidLog, logged: Floats, is_constant: bool) -> list[Floats]:
    """Return per level and node the upper median of the `logged` training reserves; 0 without auctions."""
    if is_constant:
        return [np.full(len(labels), logged.max()) for labels in log.segments.labels]
    order, result = np.argsort(logged), []
    for level, labels in enumerate(log.segments.labels):
        nodes = log.segments.find_ancestors(log.training.segments[order], level)
        counts = np.bincount(nodes, minlength=len(labels))
        by_node = order[np.argsort(nodes.astype(np.min_scalar_type(len(labels))), kind="stable")]
        positions = np.minimum(np.cumsum(counts) - (counts + 1) // 2, len(order) - 1)
        result.append(logged[by_node[positions]] * (counts > 0))
    return result

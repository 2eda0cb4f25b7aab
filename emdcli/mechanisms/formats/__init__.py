"""Sealed-bid pricing rules, one class per rule. An instance is bound to one design θ."""

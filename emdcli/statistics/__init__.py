"""Intervals, concentration bounds, moments and outward rounding."""

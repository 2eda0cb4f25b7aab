"""Audits and proofs of regret."""

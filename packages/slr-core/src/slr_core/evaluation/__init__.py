"""Leakage-aware evaluation, model comparison and reports."""

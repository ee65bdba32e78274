"""Exact answers and heuristic searches."""

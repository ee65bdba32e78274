"""Checks of a run against its data: which findings hold, and which nodes fit badly."""

"""Searching for the lattice that a run jumps on, and judging whether its moves pay."""

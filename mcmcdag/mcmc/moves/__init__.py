"""Proposals, one a file."""

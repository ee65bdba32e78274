"""Directed acyclic graphs and what can be read from them."""

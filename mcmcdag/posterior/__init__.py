"""Kept draws and what can be asked of them."""

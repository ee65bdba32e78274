"""Running chains until their answer can be trusted."""

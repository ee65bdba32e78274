"""Blanks as unknowns: the model that draws them, and scores and fits that allow for them."""

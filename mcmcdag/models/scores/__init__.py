"""The scores, with the parameter priors that each implies."""

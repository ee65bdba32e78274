"""Parent sets, priors over graphs, and the cache of their scores."""

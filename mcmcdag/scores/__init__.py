"""Family scores, structure priors and the cache that holds them."""

"""The compiled Metropolis-Hastings chains. Arrays only."""

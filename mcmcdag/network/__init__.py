"""Networks with parameters: fitting, inference and averaging over a posterior."""

"""The engines of `inference`, for all the draws of an average at once."""

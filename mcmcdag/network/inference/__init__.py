"""The engines that answer questions to a network."""

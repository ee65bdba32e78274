"""What the data are assumed to be: the kinds of response, and the scores."""

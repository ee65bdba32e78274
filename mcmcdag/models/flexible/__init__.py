"""The parts of the default score: how columns are encoded, and what evidence is worth."""

"""Dynamic programming over the likely sets of nodes, from which whole graphs are drawn."""

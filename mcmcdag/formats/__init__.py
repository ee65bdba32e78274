"""File formats, one a file, read into and written from plain values."""

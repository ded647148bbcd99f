"""A user's own files: their rows, columns and cells."""

"""Run folders: their format, and writing and reading them."""

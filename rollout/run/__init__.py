"""A run: problems times repeats, from checked input to stored episodes."""

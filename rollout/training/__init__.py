"""Training runs: the recipe behind `optloom train`, and its stages."""

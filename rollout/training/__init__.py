"""`optloom train`: one loop, and a trainer for each kind of weights."""

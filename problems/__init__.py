"""What is solved: problems, the generator and suites."""

"""Everything that runs episodes for a user: Ray, run folders, training, reports, the CLI."""

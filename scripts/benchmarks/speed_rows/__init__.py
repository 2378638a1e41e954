"""The measurements of speed.py. Each is a function from the settings to rows of its table."""

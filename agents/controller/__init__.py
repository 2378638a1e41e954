"""How the controller learns which island deserves the next evaluations."""

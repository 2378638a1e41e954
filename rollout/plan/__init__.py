"""From a table of stops to a route sheet and a map."""

"""The policy that builds decision trees."""

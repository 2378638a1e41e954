"""The policy that builds routes."""

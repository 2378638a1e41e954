"""Policies and the rules that train them."""

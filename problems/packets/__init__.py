"""Packet classification: rule sets and their decision trees."""

"""The six sets of landscape features that need nothing but a sample."""

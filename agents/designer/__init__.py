"""The designer's network, which writes a pipeline for a problem's features."""

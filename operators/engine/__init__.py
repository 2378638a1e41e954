"""The engine, which runs one episode of a pipeline."""

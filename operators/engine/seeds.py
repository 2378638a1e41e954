"""Random streams. Each derives from what it serves, so no order of work can change a result."""

import hashlib

import numpy as np


def episode_seed(seed: int, identity: str, repeat: int) -> int:
    digest = hashlib.blake2b(f"{seed} {repeat} {identity}".encode(), digest_size=8).digest()
    return int.from_bytes(digest, "big") >> 1


def stream(seed: int, *parts: int) -> np.random.Generator:
    """An episode's generator for its sample (part 0), or for whatever else the parts name."""
    return np.random.Generator(np.random.SFC64([seed, *parts]))

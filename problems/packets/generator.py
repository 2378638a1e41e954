"""Rule sets in three styles, for trials and tests: access lists, firewalls and IP chains."""

import numpy as np

from ..arrays import Ints
from ..errors import InputError
from .rules import MAX_RULES, WIDTHS, RuleSet

# The chances that the source, the destination, the source port, the destination port and the protocol are open.
STYLES = {
    "access": (0.03, 0.01, 1.0, 0.25, 0.08),
    "firewall": (0.45, 0.3, 0.7, 0.35, 0.1),
    "chain": (0.1, 0.08, 0.8, 0.5, 0.3),
}
_PREFIX_BITS = {32: 0.5, 31: 0.05, 30: 0.05, 28: 0.08, 24: 0.1, 23: 0.07, 22: 0.05, 16: 0.05, 8: 0.03, 2: 0.02}


def generated_rules(style: str, rules: int, seed: int = 0) -> RuleSet:
    """Addresses cluster in nested networks, narrow rules come first, and the last rule matches everything."""
    if style not in STYLES or not 1 <= rules <= MAX_RULES:
        raise InputError(f"choose a style among {', '.join(STYLES)}, and 1 to {MAX_RULES:,} rules")
    rng = np.random.default_rng([seed, rules, list(STYLES).index(style)])
    protocols = rng.choice([6, 17, 1], rules, p=[0.7, 0.22, 0.08])
    ranges = [_addresses(rng, rules), _addresses(rng, rules), _ports(rng, rules), _ports(rng, rules)]
    boxes = np.stack([*ranges, np.stack([protocols, protocols + 1], axis=1)], axis=1)
    is_open = rng.random((rules, 5)) < STYLES[style]
    is_open[:, 1] &= ~is_open[:, 0] | (rng.random(rules) < 0.1)
    is_open[-1] = True
    boxes = np.where(is_open[..., None], np.stack([0 * WIDTHS, WIDTHS], axis=1), boxes)
    volumes = np.log2(boxes[..., 1] - boxes[..., 0]).sum(axis=1)
    return RuleSet(f"{style}-{rules}-{seed}", boxes[np.argsort(volumes, kind="stable")])


def _popular(rng: np.random.Generator, values: Ints, count: int) -> Ints:
    """Draws in which a few values recur often."""
    chances = 1 / np.arange(2, len(values) + 2)
    return rng.choice(values, count, p=chances / chances.sum())


def _addresses(rng: np.random.Generator, count: int) -> Ints:
    hosts = rng.integers(2**32, size=rng.integers(2, 8))
    for free_bits, growth in ((22, 2), (13, 3), (7, 2 + count // 100)):
        more = growth * len(hosts)
        hosts = _popular(rng, hosts, more) ^ rng.integers(2**free_bits, size=more)
    spans = 2 ** (32 - rng.choice(list(_PREFIX_BITS), count, p=list(_PREFIX_BITS.values())))
    starts = _popular(rng, hosts, count) // spans * spans
    return np.stack([starts, starts + spans], axis=1)


def _ports(rng: np.random.Generator, count: int) -> Ints:
    services = (2 ** rng.uniform(4, 15, 60)).astype(np.int64)
    starts = _popular(rng, services, count)
    ends = starts + np.where(rng.random(count) < 0.15, rng.choice([2, 10, 100], count), 1)
    return np.where(rng.random((count, 1)) < 0.08, [1024, 2**16], np.stack([starts, ends], axis=1))

import json
import pickle
from contextlib import suppress
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from optloom.problems.errors import InputError
from optloom.problems.packets import RuleSet, Tree, files, generated_rules, is_rule_file, read_rules
from optloom.problems.packets.checking import check, linear_search, probing_packets
from optloom.problems.packets.groups import cutsplit_groups, efficuts_groups
from optloom.problems.packets.growth import Ground, Unfinished, grow
from optloom.problems.packets.nodes import IN_ORDER, PARTITION
from optloom.problems.packets.rules import WIDTHS

TEXT = (
    "@10.1.2.3/32\t192.168.1.77/24\t0 : 65535\t80 : 80\t0x06/0xFF\t0x0000/0x0200\t\n"
    "@0.0.0.0/0\t255.255.255.254/31\t1024 : 2047\t0 : 65535\t0x2f/0x00\t0x1000/0x1000\t\n"
)
BOXES = [
    [[0x0A010203, 0x0A010204], [0xC0A80100, 0xC0A80200], [0, 65536], [80, 81], [6, 7]],
    [[0, 2**32], [2**32 - 2, 2**32], [1024, 2048], [0, 65536], [0, 256]],
]


def rule(**ranges):
    """Open in every field that is not named."""
    names = ("source", "destination", "source_port", "port", "protocol")
    return [list(ranges.get(name, (0, width))) for name, width in zip(names, WIDTHS, strict=True)]


def written(tmp_path, text):
    (tmp_path / "rules").write_bytes(text.encode())
    return tmp_path / "rules"


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        "\ufeff" + TEXT,
        TEXT.upper(),
        TEXT.lower(),
        TEXT.replace("\t", "   ").replace("@", "  @"),
        TEXT.replace(" : ", ":").replace("/", " / "),
        TEXT.replace(" ", "\xa0"),
        "# my rules\n\n" + TEXT.replace("\n", " # why\n\n"),
        TEXT.replace("0x0000/0x0200", "").rstrip(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, text):
    assert is_rule_file(text)
    assert read_rules(written(tmp_path, text)).boxes.tolist() == BOXES


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("@0.0.0.0/0", "0.0.0.0/0", "expected the source address"),
        ("0.0.0.0/0", "0.0.0.256/0", "source address .* up to 255"),
        ("/31", "/33", "destination address .* 32 bits"),
        ("1024 : 2047", "2047 : 1024", "source port 2047 : 1024 needs low <= high"),
        ("2047", "65536", "source port"),
        ("2047", "2047.5", "expected the source port"),
        ("0x2f/0x00", "0x12f/0xff", "protocol"),
        ("0.0.0.0/0", "10.0.0.0/255.0.255.0", "expected the source address"),
        ("1024 : 2047", "0x0400/0xFC00", "expected the source port"),
        ("\t0x2f/0x00\t0x1000/0x1000", "", "the protocol.* the end of the line"),
        ("0x1000/0x1000", "0x1000/0x1000 deny", "flags"),
    ],
)
def test_a_malformed_line_is_named(tmp_path, old, new, cause):
    with pytest.raises(InputError, match=f"rules, line 3: .*{cause}"):
        read_rules(written(tmp_path, "\r\n" + TEXT.replace(old, new)))


def test_a_protocol_mask_is_honoured_or_refused(tmp_path):
    for mask in range(256):
        path = written(tmp_path, TEXT.replace("0x2f/0x00", f"0x2f/{mask:#x}"))
        matching = [protocol for protocol in range(256) if protocol & mask == 0x2F & mask]
        if np.ptp(matching) + 1 == len(matching):
            assert list(range(*read_rules(path).boxes[1, 4])) == matching
        else:
            with pytest.raises(InputError, match=r"line 2: the protocol 0x2f/.* is no single range"):
                read_rules(path)


def test_missing_empty_and_oversized_files_are_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="cannot read"):
        read_rules(tmp_path / "absent")
    with pytest.raises(InputError, match="0 lines of rules"):
        read_rules(written(tmp_path, "# none\n"))
    with pytest.raises(InputError, match="200,001 lines"):
        read_rules(written(tmp_path, "@\n" * 200_001))
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 10)
    with pytest.raises(InputError, match="above the limit"):
        read_rules(written(tmp_path, TEXT))
    assert not is_rule_file("NAME : a@10.0.0.1\nTYPE : TSP\n")


@pytest.mark.parametrize(
    "boxes", [[], [rule(port=(5, 5))], [rule(protocol=(0, 257))], [rule(port=(0.5, 2))], [[1], []]]
)
def test_impossible_rules_are_refused(boxes):
    with pytest.raises(InputError):
        RuleSet("bad", boxes)


def test_the_digest_follows_the_rules_and_not_the_name():
    problem = pickle.loads(pickle.dumps(RuleSet("one", BOXES)))
    assert problem.digest() == RuleSet("another", BOXES).digest() != RuleSet("one", BOXES[::-1]).digest()


def naive_children(rules, box, own, kind, amount):
    def uncovered(box, own):
        clipped = {r: np.clip(rules[r], box[:, :1], box[:, 1:]) for r in own}
        covers = lambda a, b: (a[:, 0] <= b[:, 0]).all() and (a[:, 1] >= b[:, 1]).all()  # noqa: E731
        return [r for r in own if not any(covers(clipped[earlier], clipped[r]) for earlier in own if earlier < r)]

    field = kind % 5
    low, high = box[field]
    if kind >= PARTITION:
        small = [r for r in own if np.ptp(rules[r, field]) < 0.02 * 2**amount * (high - low)]
        return [(box.tolist(), uncovered(box, part)) for part in (small, [r for r in own if r not in small]) if part]
    step, children = -(-(high - low) // max(2, min(amount, high - low))), []
    for start in range(low, high, step):
        part = box.copy()
        part[field] = start, min(start + step, high)
        held = uncovered(part, [r for r in own if rules[r, field, 0] < part[field, 1] and rules[r, field, 1] > start])
        if children and children[-1][1] == held:
            children[-1][0][field][1] = part[field, 1]
        else:
            children.append((part.tolist(), held))
    return children


@pytest.mark.parametrize("seed", range(6))
def test_splits_agree_with_a_naive_version(seed):
    rng = np.random.default_rng(seed)
    ground = Ground.of(generated_rules(["firewall", "chain"][seed % 2], 30, seed))
    nodes = ground.root
    for _ in range(8):
        node = nodes.take(np.array([nodes.sizes.argmax()]))
        kind = rng.integers(10)
        amount = rng.choice([2, 3, 7, 16, 64]) if kind < PARTITION else rng.integers(6)
        nodes, counts = ground.split(node, np.array([0]), np.array([[kind, amount]]))
        found = list(zip(nodes.boxes.tolist(), map(list, np.split(nodes.members, nodes.offsets[1:-1])), strict=True))
        assert found == naive_children(ground.rules, node.boxes[0], node.members.tolist(), kind, amount)
        assert counts.tolist() == [len(found)]


def test_a_cut_makes_no_empty_box():
    ground = Ground.of(RuleSet("narrow", [rule(protocol=(value, value + 1)) for value in range(5)] + [rule()]))
    ground.root.boxes[0, 4] = 0, 5
    children, _ = ground.split(ground.root, np.array([0]), np.array([[4, 4]]))
    assert children.boxes[:, 4].tolist() == [[0, 2], [2, 4], [4, 5]]


@pytest.fixture(scope="module")
def small():
    """20 narrow rules and a wide one: a partition over a leaf and a cut, whose last 62 slices merge."""
    problem = RuleSet("small", [rule(port=(100 * n, 100 * n + 1)) for n in range(20)] + [rule(protocol=(6, 7))])
    moves = iter([[PARTITION + 3, 0], [3, 64]])
    return problem, grow(Ground.of(problem), lambda *_: np.array([next(moves)]))


def test_measures_count_only_the_children_that_remain(small):
    _, tree = small
    assert tree.counts.tolist() == [2, 3, 1, 11, 9, 0]
    assert tree.measures == (2 + 1, (18 + 8) + (18 + 12) + 4 * 2 + 16 * 21, 1 + 3)


def test_a_packet_gets_its_first_rule_or_none(small):
    packets = [[0, 0, 0, 1900, 6], [0, 0, 0, 1901, 6], [0, 0, 0, 1901, 17]]
    assert small[1].classify(packets).tolist() == linear_search(small[0], np.array(packets)).tolist() == [19, 20, -1]
    for bad in ([0, 0, 0, 0, 0], [[0, 0, 0, 65536, 0]], [[-1, 0, 0, 0, 0]], [[0.5, 0, 0, 0, 0]]):
        with pytest.raises(InputError, match="packet"):
            small[1].classify(bad)


def test_a_saved_tree_is_plain_data_that_still_classifies(small, tmp_path):
    problem, tree = small
    tree.save(tmp_path / "tree.json")
    assert json.loads((tmp_path / "tree.json").read_text()) == tree.to_data()
    check(problem, [Tree.load(tmp_path / "tree.json")], 2000)
    (tmp_path / "tree.json").write_bytes(tree.to_json()[:-9])
    with pytest.raises(InputError, match=r"cannot load a tree from .*tree\.json"):
        Tree.load(tmp_path / "tree.json")


def test_a_tree_of_version_1_still_loads():
    data = {"format": "optloom tree", "version": 1, "rules": BOXES, "kinds": [2, -1, -1], "counts": [2, 1, 2]}
    tree = Tree.from_data(data | {"starts": [0, 0, 1024], "members": [0, 0, 1]})
    check(RuleSet("two", BOXES), [tree], 1000)


@pytest.mark.parametrize(
    "damage",
    [
        {"version": 3},
        {"format": "other"},
        {"kinds": [5, 3, -1, -1, -1]},
        {"kinds": [5, 9, -1, -1, -1, -1]},
        {"kinds": [-1, 3, 5, -1, -1, -1], "counts": [1, 3, 2, 11, 9, 0]},
        {"counts": [2, 4, 1, 11, 9, 0]},
        {"counts": [2, 3, 1, 11, 10, -1]},
        {"starts": [0, 0, 0, 0, 2048, 1024]},
        {"members": [21, *range(20)]},
        {"members": [20, 1, 0, *range(2, 20)]},
        {"members": None},
    ],
)
def test_a_damaged_tree_is_refused(small, damage):
    data = small[1].to_data() | {"version": 1}
    del data["checksum"]  # which would catch all of these before the structure does
    with pytest.raises(InputError):
        Tree.from_data(data | damage)


def test_no_flipped_bit_changes_a_loaded_tree(small, tmp_path):
    whole, path = small[1].to_json(), tmp_path / "tree.json"
    for bit in [*range(8 * 60), *np.random.default_rng(0).integers(8 * len(whole), size=600)]:
        damaged = bytearray(whole)
        damaged[bit // 8] ^= 1 << bit % 8
        path.write_bytes(damaged)
        with suppress(InputError):
            assert Tree.load(path).to_json() == whole


def test_the_check_finds_a_wrong_tree_and_tries_every_corner(small):
    problem, tree = small
    with pytest.raises(ValueError, match="gives rule"):
        check(problem, [replace(tree, starts=[0, 0, 0, 0, 1000, 2048])], 2000)
    packets = set(map(tuple, probing_packets(problem, 2000).tolist()))
    assert all(packets >= set(product(*(box - [0, 1]).tolist())) for box in problem.boxes)


def test_growth_past_a_limit_gives_no_tree():
    ground = Ground.of(generated_rules("firewall", 200))
    assert isinstance(grow(ground, lambda _, inner: np.tile([4, 2], (len(inner), 1))), Unfinished)
    in_order = lambda *_: np.array([[IN_ORDER, 0]])  # noqa: E731
    assert grow(ground, in_order, max_bytes=1000).least_bytes <= grow(ground, in_order).measures.bytes


def test_efficuts_merges_three_large_fields_with_four_before_two():
    small = (0, 1)
    three = rule(source=small, destination=small)  # 00111
    four, other_four = rule(source=small), rule(destination=small)  # 01111, 10111
    two = rule(source=small, destination=small, source_port=small)  # 00011
    assert efficuts_groups(np.array([three, four, other_four, two, rule()])).tolist() == [7, 7, 23, 3, 31]
    assert efficuts_groups(np.array([two, three])).tolist() == [7, 7]


def test_cutsplit_groups_by_small_addresses():
    crowded = [rule(source=(n, n + 1)) for n in range(17)]
    spread = [rule(destination=(n << 24, (n + 1) << 24)) for n in range(30)]
    both_small, both_large = rule(source=(0, 1), destination=(0, 1)), rule(source=(0, 2**25))
    assert cutsplit_groups(np.array([*crowded, *spread, both_small, both_large]))[-4:].tolist() == [2, 2, 2, 1]
    assert cutsplit_groups(np.array([*crowded[:3], *spread, both_small] + [both_large] * 17))[-18:-16].tolist() == [
        1,
        0,
    ]

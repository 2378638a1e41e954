import numpy as np
from optloom.rollout.reporting.board import Board
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def test_tensorboard_reads_each_finite_point_of_a_curve(tmp_path):
    """Its reader checks every record's length and checksums."""
    steps = [0, 1, 127, 128, 20_000, 2**31, 2**62, 5, 6]
    values = [0.0, -1.5, 1e-30, 3e38, 2.0, 0.1, 7.0, np.nan, 1e39]
    tag = "größe/" + "x" * 200
    with Board(tmp_path) as board:
        board.curve(tag, values, steps)
        board.curve("none", [np.inf], [1])
        board.curve("first", [4.0], [0])
        board.scalar("last", 0.5, 300)
    events = EventAccumulator(str(tmp_path), {"scalars": 0}).Reload()
    found = {tag: [(event.step, event.value) for event in events.Scalars(tag)] for tag in events.Tags()["scalars"]}
    finite = list(zip(steps[:-2], np.float32(values[:-2]).tolist(), strict=True))
    assert found == {tag: finite, "first": [(0, 4.0)], "last": [(300, 0.5)]}

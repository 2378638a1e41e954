from dataclasses import replace

import numpy as np
import optloom
import pytest
from optloom.agents.trees.learner import TreeLearner
from optloom.agents.trees.network import load_tree_policy
from optloom.problems.errors import InputError
from optloom.problems.packets import Tree, read_rules
from optloom.problems.packets.checking import check
from optloom.rollout.commands.train import main
from optloom.rollout.training.options import TreeOptions
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def write_rules(path, seed):
    rng, lines = np.random.default_rng(seed), []
    for a, b, c, d in rng.integers(256, size=(150, 4)):
        bits = rng.choice([0, 16, 24, 32], 2, p=[0.15, 0.15, 0.2, 0.5])
        lines.append(f"@10.{a % 4}.{b}.1/{bits[0]} 172.16.{c}.1/{bits[1]} 0 : 65535 {d % 9} : {d % 9} 0x06/0xFF")
    path.write_text("\n".join(sorted(lines, key=lambda line: line.count("/0 "))))
    return str(path)


def contents(folder):
    files = {path.name: path.read_bytes() for path in (folder / "trees").iterdir()}
    return files | {name: array.tobytes() for name, array in load_tree_policy(folder).items()}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trees")
    files = write_rules(folder / "edge", 0), write_rules(folder / "core", 1)
    options = TreeOptions(problems=files, out=folder / "out", budget=38, workers=0)
    assert main(options) == 0
    return options


def test_training_leaves_trees_curves_and_a_policy_that_runs(trained, tmp_path):
    problem, best = read_rules(trained.problems[0]), Tree.load(trained.out / "trees" / "edge.json")
    check(problem, [Tree.load(path) for path in (trained.out / "trees").glob("edge*")], 10_000)
    events = EventAccumulator(str(trained.out / "tensorboard")).Reload()
    last = events.Scalars("best_cost/edge")[-1]
    assert (last.step, last.value) == (38, best.measures.accesses) and events.Scalars("samples/entropy")
    assert not np.array_equal(load_tree_policy(trained.out)["logit"], load_tree_policy()["logit"])
    assert optloom.run(problem, policy=trained.out, budget=9, workers=0, out=tmp_path / "run").ok.all()


def test_an_interrupted_or_extended_training_ends_as_an_unbroken_one(trained, tmp_path, monkeypatch):
    options, advance = replace(trained, out=tmp_path), TreeLearner.advance
    main(replace(options, budget=14))
    (tmp_path / "trees" / f"edge.{len(list(tmp_path.glob('trees/edge*'))) + 1}.json").write_text("beaten")

    def interrupted(self, *arguments):
        figures = advance(self, *arguments)
        if self.rounds == 5:
            raise KeyboardInterrupt
        return figures

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(TreeLearner, "advance", interrupted)
        main(options)
    main(options)
    assert contents(tmp_path) == contents(trained.out)


def test_workers_do_not_change_the_result(trained, processes):
    command = "import sys; from optloom.rollout.cli import main; sys.exit(main())"
    arguments = "train", "trees", "--problems", *trained.problems, "--budget", 38, "--workers", 2, "--out", "out"
    status, output, errors = processes.finish(processes.start("-c", command, *arguments))
    assert status == 0 and "edge.json: Tree(accesses=" in output, errors
    assert contents(processes.folder / "out") == contents(trained.out)


def test_no_tree_within_the_cap_is_a_failure(trained, tmp_path, capsys):
    assert main(replace(trained, out=tmp_path, pipeline="learned(cap=0.001)", budget=5)) == 1
    assert "edge: no tree" in capsys.readouterr().out and not (tmp_path / "trees").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"seed": 1}, "trained with seed = 0"),
        ({"pipeline": "learned(size=0.5)"}, "trained with pipeline"),
        ({"pipeline": "hicuts"}, "nothing to train"),
        ({"problems": ("cvrp",)}, "rule files"),
        ({"problems": ()}, "no problems"),
        ({"budget": 0}, "budget"),
        ({"shards": 0}, "--shards"),
        ({"seed": -1}, "--seed"),
    ],
)
def test_bad_options_are_refused(trained, change, cause):
    with pytest.raises(InputError, match=cause):
        main(replace(trained, **change))

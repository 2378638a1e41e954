import sys
from pathlib import Path

import numpy as np
import pytest
from optloom.problems import InputError, files, suite

HEAD = "from optloom import Problem\nBOX = [(0, 1)]\n"


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_imported", {})
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write(text, name="mine.py"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    yield write
    for name in [name for name in sys.modules if name.startswith("optloom_test_")]:
        del sys.modules[name]


def names(path):
    return [problem.name for problem in suite(path)]


def test_the_list_named_problems_wins(write):
    assert names(write(HEAD + "a = Problem(min, BOX)\nproblems = [Problem(max, BOX)]")) == ["max"]


def test_otherwise_each_problem_counts_once(write):
    text = "a = Problem(min, BOX)\nmore = [a, Problem(max, BOX)]\nnamed = {'s': Problem(sum, BOX)}"
    assert names(write(HEAD + text)) == ["min", "max", "sum"]


def test_equal_names_are_numbered(write):
    text = "problems = [Problem(sum, BOX, name=name) for name in ('a', 'a', 'a#2', 'a')]"
    assert names(write(HEAD + text)) == ["a", "a#3", "a#2", "a#4"]


def test_a_file_saved_on_windows(write):
    assert names(write("\ufeff" + HEAD.replace("\n", "\r\n") + "p = Problem(sum, BOX, name='größe')\r\n")) == ["größe"]


def test_a_file_runs_once_until_it_is_edited(write):
    path = write("value = 1", "random.py")
    module = files.import_file(path)
    assert files.import_file(path) is module and sys.modules["random"] is not module
    assert files.import_file(write("value = 2", "random.py")).value == 2


def test_files_beside_it_can_be_imported_and_travel_along(write):
    write("def cost(x):\n    return 3.0", "optloom_test_neighbour.py")
    path = write(HEAD + "from optloom_test_neighbour import cost\np = Problem(cost, BOX)")
    assert suite(path)[0].fun(0) == 3
    assert sorted(Path(module.__file__).stem for module in files.imported_files()) == ["mine", "optloom_test_neighbour"]


@pytest.mark.parametrize("edited", ["optloom_test_b.py", "optloom_test_c/part.py", "optloom_test_late.py", "data.txt"])
def test_an_edited_helper_or_data_file_is_read_again(write, tmp_path, edited):
    (tmp_path / "optloom_test_c").mkdir()
    write("from optloom_test_b import b\nfrom optloom_test_c.part import c", "optloom_test_a.py")
    write("b = 1", "optloom_test_b.py")
    write("c = 1", "optloom_test_c/part.py")
    write("late = 1", "optloom_test_late.py")
    write("1", "data.txt")
    path = write(
        f"from optloom_test_a import b, c\nimport numpy\nd = numpy.loadtxt({str(tmp_path / 'data.txt')!r})\n"
        "def total():\n    from optloom_test_late import late\n    return b + c + d + late"
    )
    assert files.import_file(path).total() == 4 and files.import_file(path) is files.import_file(path)
    write((tmp_path / edited).read_text().replace("1", "2"), edited)
    assert files.import_file(path).total() == 5


def test_each_file_gets_the_helper_beside_it(write, tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        write(f"value = {name!r}", f"{name}/optloom_test_namesake.py")
        assert files.import_file(write("from optloom_test_namesake import value", f"{name}/mine.py")).value == name


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("def broken(:", "line 3: SyntaxError"),
        ("\n1 / 0", "line 4: ZeroDivisionError"),
        ("raise SystemExit('two\\nlines')", "line 3: SystemExit: two lines"),
        ("p = Problem(sum, [(1, 0)])", "line 3: variable 0"),
        ("problems = [sum]", "only Problem objects"),
        ("", "defines no problem"),
    ],
)
def test_a_bad_file_gives_one_line(write, text, cause):
    with pytest.raises(InputError, match=cause):
        suite(write(HEAD + text))


def test_the_example(write):
    dosing, can, gears = suite(Path(__file__).parents[2] / "examples" / "my_problems.py")
    assert dosing.evaluate(np.array([[1.2, 0.15, 35]])).item() == 0
    assert can.evaluate(np.array([[1.0, 1.0]]))[0] == pytest.approx([4 * np.pi, np.pi - 330])
    assert gears.evaluate(np.array([[14.0, 14, 22, 28]])).item() == pytest.approx(1 / np.pi - 7 / 22)

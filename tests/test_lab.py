"""`workbench lab`: what it copies, what it leaves alone, and how it starts JupyterLab.

tests/install starts the real server.
"""

import errno
import os
import sys
from pathlib import Path

import nbformat
import pytest

from workbench import cli
from workbench.cli import lab, lesson_folder
from workbench.cli.lesson_folder import RECORD, TOUR, copy_lessons

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
EDITION = {TOUR: "tour", "02-chain.ipynb": "chain", "solutions/02-chain.ipynb": "answers"}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def contents(folder):
    files = {path.relative_to(folder): path for path in folder.rglob("*") if path.is_file()}
    return {
        name.as_posix(): path.read_text("utf-8")
        for name, path in files.items()
        if name.name != RECORD
    }


def copy(folder, *options):
    return cli.main(["lab", str(folder), "--copy-only", *options])


@pytest.fixture
def shipped(tmp_path, monkeypatch):
    write(tmp_path / "shipped", EDITION)
    monkeypatch.setattr(lab, "shipped_folder", lambda: tmp_path / "shipped")
    monkeypatch.chdir(tmp_path)
    return tmp_path / "shipped"


@pytest.fixture
def folder(shipped, tmp_path):
    return tmp_path / "Zoë's cours" / "leçons [1] #2"


def test_every_real_lesson_is_copied(tmp_path):
    assert copy(tmp_path) == 0
    expected = {
        path.relative_to(NOTEBOOKS): path.read_bytes()
        for path in NOTEBOOKS.rglob("*")
        if path.is_file() and not {".ipynb_checkpoints", "__pycache__"} & set(path.parts)
    }
    assert Path(TOUR) in expected
    assert {name: (tmp_path / name).read_bytes() for name in expected} == expected


def test_a_second_run_writes_nothing(folder, capsys):
    assert copy(folder) == 0
    assert contents(folder) == EDITION
    assert "copied 3 files" in capsys.readouterr().out
    before = {path: path.stat().st_ino for path in folder.rglob("*")}
    assert copy(folder) == 0
    assert {path: path.stat().st_ino for path in folder.rglob("*")} == before
    assert capsys.readouterr().out == f"The lessons are in {folder}\n"


def test_work_is_kept_and_a_deleted_lesson_comes_back(folder, capsys):
    copy(folder)
    work = {TOUR: "my work", "notes.txt": "my notes"}
    write(folder, work)
    (folder / "02-chain.ipynb").unlink()
    copy(folder)
    assert contents(folder) == EDITION | work
    assert f"kept your {TOUR}\n" in capsys.readouterr().out


def test_a_new_edition_replaces_only_what_is_untouched(shipped, folder, capsys):
    copy(folder)
    write(folder, {TOUR: "my work"})
    newer = {TOUR: "new tour", "02-chain.ipynb": "new chain", "03-more.ipynb": "more"}
    write(shipped, newer)
    for _ in range(2):
        capsys.readouterr()
        copy(folder)
        assert contents(folder) == EDITION | newer | {TOUR: "my work"}
        assert f"kept your {TOUR}; for its newer edition, rename it" in capsys.readouterr().out

    (folder / TOUR).rename(folder / "mine.ipynb")
    copy(folder)
    assert contents(folder) == EDITION | newer | {"mine.ipynb": "my work"}


@pytest.mark.parametrize("record", [None, b"", b"[]", b"\xff{", b'{"01-tour.ipynb": [1]}'])
@pytest.mark.parametrize("work", ["my work", ""])
def test_work_is_kept_whatever_became_of_the_record(folder, record, work):
    write(folder, {TOUR: work})
    if record is not None:
        (folder / RECORD).write_bytes(record)
    assert copy(folder) == 0
    assert contents(folder) == EDITION | {TOUR: work}


@pytest.mark.parametrize("name", [TOUR, RECORD, "solutions"])
@pytest.mark.parametrize("goal", ["nowhere", "elsewhere", f"elsewhere/{TOUR}"])
def test_nothing_is_written_through_a_link(shipped, folder, tmp_path, name, goal):
    copy(folder, "--no-solutions")
    write(tmp_path / "elsewhere", {TOUR: EDITION[TOUR]})
    (folder / name).unlink(missing_ok=True)
    (folder / name).symlink_to(tmp_path / goal)
    write(shipped, {TOUR: "new tour"})
    assert copy(folder) == 0
    assert (folder / name).is_symlink()
    assert contents(tmp_path / "elsewhere") == {TOUR: EDITION[TOUR]}
    assert not (tmp_path / "nowhere").exists()


def test_the_folder_itself_may_be_a_link(shipped, tmp_path):
    (tmp_path / "drive").mkdir()
    (tmp_path / "link").symlink_to("drive")
    assert copy("link") == 0
    assert contents(tmp_path / "drive") == EDITION


def test_what_stands_in_a_lessons_place_is_left_there(folder):
    obstacles = {f"{TOUR}/inside": "a folder", "solutions": "a file"}
    write(folder, obstacles)
    assert copy(folder) == 0
    assert contents(folder) == obstacles | {"02-chain.ipynb": "chain"}


@pytest.mark.parametrize("name", ["essay", "essay/lessons"])
def test_a_file_in_the_folders_place_is_refused(shipped, name, capsys):
    Path("essay").write_text("my essay")
    assert copy(name) == 1
    assert f"cannot copy the lessons to {name}: " in capsys.readouterr().err
    assert Path("essay").read_text() == "my essay"


def test_a_read_only_folder_serves_only_if_it_is_complete(folder, monkeypatch, capsys):
    def refuse(path):  # Permissions do not stop root, who runs CI.
        raise PermissionError(errno.EACCES, "Permission denied")

    write(folder, EDITION)
    monkeypatch.setattr(lesson_folder, "atomic_write", refuse)
    assert copy(folder) == 0
    (folder / TOUR).unlink()
    assert copy(folder) == 1
    assert "Permission denied. Name another" in capsys.readouterr().err


def test_an_interrupted_copy_leaves_no_half_and_is_finished_next_time(folder, monkeypatch):
    def interrupt_the_second(descriptor):
        if (folder / TOUR).exists():
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", interrupt_the_second)
        with pytest.raises(KeyboardInterrupt):
            copy(folder)
    assert contents(folder) == {TOUR: "tour"}
    copy(folder)
    assert contents(folder) == EDITION


def test_solutions_can_be_left_out(folder):
    copy(folder, "--no-solutions")
    assert sorted(contents(folder)) == [TOUR, "02-chain.ipynb"]


def test_no_lesson_links_to_solutions_that_are_held_back(tmp_path):
    def links():
        lessons = [nbformat.read(path, 4) for path in sorted(tmp_path.glob("*.ipynb"))]
        return ["](solutions/" in lesson.cells[-1].source for lesson in lessons]

    copy_lessons(NOTEBOOKS, tmp_path, solutions=False)
    assert links() == [False] * 10
    with (tmp_path / TOUR).open("a") as work:
        work.write("\n")
    assert copy_lessons(NOTEBOOKS, tmp_path)[TOUR] == "kept"
    assert links() == [False] + [True] * 9


def test_the_default_folder_is_not_made_again_inside_itself(shipped, tmp_path, monkeypatch):
    for place in (tmp_path, tmp_path / "workbench-lessons"):
        monkeypatch.chdir(place)
        assert cli.main(["lab", "--copy-only"]) == 0
        assert contents(tmp_path / "workbench-lessons") == EDITION


def test_an_author_can_open_the_originals(shipped):
    assert copy(shipped) == 0
    assert not (shipped / RECORD).exists()


@pytest.fixture
def start(shipped, monkeypatch):
    """JupyterLab's arguments and environment, as an ordinary user unless told otherwise."""

    def started(words, user=1000):
        def replace_this_process(*call):
            raise SystemExit(call)

        monkeypatch.setattr(os, "geteuid", lambda: user)
        monkeypatch.setattr(os, "execve", replace_this_process)
        with pytest.raises(SystemExit) as replaced:
            cli.main(["lab", *words.split()])
        program, command, environment = replaced.value.code
        assert [program, *command[:4]] == [sys.executable, sys.executable, "-P", "-m", "jupyterlab"]
        return command[4:], environment

    return started


@pytest.mark.parametrize(
    ("words", "name", "passed_on"),
    [
        ("", "workbench-lessons", ""),
        ("mine --no-browser", "mine", "--no-browser"),
        ("--no-browser mine", "mine", "--no-browser"),
        ("--port 9000", "workbench-lessons", "--port 9000"),
        ("--port 9000 mine -y", "mine", "--port 9000 -y"),
        ("--port=9000 mine", "mine", "--port=9000"),
        ("mine -- --ServerApp.port 9000", "mine", "--ServerApp.port 9000"),
        ("--no-solutions mine --co", "mine", "--co"),
    ],
)
def test_jupyter_opens_the_tour_on_this_machine_only(start, tmp_path, words, name, passed_on):
    assert start(words)[0] == [
        "--ip=127.0.0.1",
        f"--ServerApp.root_dir={tmp_path / name}",
        f"--LabApp.default_url=/lab/tree/{TOUR}",
        *passed_on.split(),
    ]
    assert (tmp_path / name / TOUR).exists()


@pytest.mark.parametrize("words", ["--ip localhost", "--ServerApp.ip=localhost"])
def test_the_users_setting_replaces_ours(start, words):
    assert "--ip=127.0.0.1" not in start(words)[0]


@pytest.mark.parametrize("words", ["", "--allow-root"])
def test_root_is_allowed_once(start, words):
    assert start(words, user=0)[0].count("--allow-root") == 1


def test_notebooks_find_this_pythons_commands_with_no_environment_activated(start, monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    first, rest = start("")[1]["PATH"].split(os.pathsep)
    assert Path(first, "jupyter").is_file()
    assert rest == "/nowhere"


@pytest.mark.parametrize(
    ("words", "message"),
    [("my lessons", "put quotes round"), ("--copy-only --no-solution", "--no-solution")],
)
def test_a_slip_is_refused_before_anything_is_copied(shipped, tmp_path, words, message, capsys):
    assert cli.main(["lab", *words.split()]) == 1
    assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [shipped]


def test_a_missing_jupyterlab_is_named(shipped, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "jupyterlab", None)
    assert cli.main(["lab"]) == 1
    assert "pip install jupyterlab" in capsys.readouterr().err

import pytest

from cvx_trimdre.reporting.files import write_files


def blocks(then=lambda: None):
    yield b"new"
    then()


def contents(folder):
    return {path.name: path.is_file() and path.read_text() for path in folder.iterdir()}


def test_no_file_moves_before_all_are_written(tmp_path):
    a, b, seen = tmp_path / "a", tmp_path / "b", []
    write_files({a: blocks(), b: blocks(lambda: seen.extend([a.exists(), b.exists()]))})
    assert seen == [False, False]
    assert contents(tmp_path) == {"a": "new", "b": "new"}


def test_a_file_that_cannot_be_written_keeps_the_others_old(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(FileNotFoundError, match="b was not written"):
        write_files({tmp_path / "a": blocks(), tmp_path / "b": blocks((tmp_path / "c").stat)})
    assert contents(tmp_path) == {"a": "old"}


def test_a_move_that_fails_undoes_those_before_it(tmp_path):
    a, b, c = (tmp_path / name for name in "abc")
    a.write_text("old")
    with pytest.raises(OSError, match="c was not written"):
        write_files({a: blocks(), b: blocks(), c: blocks(c.mkdir)})
    assert contents(tmp_path) == {"a": "old", "c": False}


def test_a_new_file_has_the_usual_permissions(tmp_path):
    write_files({tmp_path / "a": blocks()})
    (tmp_path / "b").touch()
    assert (tmp_path / "a").stat().st_mode == (tmp_path / "b").stat().st_mode

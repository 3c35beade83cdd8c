import pytest

from cvx_trimdre.reporting.files import all_or_none, replacing


def write_together(paths, then=lambda: None):
    with all_or_none():
        for path in paths:
            with replacing(path) as draft:
                draft.write_text("new")
        then()


def contents(folder):
    return {path.name: path.is_file() and path.read_text() for path in folder.iterdir()}


def test_no_file_moves_before_the_block_ends(tmp_path):
    paths, seen = [tmp_path / "a", tmp_path / "b"], []
    write_together(paths, lambda: seen.extend(path.exists() for path in paths))
    assert seen == [False, False]
    assert contents(tmp_path) == {"a": "new", "b": "new"}


def test_a_file_that_cannot_be_written_keeps_the_others_old(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(FileNotFoundError):
        write_together([tmp_path / "a", tmp_path / "absent" / "b"])
    assert contents(tmp_path) == {"a": "old"}


def test_a_move_that_fails_undoes_those_before_it(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(OSError, match="c was not written"):
        write_together([tmp_path / name for name in "abc"], (tmp_path / "c").mkdir)
    assert contents(tmp_path) == {"a": "old", "c": False}

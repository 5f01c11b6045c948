from office.folders import files_under


def test_only_hidden_and_systems_own_names_are_passed_over(tmp_path):
    for name in "@north/a.db", "$1.db", "$RECYCLE.BIN/b.db", "#recycle/c.db", "@eaDir/d.db", ".e.db":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert [path.name for path in files_under(tmp_path)] == ["$1.db", "a.db"]

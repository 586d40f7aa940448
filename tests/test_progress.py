from pysleep import progress


def test_a_log_file_gets_plain_lines_as_the_work_goes(capsys, monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    with progress.progress_bar("Scoring", 3) as advance:
        advance("[red]a\x1b[2J")
        assert capsys.readouterr() == ("", "Scoring 1/3 [red]a\\x1b[2J\n")
    progress.console.print("a\x1b[2J")
    assert "\x1b" not in capsys.readouterr().err

    with progress.progress_bar("Scoring", 3, show=False) as advance:
        advance()
    assert not capsys.readouterr().err.strip()

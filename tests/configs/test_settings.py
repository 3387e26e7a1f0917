import os
import signal

import pytest

from helpers import not_on_windows
from kafa.configs.errors import BadInput
from kafa.configs.signals import stop_requests
from kafa.envs import Rules


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("queen_points = " + "9" * 5000, "far too many digits"),
        ("queen_points = 0x" + "f" * 5000, "queen_points cannot be a huge int"),
        ("format_version = 0x" + "f" * 5000, "format version a huge int"),
        ("moon" + ".a" * 1500 + " = 1", "more than 100 dots"),
        ("moon" + '."\u2028"' * 1500 + " = 1", "more than 100 dots"),
        ("moon" + ".a" * 10_000 + " = 1", "the limit is 16,384 characters"),
        ("moon = " + "[" * 3000, "nested too deeply"),
        ("queen_points\xa0= 10", "no-break"),
        ("```toml\nqueen_points = 10\n```", "Markdown fence"),
        ("moon = \u201cadd\u201d", "curly quotation marks"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_settings_file_gets_its_cause(tmp_path, text, message):
    (tmp_path / "rules.toml").write_text(text, "utf-8")
    with pytest.raises(BadInput, match=message):
        Rules.load(tmp_path / "rules.toml")


@not_on_windows("symbolic links for ordinary users")
def test_a_loop_of_links_is_not_taken_for_a_presets_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.symlink("loop", "loop")
    with pytest.raises(BadInput, match="symbolic links"):
        Rules.load("loop")


@not_on_windows("SIGHUP")
@pytest.mark.parametrize(("before", "heard"), [(signal.SIG_DFL, 1), (signal.SIG_IGN, None)])
def test_a_hang_up_asks_to_stop_except_under_nohup(before, heard):
    original = signal.signal(signal.SIGHUP, before)
    try:
        with stop_requests() as request:
            os.kill(os.getpid(), signal.SIGHUP)
        assert (request.signal_number, signal.getsignal(signal.SIGHUP)) == (heard, before)
    finally:
        signal.signal(signal.SIGHUP, original)

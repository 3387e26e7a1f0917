import os
import signal
from contextlib import nullcontext
from pathlib import Path

import pytest

from helpers import IS_WINDOWS, not_on_windows
from kafa.configs.errors import BadInput, require_extra
from kafa.configs.files import atomic_file, check_outputs, open_text, read_text, write_atomically

NEEDS_LINKS = not_on_windows("symbolic links for ordinary users")


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_text_reads_the_same_however_it_was_saved(tmp_path, encoding, ending):
    (tmp_path / "file").write_bytes(f"Maça Kızı{ending}Q♠{ending}".encode(encoding))
    assert read_text(tmp_path / "file") == "Maça Kızı\nQ♠\n"


def test_a_missing_or_oversized_file_is_refused(tmp_path):
    with pytest.raises(BadInput, match=r"Cannot read .* No such file"):
        read_text(tmp_path / "file")
    (tmp_path / "file").write_text("x" * 11)
    with pytest.raises(BadInput, match="the limit is 10"):
        read_text(tmp_path / "file", limit=10)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    write_atomically(tmp_path / "file", "old")

    def write_half():
        with atomic_file(tmp_path / "file") as file:
            file.write(b"new")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(("refusals", "content"), [(4, "new"), (100, "old")])
def test_a_write_waits_for_a_virus_scanner_but_not_for_ever(
    tmp_path, monkeypatch, refusals, content
):
    write_atomically(path := tmp_path / "file", "old")
    waits, replace = [], os.replace

    def replace_as_windows_does(*paths):
        if len(waits) < refusals:
            raise PermissionError(13, "The file is being used by another process")
        replace(*paths)

    monkeypatch.setattr(os, "replace", replace_as_windows_does)
    monkeypatch.setattr("time.sleep", waits.append)
    with pytest.raises(OSError, match="another process") if content == "old" else nullcontext():
        write_atomically(path, "new")
    assert [each.read_text() for each in tmp_path.iterdir()] == [content]
    assert 0 < sum(waits) < 15


@NEEDS_LINKS
def test_writing_goes_through_a_link_and_never_replaces_a_special_file(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "file")
    write_atomically(tmp_path / "link", "new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "file").read_text() == "new"
    with pytest.raises(BadInput, match="is not an ordinary file"):
        write_atomically(tmp_path, "new")


def test_a_missing_extra_says_what_to_install():
    with pytest.raises(BadInput, match=r'no_such_module missing.*pip install "\.\[plots\]"'):
        require_extra("plots", "Drawing", "json", "no_such_module")


def test_text_that_does_not_decode_is_refused_except_in_a_comment(tmp_path):
    (tmp_path / "file").write_bytes("a = 1  # Gül\nb = 'Göl'".encode("cp1254"))
    with pytest.raises(BadInput, match=r"near \"b = 'G.*Save it again with the encoding UTF-8"):
        read_text(tmp_path / "file")
    with pytest.raises(BadInput, match="not Unicode text"), open_text(tmp_path / "file") as file:
        file.read()


def test_replacing_a_file_respects_its_mode(tmp_path):
    path = tmp_path / "file"
    path.touch(0o600)
    write_atomically(path, "private")
    assert path.stat().st_mode & 0o777 == (0o666 if IS_WINDOWS else 0o600)
    path.chmod(0o444)
    with pytest.raises(BadInput, match="read-only"):
        write_atomically(path, "new")
    assert path.read_text() == "private"


@not_on_windows("limit on the size of a process's files")
@pytest.mark.parametrize("size", [2_000, 100_000])
def test_a_write_that_finds_no_room_names_the_file(tmp_path, size):
    import resource

    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.getsignal(signal.SIGXFSZ)
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large") as failure:
            write_atomically(tmp_path / "file", bytes(size))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert failure.value.filename == str(tmp_path / "file")
    assert not list(tmp_path.iterdir())


def test_a_killed_runs_unfinished_file_is_swept_and_a_live_ones_is_not(tmp_path):
    with atomic_file(tmp_path / "live") as file:
        (tmp_path / ".dead.jsonl.4711.kafa.partial").touch()
        (tmp_path / ".film.1.partial").touch()
        for path in tmp_path.iterdir():
            os.utime(path, (0, 0))
        write_atomically(tmp_path / "other", "")
        file.write(b"whole")
    assert {path.name for path in tmp_path.iterdir()} == {"live", "other", ".film.1.partial"}


@not_on_windows("flock")
def test_a_file_is_written_through_the_descriptor_that_locks_it(tmp_path, monkeypatch):
    locked = []
    monkeypatch.setattr("fcntl.flock", lambda file, _: locked.append(file.fileno()))
    with atomic_file(tmp_path / "file") as file:
        assert locked == [file.fileno()]


@pytest.mark.parametrize(
    "output", ["run/policy.safetensors", "run/checkpoints/any", "link", "./rules.toml", "run"]
)
def test_an_output_never_takes_an_inputs_place(tmp_path, monkeypatch, output):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rules.toml").touch()
    (Path.hardlink_to if IS_WINDOWS else Path.symlink_to)(tmp_path / "link", "rules.toml")
    check_outputs(["run/result.json", "-", None], ["run", "rules.toml"])
    with pytest.raises(BadInput, match="another use"):
        check_outputs([output], ["run", "rules.toml"])


@pytest.mark.parametrize(
    ("path", "message"),
    [("out?", "Cannot use")]
    if IS_WINDOWS
    else [("~nouser/run", "no such user"), ("loop/out", "symbolic links"), ("x" * 300, "too long")],
)
def test_an_impossible_path_names_its_fault(tmp_path, monkeypatch, path, message):
    monkeypatch.chdir(tmp_path)
    if "loop" in path:
        (tmp_path / "loop").symlink_to("loop")
    for use in (read_text, lambda path: check_outputs([path])):
        with pytest.raises(BadInput, match=message):
            use(path)

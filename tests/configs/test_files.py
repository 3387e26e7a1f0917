import pytest

from kafa.configs.errors import BadInput
from kafa.configs.extras import require_extra
from kafa.configs.files import atomic_file, read_text, write_atomically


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

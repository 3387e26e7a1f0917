"""Users' files: read as people save them, and written whole or not at all."""

from kafa.configs.files.paths import STANDARD_OUTPUT, check_outputs, check_writable, user_path
from kafa.configs.files.reading import MAX_TEXT_BYTES, as_typed, open_text, read_bytes, read_text
from kafa.configs.files.writing import atomic_file, write_atomically

__all__ = [
    "MAX_TEXT_BYTES",
    "STANDARD_OUTPUT",
    "as_typed",
    "atomic_file",
    "check_outputs",
    "check_writable",
    "open_text",
    "read_bytes",
    "read_text",
    "user_path",
    "write_atomically",
]

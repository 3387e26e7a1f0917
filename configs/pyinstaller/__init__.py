"""PyInstaller finds the hook in this folder through an entry point in pyproject.toml."""


def hook_dirs() -> list[str]:
    return [*__path__]

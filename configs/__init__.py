"""Rule presets and training recipes, and the helpers that read and write users' files."""

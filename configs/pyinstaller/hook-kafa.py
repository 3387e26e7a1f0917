from PyInstaller.utils.hooks import collect_data_files

datas = collect_data_files("kafa", excludes=["**/*.nb[ci]", "**/*.lock"])
datas += collect_data_files("pettingzoo", True, includes=["**/*.py"])  # It reads its own sources.
hiddenimports = ["kafa.agents.registry"]  # Gymnasium names it in a string.

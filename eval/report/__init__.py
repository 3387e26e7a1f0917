"""Results as people and programs read them.

The four outputs are `terminal`, `html_format`, `json_format` and `csv_format`, and `figures` words
them. `console`, `progress`, `pages` and `plots` are what other commands' reports build on too.
"""

"""Results as people and programs read them.

The four outputs are `terminal`, `pages` (HTML), `json_format` and `csv_format`, and `figures` words
them. Other commands' reports build on `console` and `pages` too.
"""

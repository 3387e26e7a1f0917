"""A table in the browser.

`server` serves `app`, whose routes ask the `lobby` for a `table`. A table holds a `match`, keeps it
in `saves`, and gives the hints and reviews of `coaching`. The page itself is in `static/`.
"""

"""The named features that networks read. docs/features.md lists them, and shows how to add one.

Each of table.py, suits.py and cards.py holds its features' layout, numba form and torch form.
rivals.py, beliefs.py and match.py are what `v2` adds, and have their torch forms beside them.
The numba form runs in training and play. The torch form, a hundred times slower, is what exports.
"""

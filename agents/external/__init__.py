"""Adapters for other people's agents: Python code, programs and OpenSpiel's search."""

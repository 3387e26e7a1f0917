"""Recorded hands. docs/records.md gives the formats.

writing      finished tables as a record, in JSON Lines or CSV
layouts      tells how a file is laid out, and splits it into hands
reading      what one hand's line or row says
replay       plays hands through the engine, scores them and finds the bad ones
moves        what the mover saw before each move of a finished hand
convert      replayed hands as JSON results, records, action lines and arrays
replay_text  replayed hands as text for people
"""

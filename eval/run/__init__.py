"""Carries a benchmark out: in batches, in workers or on several machines, through failures."""

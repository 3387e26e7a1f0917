"""The benchmark: duplicate deals, statistics, tournaments, records and speed."""

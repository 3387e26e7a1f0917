"""Reviews of recorded play: what each decision cost, and where each player loses points.

`api` goes through a record, `judging` measures one seat's hand, `results` holds what was found
and writes it as JSON, and `report` shows it in the terminal and as a page.
"""

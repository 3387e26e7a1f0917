from kafa.eval.arena import deal_tables as deal_tables
from kafa.eval.tally import SIDE_A as SIDE_A
from kafa.eval.tally import SIDE_B as SIDE_B

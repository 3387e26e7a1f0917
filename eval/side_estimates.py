from kafa.eval.tally import points_at_stake as points_at_stake

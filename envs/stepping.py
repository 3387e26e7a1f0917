from kafa.envs.dealer import deal_rows as deal_rows

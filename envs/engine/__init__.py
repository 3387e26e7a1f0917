"""The game as numba kernels. Every env, agent and trainer plays by these.

table     the record that holds a game, and what one seat may see of it
hand      the deal, the pass, legal cards and tricks
scoring   the scores of a hand and the totals of a match
episodes  one hand or a match as an episode, and its rewards
sampling  deals of the hidden cards that fit what a seat has seen

Under them lie bitboards (card sets), rng (random keys), jit and lifetimes (compiling) and simd
(intrinsics).
"""

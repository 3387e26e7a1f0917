"""`kafa bench`: how fast the environments, the simulator and the policy run."""

from kafa.eval.speed.measuring import measure_speed

__all__ = ["measure_speed"]

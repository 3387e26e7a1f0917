"""Film one hand with Gymnasium's video recorder, which needs moviepy.

Usage: python examples/record_video.py [--out runs/videos]
"""

import argparse

import gymnasium

from kafa.agents import load_agent

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", default="runs/videos")
folder = parser.parse_args().out

hearts = gymnasium.make("kafa/Hearts-v0", opponents="heuristic", render_mode="rgb_array")
env, agent = gymnasium.wrappers.RecordVideo(hearts, folder), load_agent("heuristic")
env.reset(seed=0)
terminated = False
while not terminated:
    _, reward, terminated, _, _ = env.step(agent.act(hearts.view()))
env.close()
print(f"The hand cost {abs(reward):.0f} points; the film is in {folder}")

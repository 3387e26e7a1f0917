"""Hearts for reinforcement learning: environments, agents, a trainer and a benchmark."""

import os

__version__ = "0.3.0"

# onnxruntime reports its use to Microsoft, unless this is set before anything imports it.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# In a clone, links beside this file lead to the packages. Git on Windows leaves them as text.
if os.path.isfile(os.path.join(__path__[0], "envs")):
    __path__.insert(0, os.path.dirname(os.path.dirname(__path__[0])))

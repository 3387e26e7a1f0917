"""Starts `kafa play`, and fetches its page."""

import re
import subprocess
import sys
from urllib.request import ProxyHandler, build_opener

command = [sys.executable, "-m", "kafa", "play", "--port", "0", "--no-browser"]
with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as server:
    try:
        lines = (line.decode() for line in server.stdout)
        address = next(found[0] for line in lines if (found := re.search(r"http://\S+\d", line)))
        assert b"main.js" in build_opener(ProxyHandler({})).open(address, timeout=60).read()
    finally:
        server.terminate()

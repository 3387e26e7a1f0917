"""Prints what must be the same on every system: some deals, and a league with faulty bots.

.ci/platforms runs it in an empty folder, on Linux and under Wine, and compares the two.
"""

import hashlib
import shutil
from pathlib import Path

from helpers import PROGRAM, ROOT, SHEBANG, START_A_CHILD, assert_no_process_is_left
from kafa.envs import Game
from kafa.eval import run_tournament

BOT = START_A_CHILD + "import time\nclass Bot:\n    def act(self, view):\n        "
BOTS = {
    "highest.py": BOT + "return view.legal[-1]",
    "hangs.py": BOT + "time.sleep(600)",
    "crashes.py": BOT + "return os._exit(3) if view.legal == (0,) else view.legal[0]",
    "lowest/bot": PROGRAM,
    "hanging-program/bot": f"{SHEBANG}{START_A_CHILD}import time; time.sleep(600)",
}


def main() -> None:
    deals = [Game(rules, seed).hands for rules in ("maca-kizi", "spot") for seed in range(1_000)]
    print("Deals:", hashlib.sha256(repr(deals).encode()).hexdigest())

    for name, code in BOTS.items():
        Path("bots", name).parent.mkdir(parents=True, exist_ok=True)
        Path("bots", name).write_text(code, "utf-8")
    shutil.copy(ROOT / "examples" / "agents" / "my_agent.js", "bots/javascript.js")
    field = ["bots", "pretrained"]
    league = run_tournament(field, deals=1, seed=5, keep_going=True, move_timeout=3, out="league")
    for each in league.ranking:
        margin = each.margin and f"{each.margin.value:+.3f}"
        print(each.rank, each.agent.name, margin, each.agent.faults, each.agent.retired)
    assert_no_process_is_left()


if __name__ == "__main__":
    main()

"""kafa eval examples/agents/my_agent.py --vs random"""

from kafa.envs import View


class MyAgent:
    """Gives away high cards and plays low ones. A card is rank * 4 + suit."""

    def act(self, view: View) -> int:
        is_discarding = view.trick and view.legal[0] % 4 != view.trick[0][1] % 4
        return max(view.legal) if view.is_passing or is_discarding else min(view.legal)

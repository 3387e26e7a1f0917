import pytest

from helpers import random_views
from kafa.agents.search.lookahead import LookAhead


@pytest.fixture(scope="package")
def look():
    return LookAhead.load()


@pytest.fixture(scope="package")
def roots():
    """Decisions from all through one hand, from its first pass to its last tricks."""
    views = [view for view in random_views(seed=1) if len(view.legal) > 1]
    assert views[0].is_passing
    return [view.info_states() for view in views[::4]]


@pytest.fixture(scope="package")
def models(look, roots):
    """For lone hands."""
    with look.models_for(roots[0]) as models:
        yield models

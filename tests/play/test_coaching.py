"""Hints and reviews: true of the position, and in agreement with each other."""

import json

from kafa.envs import Rules
from kafa.envs.position import position_of
from purpose_study import faults_in_figures, study


def test_a_hand_played_by_the_hints_has_true_purposes_and_no_mistake():
    findings = study(Rules(), hands=3)
    assert len(findings.hints) > 20
    assert findings.tests["Following the hints is no mistake"] == {True: 2}
    assert findings.tests["A likely moon is told"][True]
    assert findings.faults == []


def test_a_close_hint_argues_for_no_other_card_and_the_review_accepts_it(site, kafa, tmp_path):
    site.start(adviser="expert")
    table = site.plant("hint0091")
    hint = site.api.get(f"/tables/{table}/hint").json()
    assert list(faults_in_figures(hint)) == []

    (path := tmp_path / "p.json").write_text(
        json.dumps(position_of(site.lobby.match(table).game.view()))
    )
    advice = json.loads(kafa("advise", path, "--agent", "expert", "--json", "-")[1])
    assert ([advice["card"]], advice["purpose"]["text"]) == (hint["best"], hint["purpose"]["text"])

    # The same match, at the end of that hand.
    mistakes = site.api.get(f"/tables/{site.plant('revw0007')}/review").json()["mistakes"]
    for mistake in filter(lambda each: each["trick_number"] == 8, mistakes):
        assert mistake["best"] == hint["best"]

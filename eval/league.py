"""A league is a folder that keeps a tournament's finished pairs.

    league.json     the rules, seed, seating and number of deals that all its pairs share
    pairs/ID.npz    one pair: `counts` (deals, 2, columns) and `header`, which is JSON

A pair's file is written whole once the pair has finished, with the terms and its two bots'
fingerprints. So a killed run loses only the pair in play, and a changed bot's pairs are replayed.
"""

import hashlib
import json
import logging
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from kafa import __version__
from kafa.agents.registry import AgentSpec
from kafa.configs.errors import BadInput, quote
from kafa.configs.files import atomic_file, check_writable, read_text, user_path, write_atomically
from kafa.eval.bot_files import LEAGUE_FILE, digest_of_files
from kafa.eval.job import Entrant, Job, Pair
from kafa.eval.results import RunFailed
from kafa.eval.statistics import Moments
from kafa.eval.tally import NUM_COLUMNS, Counts, Fault, Faults, Tally

LEAGUE_VERSION = 1

Retirements = dict[int, Faults]
"""By entrant: the faults for which it was retired."""


class League:
    def __init__(self, folder: Path, job: Job) -> None:
        """Refuses a league that was begun on other terms."""
        self._folder, self._job = user_path(folder), job
        self._fingerprints = [_fingerprint(entrant) for entrant in job.entrants]
        format, path = job.format, self._folder / LEAGUE_FILE
        self._terms = {
            "format_version": LEAGUE_VERSION,
            "rules": format.rules.name,
            "rule_options": format.rules.model_dump(),
            "seed": format.seed,
            "seating": format.seating,
            format.unit: job.deals,
        }
        if path.exists():
            _check_terms(path, self._terms)
        check_writable(self._path((0, 1)))

    def load(self, pair: Pair) -> tuple[Tally, Counts, Retirements] | None:
        """The pair, if it was finished by these very bots."""
        path, fingerprints = self._path(pair), [self._fingerprints[index] for index in pair]
        if not (path.exists() and all(fingerprints)):
            return None
        try:
            with np.load(path, allow_pickle=False) as file:
                header, counts = json.loads(str(file["header"])), file["counts"]
            if counts.shape[1:] != (2, NUM_COLUMNS) or counts.dtype != np.int32:
                raise ValueError("its counts have another shape")
            tally = _tally_of(header, counts)
            sides = zip(pair, header.get("retired_for", (None, None)), strict=True)
            retired_for = {index: _faults_of(faults) for index, faults in sides if faults}
            is_current = [header["terms"], header["fingerprints"]] == [self._terms, fingerprints]
            has_other_limit = header["move_timeout"] != self._job.move_timeout
        except Exception as error:  # A damaged zip file fails in many ways.
            logging.getLogger("kafa").warning(f"{path} is damaged ({error}), and is played again.")
            return None
        # Under another time limit, a bot that was late or retired gets another chance.
        was_late = any(faults.late or faults.is_retired for faults in tally.faults)
        is_valid = is_current and not (was_late and has_other_limit)
        return (tally, counts, retired_for) if is_valid else None

    def save(self, pair: Pair, tally: Tally, counts: Counts, retired_for: Retirements) -> None:
        header = {
            "terms": self._terms,
            "names": [self._job.entrants[index].name for index in pair],
            "fingerprints": [self._fingerprints[index] for index in pair],
            "move_timeout": self._job.move_timeout,
            "scores": [list(scores.items()) for scores in tally.scores],
            "decisions": tally.decisions,
            "seconds": tally.seconds,
            "faults": [asdict(faults) for faults in tally.faults],
            # The pair in which a bot was retired goes when its opponent changes or leaves.
            "retired_for": [
                asdict(retired_for[index]) if index in retired_for else None for index in pair
            ],
        }
        try:
            # Only now are the terms fixed: a run that finished no pair has begun no league.
            if not (path := self._folder / LEAGUE_FILE).exists():
                write_atomically(path, json.dumps(self._terms, indent=2) + "\n")
            with atomic_file(self._path(pair)) as file:
                np.savez_compressed(file, header=json.dumps(header), counts=counts)
        except OSError as error:
            raise RunFailed(f"Cannot write {error.filename}: {error.strerror}.") from None

    def _path(self, pair: Pair) -> Path:
        """Named by a hash, since a bot's name may be any text."""
        names = json.dumps([self._job.entrants[index].name for index in pair])
        return self._folder / "pairs" / f"{hashlib.sha256(names.encode()).hexdigest()[:16]}.npz"


def _fingerprint(entrant: Entrant) -> str | None:
    """Changes whenever the agent does. An object has none, so its pairs are always played."""
    spec = entrant.source
    if not isinstance(spec, AgentSpec):
        return None
    if not entrant.is_outside:
        name = "file" if spec.files else spec.source
        return f"{entrant.sha256} {name}@{spec.setting} {__version__}"
    # The paths are left out, so that the folder of bots can be moved or named in another way.
    words = [Path(word).name for word in spec.source.split()]
    return f"{digest_of_files(spec, entrant.folder)} {' '.join(words)}"


def _check_terms(path: Path, terms: dict[str, Any]) -> None:
    try:
        stored = json.loads(read_text(path))
        version, _ = stored["format_version"], stored["rule_options"].items()
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise BadInput(f"{path} is not the file of a league. Give --out another folder.") from None
    if version != LEAGUE_VERSION:
        raise BadInput(
            f"{path} has format version {quote(version)}, and this kafa reads {LEAGUE_VERSION}."
        )
    then, now = (each | each["rule_options"] | {"rule_options": None} for each in (stored, terms))
    if changed := [name for name in then | now if then.get(name) != now.get(name)]:
        changed = ["rules"] if "rules" in changed else changed

        def listed(values: dict[str, Any]) -> str:
            return ", ".join(f"{key} = {quote(values[key])}" for key in changed if key in values)

        raise BadInput(
            f"The league in {path.parent} was begun under other rules or terms: it has "
            f"{listed(then) or 'the default'}, and this run has {listed(now) or 'the default'}. "
            "Run it as it was begun, or give --out another folder."
        )


def _faults_of(stored: dict[str, Any]) -> Faults:
    fields: dict[str, Any] = stored | {"first": stored["first"] and Fault(**stored["first"])}
    return Faults(**fields)


def _tally_of(header: dict[str, Any], counts: Counts) -> Tally:
    faults = [_faults_of(each) for each in header["faults"]]
    scores = [Counter(dict(each)) for each in header["scores"]]
    return Tally(Moments(counts), scores, header["decisions"], header["seconds"], faults)

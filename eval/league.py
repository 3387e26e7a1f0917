"""A league is a folder that keeps a tournament's finished pairs.

    league.json     the rules, seed, seating and number of deals that all its pairs share
    pairs/ID.npz    one pair: `counts` (deals, 2, columns) and `header`, which is JSON

A pair's file is written whole once the pair has finished, with the terms and what its two bots were
made of. So a killed run loses only the pair in play, and a changed bot's pairs are played again.
"""

import hashlib
import json
import logging
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from kafa.agents.registry import PROGRAM
from kafa.configs.errors import BadInput, quote
from kafa.configs.files import (
    atomic_file,
    check_writable,
    read_text,
    real_path,
    user_path,
    write_atomically,
)
from kafa.envs.engine.rng import check_seed
from kafa.envs.game import Game
from kafa.envs.protocols import AgentFailure
from kafa.eval.bot_files import LEAGUE_FILE
from kafa.eval.bot_versions import BotVersion
from kafa.eval.job import Job, Lineup
from kafa.eval.referee import Referee
from kafa.eval.results import RunFailed
from kafa.eval.statistics import Moments
from kafa.eval.tally import NUM_COLUMNS, Counts, Fault, FaultCounts, Side, Tally
from kafa.eval.watching import Digests, merge

LEAGUE_VERSION = 2


class League:
    def __init__(self, folder: Path, job: Job, outputs: Iterable[str | Path] = ()) -> None:
        """Refuses a league that was begun on other terms. `outputs` are the run's other files."""
        self._folder, self._job = user_path(folder), job
        own = [*map(real_path, (self._folder / LEAGUE_FILE, self._folder / "pairs", *outputs))]
        self._versions = [BotVersion(entrant, job.entrants, own) for entrant in job.entrants]
        self._starts_now: dict[int, bool] = {}
        self.retired_for: dict[int, FaultCounts] = {}
        """By entrant: the faults for which it was retired."""
        format = job.format
        self._terms = {
            "format_version": LEAGUE_VERSION,
            "rules": format.rules.name,
            "rule_options": format.rules.model_dump(),
            "seed": format.seed,
            "seating": format.seating,
            format.unit: job.deals,
        }
        if stored := _read_terms(self._folder):
            _check_terms(self._folder, stored | {"format_version": LEAGUE_VERSION}, self._terms)
        self._has_terms = stored == self._terms
        check_writable(self._path((0, 1)))

    def load(self, pair: Lineup, referee: Referee) -> tuple[Tally, Counts] | None:
        """The pair, if these very bots finished it as they would today."""
        if not (path := self._path(pair)).exists():
            return None
        try:
            with np.load(path, allow_pickle=False) as file:
                header, counts = json.loads(str(file["header"])), file["counts"]
            if counts.shape[1:] != (2, NUM_COLUMNS) or counts.dtype != np.int32:
                raise ValueError("its counts have another shape")
            tally = Tally(Moments(counts), _sides_of(pair, header))
            retirements = zip(pair, header.get("retired_for", (None, None)), strict=True)
            retired_for = {index: _faults_of(faults) for index, faults in retirements if faults}
            bots = [
                *zip((self._versions[each] for each in pair), header["fingerprints"], strict=True)
            ]
            has_same_terms = header["terms"] | {"format_version": LEAGUE_VERSION} == self._terms
            is_current = has_same_terms and all(bot.is_as(then) for bot, then in bots)
            timeout = header["move_timeout"]
        except Exception as error:  # A damaged zip file fails in many ways.
            logging.getLogger("kafa").warning(f"{path} is damaged ({error}), and is played again.")
            return None
        if not is_current or not all(
            self._would_repeat(side, retired_for.get(side.entrant), timeout, referee)
            for side in tally.sides
        ):
            return None
        for side, (bot, then) in zip(tally.sides, bots, strict=True):
            if side.faults.is_retired:
                bot.keep(then)
        self.retired_for |= retired_for
        return tally, counts

    def note(self, files_read: Mapping[int, Digests]) -> None:
        for index, digests in files_read.items():
            merge(self._versions[index].read, digests)

    def save(self, pair: Lineup, tally: Tally, counts: Counts) -> None:
        for side in tally.sides:
            if side.faults.is_retired and side.faults.count:
                self.retired_for.setdefault(side.entrant, side.faults)
        retired_for = map(self.retired_for.get, pair)
        header = {
            "terms": self._terms,
            "names": [self._job.entrants[index].name for index in pair],
            "fingerprints": [self._versions[index].stored() for index in pair],
            "move_timeout": self._job.move_timeout,
            "scores": [list(side.scores.items()) for side in tally.sides],
            "decisions": [side.decisions for side in tally.sides],
            "seconds": [side.seconds for side in tally.sides],
            "faults": [asdict(side.faults) for side in tally.sides],
            # The pair in which a bot was retired goes when its opponent changes or leaves.
            "retired_for": [faults and asdict(faults) for faults in retired_for],
        }
        try:
            # Only now are the terms fixed: a run that finished no pair has begun no league.
            if not self._has_terms:
                text = json.dumps(self._terms, indent=2) + "\n"
                write_atomically(self._folder / LEAGUE_FILE, text)
                self._has_terms = True
            with atomic_file(self._path(pair)) as file:
                np.savez_compressed(file, header=json.dumps(header), counts=counts)
        except OSError as error:
            raise RunFailed(f"Cannot write {error.filename}: {error.strerror}.") from None

    def _would_repeat(
        self, side: Side, retired_for: FaultCounts | None, timeout: float | None, referee: Referee
    ) -> bool:
        """Whether an unchanged bot would fail in this run just as it did, or did not, in that."""
        job, faults = self._job, side.faults
        entrant, has_other_limit = job.entrants[side.entrant], timeout != job.move_timeout
        limit, old_limit = job.move_timeout or math.inf, timeout or math.inf
        if entrant.is_outside and limit < min(old_limit, side.seconds):
            return False
        if not (faults.count or faults.is_retired):
            return True
        if not job.keep_going or (has_other_limit and (faults.late or faults.is_retired)):
            return False
        faults = faults if faults.count else retired_for or faults
        # A program starts with its first move.
        if faults.failed_starts or (entrant.kind == PROGRAM and faults.count == faults.asked):
            if side.entrant not in self._starts_now:
                self._starts_now[side.entrant] = _starts(referee, side.entrant)
            return not self._starts_now[side.entrant]
        return True

    def _path(self, pair: Lineup) -> Path:
        """Named by a hash, since a bot's name may be any text."""
        names = json.dumps([self._job.entrants[index].name for index in pair])
        return self._folder / "pairs" / f"{hashlib.sha256(names.encode()).hexdigest()[:16]}.npz"


def _starts(referee: Referee, index: int) -> bool:
    """Try again a bot that could not start. What it lacked may be none of its files."""
    bot, view = referee.bot(index), Game(referee.job.format.rules).view()
    place = ((index,), 0, view.seat)
    try:
        ask, is_program = bot.instance(place, 0), referee.job.entrants[index].kind == PROGRAM
        return not is_program or ask(view.info_states(), np.zeros(1, np.int64))[0] in view.legal
    except AgentFailure:
        return False
    finally:
        bot.end(place)


def stored_seed(folder: Path) -> int | None:
    terms = _read_terms(user_path(folder))
    return terms["seed"] if terms else None


def _read_terms(folder: Path) -> dict[str, Any] | None:
    if not (path := folder / LEAGUE_FILE).exists():
        return None
    try:
        stored: dict[str, Any] = json.loads(read_text(path))
        version = stored["format_version"]
        if version in range(1, LEAGUE_VERSION + 1):
            check_seed(stored["seed"]), stored["rule_options"].items()
            return stored
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise BadInput(f"{path} is not the file of a league. Give --out another folder.") from None
    raise BadInput(
        f"{path} has format version {quote(version)}, and this kafa reads 1 to {LEAGUE_VERSION}."
    )


def _check_terms(folder: Path, stored: dict[str, Any], terms: dict[str, Any]) -> None:
    then, now = (each | each["rule_options"] | {"rule_options": None} for each in (stored, terms))
    if changed := [name for name in then | now if then.get(name) != now.get(name)]:
        changed = ["rules"] if "rules" in changed else changed

        def listed(values: dict[str, Any]) -> str:
            return ", ".join(f"{key} = {quote(values[key])}" for key in changed if key in values)

        raise BadInput(
            f"The league in {folder} was begun under other rules or terms: it has "
            f"{listed(then) or 'the default'}, and this run has {listed(now) or 'the default'}. "
            "Run it as it was begun, or give --out another folder."
        )


def _faults_of(stored: dict[str, Any]) -> FaultCounts:
    fields: dict[str, Any] = stored | {"first": stored["first"] and Fault(**stored["first"])}
    # Version 1 counted a failure to start only as being late.
    return FaultCounts(**{"failed_starts": stored["late"]} | fields)


def _sides_of(pair: Lineup, header: dict[str, Any]) -> list[Side]:
    columns = (header[name] for name in ("faults", "scores", "decisions", "seconds"))
    return [
        Side(index, _faults_of(faults), Counter(dict(scores)), int(decisions), float(seconds))
        for index, faults, scores, decisions, seconds in zip(pair, *columns, strict=True)
    ]

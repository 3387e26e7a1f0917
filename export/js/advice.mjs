// Advice, with the keys of `kafa advise --json`. The engine chooses the sentences and their numbers.

const { advice: ADVICE, option: OPTION, reason: REASON, clause: CLAUSE } = SETTINGS.engine;
const { codes: CODES, phrases: PHRASES, words: WORDS } = SETTINGS.advice;

const rounded = (number) => +number.toFixed(6);
const symbolOf = (name) => name[0].replace("T", "10") + Object.keys(SYMBOLS)["CDHS".indexOf(name[1])];

function sentenceAt(call, at, language) {
  const [words, digits] = [WORDS[language], call[at + CLAUSE.digits]];
  return PHRASES[language][call[at]].replace(/{(\w+)}/g, (_, blank) => {
    const number = call[at + CLAUSE[blank]];
    if (words[blank]) return words[blank][number];
    if (!["cards", "other"].includes(blank)) return (number / 10 ** digits).toFixed(digits).replace(".", words.point);
    const [last, ...others] = setAt(call, at + CLAUSE[blank]).map(symbolOf);
    return others.length ? `${others.reverse().join(", ")} ${words.and} ${last}` : last;
  });
}

/** The places of those records of a list that have cards. */
function recordsAt(call, start, end, { size, cards }) {
  const places = Array.from({ length: (end - start) / size }, (_, place) => start + place * size);
  return places.filter((at) => call[at + cards] || call[at + cards + 1]);
}

function figuresAt(call, at, isPassing, language) {
  const figure = (at) => rounded(doublesAt(call, at, 1)[0]);
  const reason = at + OPTION.reason;
  const against = namesAt(call, reason + REASON.against);
  return {
    pass: isPassing ? namesAt(call, at + OPTION.cards) : null,
    ...Object.fromEntries(SETTINGS.advice.figures.map((name) => [name, figure(at + OPTION[name])])),
    is_worse: !!call[at + OPTION.is_worse],
    reason: against.length
      ? {
          code: CODES[call[reason]],
          value: figure(reason + REASON.value),
          other: figure(reason + REASON.other),
          against,
          text: sentenceAt(call, reason, language),
        }
      : null,
  };
}

/** Of a call that has been explained or appraised. `move` is the policy's. */
function adviceIn(call, named, language, move) {
  const cardsOf = (at) => namesAt(call, at + OPTION.cards);
  const options = recordsAt(call, ADVICE.options, ADVICE.deals, OPTION);
  const clauses = recordsAt(call, ADVICE.purpose, ADVICE.options, CLAUSE);
  const isPassing = !!call[AT.is_passing];
  const figures = (at) => figuresAt(call, at, isPassing, language);
  const best = move ?? cardsOf(options[0]);
  const advice = {
    format_version: SETTINGS.advice.version,
    card: best[0],
    pass: isPassing ? best : null,
    purpose: { code: CODES[call[clauses[0]]], text: clauses.map((at) => sentenceAt(call, at, language)).join(" ") },
    agent: move ? "hard" : "expert",
    rules: Object.keys(SETTINGS.presets).find((name) => show(SETTINGS.presets[name]) === show(named)) ?? "custom",
    seat: call[AT.seat],
    ranking: [...new Set(options.flatMap(cardsOf))].map((card, place) => ({
      card,
      rank: place + 1,
      probability: move ? rounded(floatsAt(call, AT.probabilities + IDS.get(card), 1)[0]) : null,
      ...(move ? {} : figures(options.find((at) => cardsOf(at).includes(card)))),
    })),
  };
  if (move) return advice;
  return {
    ...advice,
    deals: call[ADVICE.deals],
    is_exact: !!call[ADVICE.is_exact],
    passes: isPassing ? options.map(figures) : null,
    measure: call[ADVICE.is_by_chance] ? "win_chance" : "points",
    danger: options.filter((at) => call[at + OPTION.is_danger]).map(cardsOf)[0] ?? null,
  };
}

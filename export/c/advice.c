/* Advice. The engine chooses the sentences and their numbers, and this fills in their blanks. */

static void append_cards(Text text, int64_t cards, const char *before_last) {
    static const char *const symbols[] = {"\342\231\243", "\342\231\246", "\342\231\245", "\342\231\240"};
    for (int card = NUM_CARDS - 1; card >= 0; card--) {
        if (!(cards >> card & 1)) continue;
        const char rank[2] = {CARD_NAMES[card][0]};
        append(text, *rank == 'T' ? "10" : rank);
        append(text, symbols[card % 4]);
        cards ^= (int64_t)1 << card;
        if (cards) append(text, cards & (cards - 1) ? ", " : before_last);
    }
}

/* Not %f, which follows the locale. */
static void append_number(Text text, long number, int digits, const char *point) {
    char written[64];
    long unit = digits > 1 ? 100 : digits ? 10 : 1;
    snprintf(written, sizeof written, "%s%ld%s%.*ld", number < 0 ? "-" : "", labs(number) / unit,
             digits ? point : "", digits > 1 ? 2 : digits > 0, labs(number) % unit);
    append(text, written);
}

/* In a phrase, a blank is a byte that holds its place in the clause. */
static void append_clause(Text text, const KafaBot *bot, int at, const Language *language) {
    int64_t clause[CLAUSE_BYTES / 8];
    GET(bot, at, clause);
    for (const char *next = language->phrases[clause[0]]; *next; next++) {
        const char letter[2] = {*next};
        int blank = (unsigned char)*next;
        if (blank >= CLAUSE_BYTES / 8) append(text, letter);
        else if (8 * blank <= CLAUSE_OTHER) append_cards(text, clause[blank], language->before_last);
        else if (language->words[blank][0]) append(text, language->words[blank][clause[blank]]);
        else append_number(text, (long)clause[blank], (int)clause[CLAUSE_DIGITS / 8], language->point);
    }
}

static KafaCards move_at(const KafaBot *bot, int at) {
    KafaCards cards = {0, {0}};
    memcpy(&cards, field(bot, at), (1 + PASS_SIZE) * sizeof(int32_t));
    return cards;
}

static void read_option(const KafaBot *bot, int at, const Language *language, KafaOption *option) {
    KafaReason *reason = &option->reason;
    GET(bot, at + OPTION_EXPECTED_POINTS, option->expected_points);
    GET(bot, at + OPTION_POINTS_CI95, option->points_ci95);
    GET(bot, at + OPTION_WIN_CHANCE, option->win_chance);
    GET(bot, at + OPTION_WIN_CHANCE_CI95, option->win_chance_ci95);
    GET(bot, at + OPTION_LOSS, option->loss);
    GET(bot, at + OPTION_LOSS_CI95, option->loss_ci95);
    GET(bot, at + OPTION_IS_WORSE, option->is_worse);
    GET(bot, at + OPTION_IS_DANGER, option->is_danger);
    option->cards = move_at(bot, at + OPTION_CARDS);
    reason->against = move_at(bot, (at += OPTION_REASON) + REASON_AGAINST);
    if (!reason->against.count) return;
    GET(bot, at + REASON_VALUE, reason->value);
    GET(bot, at + REASON_OTHER, reason->other);
    append(TEXT_IN(reason->code), CODES[number_at(bot, at)]);
    append_clause(TEXT_IN(reason->text), bot, at, language);
}

static void read_advice(const KafaBot *bot, const Language *language, KafaAdvice *advice) {
    memset(advice, 0, sizeof *advice);
    append(TEXT_IN(advice->purpose.code), CODES[number_at(bot, ADVICE_PURPOSE)]);
    for (int at = ADVICE_PURPOSE; at < ADVICE_OPTIONS; at += CLAUSE_BYTES) {
        if (!number_at(bot, at + CLAUSE_CARDS) && !number_at(bot, at + CLAUSE_CARDS + 4)) break;
        if (at > ADVICE_PURPOSE) append(TEXT_IN(advice->purpose.text), " ");
        append_clause(TEXT_IN(advice->purpose.text), bot, at, language);
    }
    for (int at = ADVICE_OPTIONS; at < ADVICE_DEALS && number_at(bot, at + OPTION_CARDS); at += OPTION_BYTES)
        read_option(bot, at, language, &advice->options[advice->num_options++]);
    advice->cards = advice->options[0].cards;
    GET(bot, ADVICE_DEALS, advice->deals);
    GET(bot, ADVICE_IS_EXACT, advice->is_exact);
    GET(bot, ADVICE_IS_BY_CHANCE, advice->is_by_win_chance);
}

static KafaStatus advise_by_policy(KafaBot *bot, const KafaPosition *position,
                                   const Language *language, KafaAdvice *advice, KafaError *error) {
    KafaCards move;
    float probabilities[NUM_CARDS];
    KafaStatus status = choose(bot, KAFA_HARD, NULL, 0, &move, error);
    if (!status) status = kafa_probabilities(bot, position, probabilities, error);
    if (!status) PUT(bot, AT_CARDS, move);
    if (!status) status = enter(bot, w2c_engine_explain, 0, KAFA_OK, error);
    if (status) return status;
    read_advice(bot, language, advice);
    advice->cards = move;
    for (int place = 0; place < advice->num_options; place++)
        advice->options[place].probability = probabilities[advice->options[place].cards.cards[0]];
    return KAFA_OK;
}

KafaStatus kafa_advise(KafaBot *bot, const KafaPosition *position, double level,
                       const char *language, KafaAdvice *advice, KafaError *error) {
    const Language *found = NULL;
    for (size_t place = 0; language && place < sizeof LANGUAGES / sizeof *LANGUAGES; place++)
        if (!strcmp(language, LANGUAGES[place].name)) found = &LANGUAGES[place];
    if (!found) return bad_argument("A language is \"en\" or \"tr\".", error);
    KafaStatus status = check_level(level, error);
    if (!status) status = read_position(bot, position, ANY_PHASE, advice, error);
    if (!status && number_at(bot, AT_IS_PASSING)) /* `legal` must hold a whole pass. */
        status = read_position(bot, position, PASS_PHASE, advice, error);
    if (status) return status;
    memset(field(bot, AT_ADVICE), 0, AT_IS_V2 - AT_ADVICE);
    if (level != KAFA_EXPERT) return advise_by_policy(bot, position, found, advice, error);
#if EXPERT_DEALS
    status = enter(bot, w2c_engine_appraise, bot->deals, KAFA_OK, error);
#endif
    if (!status) read_advice(bot, found, advice);
    return status;
}

/* The levels: what the network is shown, and which card is then chosen.
 *
 * It follows kafa's agents/levels.py, name for name, and a test holds the two to the same cards.
 */

enum { ENOUGH_GUARDS = 3, PLAIN_MOON = 10, KINDS_OF_HAND = 20 };

static const Cards ALL_SPADES = 0x8888888888888ULL;
static const Cards SMALL_SPADES = 0x0008888888888ULL;
static const Cards HIGH_SPADES = 0x8800000000000ULL;
static const Cards NINES_AND_UP = 0xFFFFFF0000000ULL;
static const double SMALLEST_PROBABILITY = 1e-30;

typedef struct {
    double temperature_with_moon;
    double temperature_without_moon;
    double fading;
    double moon_blindness;
} EasyFaults;

typedef struct {
    double temperature; /* Zero at hard, which needs no random number. */
    double fading;
    double moon_blindness;
} Faults;

static void write_faults(const EasyFaults *easy, const KafaRules *rules, double level,
                         Faults *faults) {
    double share = (1 - level) * (1 - level * 0.25);
    bool has_moon = rules->moon != KAFA_MOON_NONE;
    faults->temperature =
        share * (has_moon ? easy->temperature_with_moon : easy->temperature_without_moon);
    faults->fading = share * easy->fading;
    faults->moon_blindness = share * easy->moon_blindness;
}

/* What lies on the table: the points in this trick, and a moon that is there for all to see. */

static bool is_last(const Info *info) { return info->num_played % NUM_SEATS == NUM_SEATS - 1; }

/* The points that `card` stands to take, or minus those that it is rid of. */
static int plain_cost(const Info *info, int card) {
    int own = points_in(info->rules, only(card) & (QUEEN | JACK));
    if (info->trick && !holds(above(info->winning_card), card)) return -own;
    /* A bonus card is only sure of its trick when it is played last. */
    return points_in(info->rules, info->trick) + (is_last(info) || own > 0 ? own : 0);
}

/* The legal cards that cost the least, by the cards on the table alone. */
static Cards sensible_cards(const Info *info) {
    if (info->is_passing) return info->legal;
    Cards cards = NO_CARDS;
    int least = 0;
    for (int card = 0; card < NUM_CARDS; card++) {
        if (!holds(info->legal, card)) continue;
        int cost = plain_cost(info, card);
        if (!cards || cost < least) {
            cards = NO_CARDS;
            least = cost;
        }
        if (cost == least) cards |= only(card);
    }
    return cards;
}

static bool is_moon_in_reach(const Info *info) {
    int takers = 0;
    for (int seat = 0; seat < NUM_SEATS; seat++)
        if (info->taken[seat] & PENALTY_CARDS) takers++;
    return info->rules->moon != KAFA_MOON_NONE && takers < 2;
}

/* It follows from the cards dealt, so that it holds for a whole hand with nothing stored. */
static bool overlooks_moons(const Info *info, const Faults *faults) {
    Cards dealt = (info->hand | info->own_plays | info->passed) & ~info->received;
    int total = 0;
    for (int card = 0; card < NUM_CARDS; card++)
        if (holds(dealt, card)) total += card;
    return total % KINDS_OF_HAND + 0.5 < faults->moon_blindness * KINDS_OF_HAND;
}

/* Whether the table shows that a moon is at stake. A level then plays as hard does. */
static bool is_alert(const Info *info, const Faults *faults) {
    if (info->is_passing || !is_moon_in_reach(info)) return false;
    Cards sensible = sensible_cards(info);
    Cards winners = info->trick ? info->legal & above(info->winning_card) : NO_CARDS;
    /* Taking a bonus spoils no moon of its own, and helps no rival's. */
    if ((sensible & winners) && plain_cost(info, lowest(sensible & winners)) < 0) return false;
    if (count(info->played & PENALTY_CARDS) >= PLAIN_MOON) return true;
    if (sensible == info->legal || !((info->trick | (info->legal & QUEEN)) & PENALTY_CARDS))
        return false;
    bool can_stop_it = is_last(info) && winners && (info->trick & PENALTY_CARDS);
    if (can_stop_it && (info->taken[info->winning_seat] & PENALTY_CARDS)) return true;
    return !overlooks_moons(info, faults);
}

/* Forgetting: old tricks of small cards slip a level's mind. */

/* A trick is as vivid as the sum of its ranks, and loses `fading` with each later trick. */
static bool is_forgotten(const Info *info, int trick, double fading) {
    int age = (info->num_played >> 2) - 1 - trick;
    if (age <= 0) return false;
    Cards cards = NO_CARDS;
    int vividness = 0;
    for (int number = trick * NUM_SEATS; number < (trick + 1) * NUM_SEATS; number++) {
        cards |= only(info->plays[number]);
        vividness += rank_of(info->plays[number]);
    }
    Cards unforgettable = PENALTY_CARDS | HIGH_SPADES | (info->rules->jack_points ? JACK : NO_CARDS);
    return vividness < age * fading && !(cards & unforgettable);
}

/* The network's inputs, by the graph's names. Lists are padded with -1. */
typedef struct {
    int32_t hand[13];
    int32_t legal[13];
    int32_t passed[3];
    int32_t received[3];
    int32_t plays[52];
    int32_t players[52];
    int32_t seat[1];
    int32_t pass_direction[1];
    int32_t totals[4];
    float rules[13];
} Inputs;

static void list_cards(Cards cards, int32_t *list, int size) {
    for (int place = 0; place < size; place++) {
        list[place] = cards ? lowest(cards) : -1;
        if (cards) cards &= cards - 1ULL;
    }
}

/* The rules as an observation shows them: nine flags, then four amounts. */
static void write_rule_values(const KafaRules *rules, float *values) {
    values[0] = rules->passing ? 1 : 0;
    values[1] = rules->clean_first_trick ? 1 : 0;
    values[2] = rules->lead_any_club ? 1 : 0;
    values[3] = rules->must_break_hearts ? 1 : 0;
    values[4] = rules->queen_breaks_hearts ? 1 : 0;
    values[5] = rules->lead_hearts_instead_of_queen ? 1 : 0;
    values[6] = rules->heart_points == KAFA_HEARTS_RANK ? 1 : 0;
    values[7] = rules->moon == KAFA_MOON_ADD || rules->moon == KAFA_MOON_CHOOSE ? 1 : 0;
    values[8] = rules->moon == KAFA_MOON_SUBTRACT || rules->moon == KAFA_MOON_CHOOSE ? 1 : 0;
    values[9] = (float)rules->jack_points / 32;
    values[10] = (float)rules->no_tricks_points / 32;
    values[11] = (float)rules->queen_points / 32;
    values[12] = (float)rules->match_points / 512;
}

/* The position as a level with these faults remembers it. */
static void write_inputs(const Info *info, const Faults *faults, Inputs *inputs) {
    list_cards(info->hand, inputs->hand, HAND_SIZE);
    list_cards(info->legal, inputs->legal, HAND_SIZE);
    list_cards(info->passed, inputs->passed, PASS_SIZE);
    list_cards(info->received, inputs->received, PASS_SIZE);
    list_cards(NO_CARDS, inputs->plays, NUM_CARDS);
    list_cards(NO_CARDS, inputs->players, NUM_CARDS);
    double fading = is_alert(info, faults) ? 0 : faults->fading;
    int kept = 0;
    for (int number = 0; number < info->num_played; number++) {
        if (is_forgotten(info, number >> 2, fading)) continue;
        inputs->plays[kept] = info->plays[number];
        inputs->players[kept] = info->players[number];
        kept++;
    }
    inputs->seat[0] = info->seat;
    inputs->pass_direction[0] = info->direction;
    for (int seat = 0; seat < NUM_SEATS; seat++) inputs->totals[seat] = info->totals[seat];
    write_rule_values(info->rules, inputs->rules);
}

/* Misjudging: a level samples among the policy's best card and the natural ones. */

static Cards rather_not(Cards cards, Cards unwanted) {
    return cards & ~unwanted ? cards & ~unwanted : cards;
}

static Cards bottom_of(Cards cards) { return cards ? only(lowest(cards)) : NO_CARDS; }

static Cards top_of(Cards cards) {
    while (count(cards) > 1) cards &= cards - 1ULL;
    return cards;
}

static Cards keep_guards(const Info *info, Cards cards) {
    return info->hand & QUEEN ? rather_not(cards, ALL_SPADES) : cards;
}

/* The ace and king of spades, while a rival may still drop the queen on them. */
static Cards queen_catchers(const Info *info) {
    return (info->hand | info->played) & QUEEN ? NO_CARDS : HIGH_SPADES;
}

/* The top of a suit, a high card if there is one, and no small spade. */
static Cards natural_discards(const Info *info, Cards cards) {
    cards = keep_guards(info, rather_not(cards, SMALL_SPADES));
    Cards tops = NO_CARDS;
    for (int suit = 0; suit < NUM_SUITS; suit++) tops |= top_of(cards & suit_cards(suit));
    return rather_not(tops, ~NINES_AND_UP);
}

/* The bottom of a suit, unless that is a high heart or invites the queen. */
static Cards natural_leads(const Info *info, Cards cards) {
    cards = keep_guards(info, rather_not(cards, queen_catchers(info)));
    Cards bottoms = NO_CARDS;
    for (int suit = 0; suit < NUM_SUITS; suit++) bottoms |= bottom_of(cards & suit_cards(suit));
    return rather_not(bottoms, ALL_HEARTS & NINES_AND_UP);
}

/* The card that best avoids the trick, or a high one while the trick holds no points. */
static Cards natural_follows(const Info *info, Cards cards) {
    Cards losers = cards & below(info->winning_card);
    if (!is_last(info)) cards = rather_not(cards, queen_catchers(info));
    Cards low = losers ? top_of(losers) : is_last(info) ? top_of(cards) : bottom_of(cards);
    return info->trick & PENALTY_CARDS ? low : low | top_of(cards);
}

/* Those of `cards` that a casual player would think of, and at least one. */
static Cards natural_cards(const Info *info, Cards cards) {
    if (info->rules->jack_points < 0) cards = rather_not(cards, JACK);
    if (info->is_passing) {
        if ((cards & QUEEN) && count(cards & SMALL_SPADES) < ENOUGH_GUARDS) return QUEEN;
        return (cards & QUEEN) | natural_discards(info, cards);
    }
    if (!info->trick) return natural_leads(info, cards);
    if (cards & suit_cards(suit_of(info->winning_card))) return natural_follows(info, cards);
    return natural_discards(info, cards);
}

static int best_of(Cards cards, const double *by_card) {
    int best = lowest(cards);
    for (int card = best; card < NUM_CARDS; card++)
        if (holds(cards, card) && by_card[card] > by_card[best]) best = card;
    return best;
}

static Cards candidates(const Info *info, const Faults *faults, const double *by_card) {
    if (faults->temperature == 0 || is_alert(info, faults))
        return only(best_of(info->legal, by_card));
    Cards sensible = sensible_cards(info);
    Cards cards = natural_cards(info, sensible);
    Cards best = only(best_of(sensible, by_card));
    /* A moon is planned, or foreseen, with unnatural cards. */
    if (!(is_moon_in_reach(info) && overlooks_moons(info, faults))) cards |= best;
    /* Nobody is absent-minded about passing the queen. */
    return cards & best & QUEEN ? QUEEN : cards;
}

/* A candidate, sampled by `random` with weights of probability ** (1 / temperature). */
static int choose_card(const Info *info, const Faults *faults, const float *probabilities,
                       double random) {
    double by_card[52] = {0};
    for (int card = 0; card < NUM_CARDS; card++) by_card[card] = probabilities[card];
    double least = by_card[best_of(info->legal, by_card)] * SMALLEST_PROBABILITY;
    for (int card = 0; card < NUM_CARDS; card++)
        if (by_card[card] < least) by_card[card] = least;

    Cards cards = candidates(info, faults, by_card);
    int best = best_of(cards, by_card);
    if (cards == only(best)) return best;
    double cumulative[52] = {0};
    double total = 0;
    for (int card = 0; card < NUM_CARDS; card++) {
        if (holds(cards, card)) total += pow(by_card[card] / by_card[best], 1 / faults->temperature);
        cumulative[card] = total;
    }
    for (int card = 0; card < NUM_CARDS; card++)
        if (holds(cards, card) && cumulative[card] > random * total) return card;
    return best;
}

/* The rules: what may be played, and whether a position could arise.
 *
 * This part and the levels serve every target: export/javascript.py translates them for bot.mjs.
 * So they keep to what C and JavaScript share: no macros, no integer division, no pointer
 * arithmetic, no copies of structs, and no plain 0 where a `Cards` is meant.
 */

typedef uint64_t Cards; /* A set: bit n stands for card n. */

enum { NUM_SEATS = 4, NUM_SUITS = 4, NUM_CARDS = 52, HAND_SIZE = 13, PASS_SIZE = 3 };
enum { TWO_OF_CLUBS = 0, MAX_TOTAL = 10000000, MAX_PASS_CYCLE = 16 };

static const Cards NO_CARDS = 0x0ULL;
static const Cards ALL_CARDS = 0xFFFFFFFFFFFFFULL;
static const Cards ALL_CLUBS = 0x1111111111111ULL;
static const Cards ALL_HEARTS = 0x4444444444444ULL;
static const Cards PENALTY_CARDS = 0x44C4444444444ULL;
static const Cards QUEEN = 0x0080000000000ULL;
static const Cards JACK = 0x0002000000000ULL;

/* Says why, and gives false. %d is an int, %s is text, %c is a card and %S is a set of cards. */
static bool refuse(KafaError *error, const char *format, ...);

static Cards only(int card) { return 1ULL << (Cards)card; }
static bool holds(Cards cards, int card) { return (cards & only(card)) != NO_CARDS; }
static int rank_of(int card) { return card >> 2; }
static int suit_of(int card) { return card & 3; }
static Cards suit_cards(int suit) { return ALL_CLUBS << (Cards)suit; }
static Cards below(int card) { return suit_cards(suit_of(card)) & (only(card) - 1ULL); }
static Cards above(int card) { return suit_cards(suit_of(card)) & ~below(card) & ~only(card); }
static int seat_after(int seat, int steps) { return (seat + steps) & 3; }
static bool is_within(int number, int least, int most) { return number >= least && number <= most; }

/* The ones among 26 bits, summed by pairs, fours and eights. */
static int count_ones(int bits) {
    bits -= (bits >> 1) & 0x1555555;
    bits = (bits & 0x3333333) + ((bits >> 2) & 0x3333333);
    bits = (bits + (bits >> 4)) & 0xF0F0F0F;
    return (bits + (bits >> 8) + (bits >> 16) + (bits >> 24)) & 0x1F;
}

/* By halves, since JavaScript is slow with more than 32 bits. */
static int count(Cards cards) {
    return count_ones((int)(cards & 0x3FFFFFFULL)) + count_ones((int)(cards >> 26ULL));
}

/* The lowest card of a set that is not empty. */
static int lowest(Cards cards) { return count((cards - 1ULL) & ~cards & ALL_CARDS); }

/* A position once it has been checked: the information state of the seat to act. */
typedef struct {
    const KafaRules *rules;
    int seat;
    int direction;
    bool is_passing;
    Cards hand;
    Cards legal;
    Cards passed;
    Cards received;
    int totals[4];
    int num_played;
    int plays[52];
    int players[52];
    Cards played;
    Cards own_plays;
    Cards taken[4];
    Cards trick; /* The unfinished one. */
    int winning_card;
    int winning_seat;
    int turn;
} Info;

static int points_in(const KafaRules *rules, Cards cards) {
    int points = 0;
    for (Cards hearts = cards & ALL_HEARTS; hearts; hearts &= hearts - 1ULL)
        points += rules->heart_points == KAFA_HEARTS_RANK ? rank_of(lowest(hearts)) + 2 : 1;
    return points + (cards & QUEEN ? rules->queen_points : 0) +
           (cards & JACK ? rules->jack_points : 0);
}

/* Which cards of `hand` may be played next. A test holds this to kafa's engine. */
static Cards legal_cards(const Info *info, Cards hand) {
    const KafaRules *rules = info->rules;
    if (info->num_played == 0) return hand & (rules->lead_any_club ? ALL_CLUBS : only(TWO_OF_CLUBS));
    Cards allowed = hand;
    Cards breakers = rules->queen_breaks_hearts ? PENALTY_CARDS : ALL_HEARTS;
    if (info->trick) {
        allowed = hand & suit_cards(suit_of(info->winning_card));
        if (!allowed && info->num_played < NUM_SEATS && rules->clean_first_trick)
            allowed = hand & ~PENALTY_CARDS;
    } else if (rules->must_break_hearts && !(info->played & breakers)) {
        allowed = hand & ~ALL_HEARTS;
        if (allowed == QUEEN && rules->lead_hearts_instead_of_queen) allowed = hand;
    }
    return allowed ? allowed : hand;
}

enum { NO_RULE, FIRST_LEAD, FOLLOW_SUIT, CLEAN_FIRST_TRICK, HEARTS_UNBROKEN };

/* The rule that forbids `card` to a seat that holds `hand`. */
static int broken_rule(const Info *info, Cards hand, int card) {
    if (holds(legal_cards(info, hand), card)) return NO_RULE;
    if (info->num_played == 0) return FIRST_LEAD;
    if (!info->trick) return HEARTS_UNBROKEN;
    return hand & suit_cards(suit_of(info->winning_card)) ? FOLLOW_SUIT : CLEAN_FIRST_TRICK;
}

static const char *rule_text(const KafaRules *rules, int rule) {
    if (rule == FOLLOW_SUIT) return "it must follow suit";
    if (rule == CLEAN_FIRST_TRICK)
        return "no heart or QS may be played on the first trick (clean_first_trick)";
    if (rule == HEARTS_UNBROKEN)
        return "a heart cannot be led until hearts are broken (must_break_hearts)";
    return rules->lead_any_club ? "the first lead must be a club"
                                : "the first lead must be 2C (lead_any_club is off)";
}

static void play_card(Info *info, int card) {
    if (!info->trick || holds(above(info->winning_card), card)) {
        info->winning_card = card;
        info->winning_seat = info->turn;
    }
    info->plays[info->num_played] = card;
    info->players[info->num_played] = info->turn;
    info->num_played++;
    info->played |= only(card);
    info->trick |= only(card);
    info->turn = seat_after(info->turn, 1);
    if (info->num_played % NUM_SEATS == 0) {
        info->taken[info->winning_seat] |= info->trick;
        info->trick = NO_CARDS;
        info->turn = info->winning_seat;
    }
}

static void pass_card(Info *info, int card) {
    info->hand &= ~only(card);
    info->legal &= ~only(card);
    info->passed |= only(card);
}

/* Checking the rules that a game loads a bot with. */

static bool check_range(const char *name, int value, int least, int most, KafaError *error) {
    return is_within(value, least, most) ||
           refuse(error, "%s is from %d to %d, not %d.", name, least, most, value);
}

static bool check_rules(const KafaRules *rules, const KafaRules *exported, KafaError *error) {
    if (rules->heart_points != exported->heart_points)
        return refuse(error, "heart_points cannot be changed at load: it needs an export of its own.");
    if (!check_range("jack_points", rules->jack_points, -500, 500, error) ||
        !check_range("no_tricks_points", rules->no_tricks_points, -500, 500, error) ||
        !check_range("queen_points", rules->queen_points, 0, 500, error) ||
        !check_range("moon", rules->moon, KAFA_MOON_ADD, KAFA_MOON_CHOOSE, error) ||
        !check_range("match_points", rules->match_points, 1, 10000, error) ||
        !check_range("The length of pass_cycle", rules->pass_cycle_length, 1, MAX_PASS_CYCLE, error))
        return false;
    for (int place = 0; place < rules->pass_cycle_length; place++)
        if (!check_range("A direction", rules->pass_cycle[place], KAFA_HOLD, KAFA_RIGHT, error))
            return false;
    return true;
}

/* Checking a position. No number of it is used as an index before `check_numbers` has passed. */

static bool check_list(const char *name, const KafaCards *list, KafaError *error) {
    if (!is_within(list->count, 0, HAND_SIZE))
        return refuse(error, "%s has %d cards: the most is 13.", name, list->count);
    for (int place = 0; place < list->count; place++)
        if (!check_range("A card", list->cards[place], 0, NUM_CARDS - 1, error)) return false;
    return true;
}

static bool check_numbers(const KafaPosition *position, KafaError *error) {
    if (!check_range("A seat", position->seat, 0, NUM_SEATS - 1, error) ||
        !check_range("pass_direction", position->pass_direction, KAFA_HOLD, KAFA_RIGHT, error) ||
        !check_range("The number of plays", position->num_plays, 0, NUM_CARDS, error) ||
        !check_list("hand", &position->hand, error) ||
        !check_list("passed", &position->passed, error) ||
        !check_list("received", &position->received, error) ||
        !check_list("legal", &position->legal, error))
        return false;
    for (int number = 0; number < position->num_plays; number++)
        if (!check_range("A seat", position->plays[number].seat, 0, NUM_SEATS - 1, error) ||
            !check_range("A card", position->plays[number].card, 0, NUM_CARDS - 1, error))
            return false;
    for (int seat = 0; seat < NUM_SEATS; seat++)
        if (!check_range("A total", position->totals[seat], -MAX_TOTAL, MAX_TOTAL, error))
            return false;
    return true;
}

static bool check_direction(const KafaRules *rules, int direction, KafaError *error) {
    if (!rules->passing)
        return direction == KAFA_HOLD ||
               refuse(error, "These rules have no pass (passing is off): pass_direction is hold.");
    for (int place = 0; place < rules->pass_cycle_length; place++)
        if (rules->pass_cycle[place] == direction) return true;
    return refuse(error, "That pass_direction is not in these rules' pass_cycle.");
}

static bool check_totals(const KafaRules *rules, const int32_t *totals, KafaError *error) {
    int worst = totals[0];
    int best = totals[0];
    bool is_tied = false;
    for (int seat = 1; seat < NUM_SEATS; seat++) {
        if (totals[seat] > worst) worst = totals[seat];
        if (totals[seat] <= best) {
            is_tied = totals[seat] == best;
            best = totals[seat];
        }
    }
    if (worst < rules->match_points || (is_tied && rules->tie_break)) return true;
    return refuse(error, "A total of %d would have ended a match to %d (match_points%s).", worst,
                  rules->match_points, is_tied ? ", and tie_break is off" : "");
}

static Cards set_of(const KafaCards *list) {
    Cards cards = NO_CARDS;
    for (int place = 0; place < list->count; place++) cards |= only(list->cards[place]);
    return cards;
}

/* No card of `list` may be there twice, nor among `others`. */
static bool check_repeats(const KafaCards *list, Cards others, const char *where, KafaError *error) {
    for (int place = 0; place < list->count; place++) {
        if (holds(others, list->cards[place]))
            return refuse(error, "%c is repeated in %s.", list->cards[place], where);
        others |= only(list->cards[place]);
    }
    return true;
}

static bool check_cards(const KafaPosition *position, Info *info, KafaError *error) {
    Cards played = NO_CARDS;
    for (int number = 0; number < position->num_plays; number++) {
        int card = position->plays[number].card;
        if (holds(played, card)) return refuse(error, "%c is repeated in plays.", card);
        played |= only(card);
        if (position->plays[number].seat == info->seat) info->own_plays |= only(card);
    }
    if (!check_repeats(&position->hand, played, "hand and plays", error) ||
        !check_repeats(&position->passed, info->hand, "hand and passed", error) ||
        !check_repeats(&position->received, info->passed, "passed and received", error))
        return false;
    if (info->direction == KAFA_HOLD && (info->passed | info->received))
        return refuse(error, "Nobody passes in a hold hand.");
    if (!info->is_passing && info->passed && count(info->passed) != PASS_SIZE)
        return refuse(error, "A pass is 3 cards, but passed has %d.", count(info->passed));
    if (info->received && count(info->received) != PASS_SIZE)
        return refuse(error, "A pass is 3 cards, but received has %d.", count(info->received));
    if (played == ALL_CARDS) return refuse(error, "All 52 cards have been played: the hand is over.");
    int size = HAND_SIZE - count(info->is_passing ? info->passed : info->own_plays);
    if (count(info->hand) != size)
        return refuse(error, "Seat %d must hold %d cards, not %d.", info->seat, size,
                      count(info->hand));
    Cards lost = info->received & ~info->hand & ~info->own_plays;
    return !lost || refuse(error, "Seat %d received %S, which it neither holds nor has played.",
                           info->seat, lost);
}

/* What is known of the deal. Each seat had `room` more cards than those that it surely `held`. */
typedef struct {
    Cards held[4];
    Cards may_hold[4];
    int room[4];
} Deal;

/* Hall's condition: every group of seats must be able to hold as many cards as it has room for. */
static bool unseen_cards_fit(const Deal *deal) {
    for (int group = 1; group < (1 << NUM_SEATS); group++) {
        int needed = 0;
        Cards possible = NO_CARDS;
        for (int seat = 0; seat < NUM_SEATS; seat++) {
            if (!((group >> seat) & 1)) continue;
            needed += deal->room[seat];
            possible |= deal->may_hold[seat];
        }
        if (needed < 0 || needed > count(possible)) return false;
    }
    return true;
}

static bool read_deal(const KafaPosition *position, Info *info, Deal *deal, KafaError *error) {
    int receiver = seat_after(info->seat, info->direction);
    deal->held[info->seat] = info->hand;
    deal->held[receiver] |= info->passed;
    Cards known = info->hand | info->passed;
    for (int number = 0; number < position->num_plays; number++) {
        const KafaPlay *play = &position->plays[number];
        if (holds(info->passed, play->card) && play->seat != receiver)
            return refuse(error, "%c was passed to seat %d, not to seat %d.", play->card, receiver,
                          play->seat);
        deal->held[play->seat] |= only(play->card);
        known |= only(play->card);
    }
    info->turn = position->num_plays ? position->plays[0].seat : info->seat;
    if (info->turn != info->seat) deal->held[info->turn] |= only(TWO_OF_CLUBS) & ~known;
    if (!holds(deal->held[info->turn], TWO_OF_CLUBS))
        return refuse(error, "Seat %d cannot lead first: 2C's holder does.", info->turn);
    for (int seat = 0; seat < NUM_SEATS; seat++) {
        deal->room[seat] = HAND_SIZE - count(deal->held[seat]);
        if (seat != info->seat) deal->may_hold[seat] = ALL_CARDS & ~known & ~only(TWO_OF_CLUBS);
    }
    return true;
}

/* A play rules out the unseen cards that would have made it illegal. It is at fault if the rest
 * can then no longer be dealt. */
static bool check_play(const Info *info, Deal *deal, int card, KafaError *error) {
    int seat = info->turn;
    Cards held = deal->held[seat] & ~info->played;
    int rule = broken_rule(info, held, card);
    if (rule != NO_RULE)
        return refuse(error, "Play %d (%c by seat %d) is illegal: %s, and it held %S.",
                      info->num_played + 1, card, seat, rule_text(info->rules, rule),
                      legal_cards(info, held));
    for (rule = FOLLOW_SUIT; rule <= HEARTS_UNBROKEN; rule++) {
        if (broken_rule(info, held | deal->may_hold[seat], card) == NO_RULE) break;
        for (int other = 0; other < NUM_CARDS; other++)
            if (broken_rule(info, held | only(other), card) == rule)
                deal->may_hold[seat] &= ~only(other);
        if (!unseen_cards_fit(deal))
            return refuse(error, "Play %d (%c by seat %d) is illegal: %s, and in every deal that "
                          "fits the plays it had another card.", info->num_played + 1, card, seat,
                          rule_text(info->rules, rule));
    }
    return true;
}

static bool replay(const KafaPosition *position, Info *info, KafaError *error) {
    Deal deal = {0};
    if (!read_deal(position, info, &deal, error)) return false;
    for (int number = 0; number < position->num_plays; number++) {
        const KafaPlay *play = &position->plays[number];
        if (play->seat != info->turn)
            return refuse(error, "Play %d (%c by seat %d) is out of turn: seat %d was to play.",
                          number + 1, play->card, play->seat, info->turn);
        if (!check_play(info, &deal, play->card, error)) return false;
        play_card(info, play->card);
    }
    if (info->turn != info->seat)
        return refuse(error, "Seat %d is not to act: it is seat %d's turn.", info->seat, info->turn);
    return unseen_cards_fit(&deal) ||
           refuse(error, "A seat has more than 13 cards, with those that were passed to it.");
}

enum { ANY_PHASE, PASS_PHASE, PLAY_PHASE };

static bool check_phase(Info *info, int phase, KafaError *error) {
    if (phase == PASS_PHASE && !info->is_passing)
        return refuse(error, "There is nothing to pass here: call play().");
    if (phase != PLAY_PHASE || !info->is_passing) return true;
    /* The one play that looks like a pass is a first lead with no word of the cards exchanged. */
    info->is_passing = false;
    return (!info->rules->lead_any_club && !info->passed && holds(info->hand, TWO_OF_CLUBS)) ||
           refuse(error, "This seat has yet to pass: call pass(), or give its passed and received "
                         "cards.");
}

/* Fills `info`, which is all zeros, if the position could arise under `rules` in that phase. */
static bool read_position(const KafaRules *rules, const KafaPosition *position, int phase,
                          Info *info, KafaError *error) {
    if (!check_numbers(position, error) ||
        !check_direction(rules, position->pass_direction, error) ||
        !check_totals(rules, position->totals, error))
        return false;
    info->rules = rules;
    info->seat = position->seat;
    info->direction = position->pass_direction;
    info->hand = set_of(&position->hand);
    info->passed = set_of(&position->passed);
    info->received = set_of(&position->received);
    for (int seat = 0; seat < NUM_SEATS; seat++) info->totals[seat] = position->totals[seat];
    info->is_passing = info->direction != KAFA_HOLD && !position->num_plays && !info->received &&
                       count(info->passed) < PASS_SIZE;
    if (!check_cards(position, info, error) || !check_phase(info, phase, error)) return false;
    if (!info->is_passing && !replay(position, info, error)) return false;

    Cards allowed = info->is_passing ? info->hand : legal_cards(info, info->hand);
    info->legal = position->legal.count ? set_of(&position->legal) : allowed;
    if (info->legal & ~info->hand)
        return refuse(error, "legal has %S, which is not in hand.", info->legal & ~info->hand);
    if (info->legal & ~allowed) {
        int card = lowest(info->legal & ~allowed);
        return refuse(error, "legal has %c, but the rules allow %S: %s.", card, allowed,
                      rule_text(rules, broken_rule(info, info->hand, card)));
    }
    return phase != PASS_PHASE || count(info->legal | info->passed) >= PASS_SIZE ||
           refuse(error, "legal is too short to pass 3.");
}

/* The calls of kafa_bot.h. */

struct KafaBot {
    KafaRules rules;
    uint32_t random_state;
    Workspace workspace;
};

#define RANK_NAMES(rank) rank "C", rank "D", rank "H", rank "S"
static const char CARD_NAMES[NUM_CARDS][3] = {
    RANK_NAMES("2"), RANK_NAMES("3"), RANK_NAMES("4"), RANK_NAMES("5"), RANK_NAMES("6"),
    RANK_NAMES("7"), RANK_NAMES("8"), RANK_NAMES("9"), RANK_NAMES("T"), RANK_NAMES("J"),
    RANK_NAMES("Q"), RANK_NAMES("K"), RANK_NAMES("A")};

const char *kafa_card_name(int32_t card) {
    return is_within(card, 0, NUM_CARDS - 1) ? CARD_NAMES[card] : "??";
}

/* Not toupper, which follows the locale. */
static int in_capitals(char letter) { return is_within(letter, 'a', 'z') ? letter - 32 : letter; }

int32_t kafa_parse_card(const char *text) {
    if (!text || !text[0]) return -1;
    bool is_ten = text[0] == '1' && text[1] == '0';
    const char *suit = text + (is_ten ? 2 : 1);
    if (!suit[0] || suit[1]) return -1;
    for (int card = 0; card < NUM_CARDS; card++)
        if (CARD_NAMES[card][0] == (is_ten ? 'T' : in_capitals(text[0])) &&
            CARD_NAMES[card][1] == in_capitals(*suit))
            return card;
    return -1;
}

static void append(KafaError *error, const char *text) {
    size_t used = strlen(error->message);
    snprintf(error->message + used, sizeof error->message - used, "%s", text);
}

static bool refuse(KafaError *error, const char *format, ...) {
    if (!error) return false;
    va_list values;
    va_start(values, format);
    error->message[0] = '\0';
    for (; *format; format++) {
        char text[16] = {*format};
        if (*format != '%') {
            append(error, text);
        } else if (*++format == 'd') {
            snprintf(text, sizeof text, "%d", va_arg(values, int));
            append(error, text);
        } else if (*format == 's') {
            append(error, va_arg(values, const char *));
        } else if (*format == 'c') {
            append(error, kafa_card_name(va_arg(values, int)));
        } else {
            for (Cards cards = va_arg(values, Cards); cards; cards &= cards - 1) {
                append(error, kafa_card_name(lowest(cards)));
                if (count(cards) > 1) append(error, " ");
            }
        }
    }
    va_end(values);
    return false;
}

static KafaStatus fail(KafaStatus status, const char *message, KafaError *error) {
    refuse(error, "%s", message);
    return status;
}

void kafa_default_rules(KafaRules *rules) {
    if (rules) *rules = EXPORTED_RULES;
}

KafaStatus kafa_create(const KafaRules *rules, uint32_t seed, KafaBot **bot, KafaError *error) {
    if (!bot) return fail(KAFA_BAD_ARGUMENT, "The place for the bot is NULL.", error);
    *bot = NULL;
    if (!rules) rules = &EXPORTED_RULES;
    if (!check_rules(rules, &EXPORTED_RULES, error)) return KAFA_BAD_RULES;
    *bot = (KafaBot *)calloc(1, sizeof(KafaBot));
    if (!*bot) return fail(KAFA_NO_MEMORY, "There is not enough memory for a bot.", error);
    (*bot)->rules = *rules;
    (*bot)->random_state = seed;
    return KAFA_OK;
}

void kafa_destroy(KafaBot *bot) { free(bot); }

/* A Weyl sequence through MurmurHash3's finaliser. bot.mjs has the same. */
static double next_random(KafaBot *bot) {
    uint32_t bits = bot->random_state += 0x9E3779B9u;
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6Bu;
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35u;
    return (bits ^ (bits >> 16)) / 4294967296.0;
}

static KafaStatus read_call(const KafaBot *bot, const KafaPosition *position, int phase,
                            const void *answer, Info *info, KafaError *error) {
    if (!bot || !position || !answer)
        return fail(KAFA_BAD_ARGUMENT, "The bot, the position or the answer's place is NULL.", error);
    return read_position(&bot->rules, position, phase, info, error) ? KAFA_OK : KAFA_BAD_POSITION;
}

static KafaStatus read_level(const KafaBot *bot, double level, const double *random, int needed,
                             Faults *faults, KafaError *error) {
    if (!(level >= 0 && level <= 1))
        return fail(KAFA_BAD_ARGUMENT, "A level is a number from 0 to 1.", error);
    for (int place = 0; random && place < needed; place++)
        if (!(random[place] >= 0 && random[place] < 1))
            return fail(KAFA_BAD_ARGUMENT, "A random number is from 0 up to 1.", error);
    write_faults(&EASY_FAULTS, &bot->rules, level, faults);
    return KAFA_OK;
}

static void ask(KafaBot *bot, const Info *info, const Faults *faults, float *probabilities) {
    Inputs inputs;
    write_inputs(info, faults, &inputs);
    run_network(&inputs, WEIGHTS, &bot->workspace, probabilities);
}

static int choose(KafaBot *bot, const Info *info, const Faults *faults, const double *random) {
    if (count(info->legal) == 1) return lowest(info->legal);
    float probabilities[NUM_CARDS];
    ask(bot, info, faults, probabilities);
    double number = faults->temperature == 0 ? 0 : random ? *random : next_random(bot);
    return choose_card(info, faults, probabilities, number);
}

KafaStatus kafa_legal_cards(const KafaBot *bot, const KafaPosition *position, KafaCards *cards,
                            KafaError *error) {
    Info info = {0};
    KafaStatus status = read_call(bot, position, ANY_PHASE, cards, &info, error);
    if (status) return status;
    cards->count = count(info.legal);
    list_cards(info.legal, cards->cards, HAND_SIZE);
    return KAFA_OK;
}

KafaStatus kafa_play(KafaBot *bot, const KafaPosition *position, double level, const double *random,
                     int32_t *card, KafaError *error) {
    Info info = {0};
    Faults faults = {0};
    KafaStatus status = read_call(bot, position, PLAY_PHASE, card, &info, error);
    if (!status) status = read_level(bot, level, random, 1, &faults, error);
    if (!status) *card = choose(bot, &info, &faults, random);
    return status;
}

KafaStatus kafa_pass(KafaBot *bot, const KafaPosition *position, double level, const double *random,
                     KafaCards *cards, KafaError *error) {
    Info info = {0};
    Faults faults = {0};
    KafaStatus status = read_call(bot, position, PASS_PHASE, cards, &info, error);
    if (!status) status = read_level(bot, level, random, PASS_SIZE, &faults, error);
    if (status) return status;
    for (cards->count = 0; count(info.passed) < PASS_SIZE; cards->count++) {
        int card = choose(bot, &info, &faults, random ? random + cards->count : NULL);
        cards->cards[cards->count] = card;
        pass_card(&info, card);
    }
    return KAFA_OK;
}

KafaStatus kafa_probabilities(KafaBot *bot, const KafaPosition *position, float *probabilities,
                              KafaError *error) {
    Info info = {0};
    Faults none = {0};
    KafaStatus status = read_call(bot, position, ANY_PHASE, probabilities, &info, error);
    if (!status) ask(bot, &info, &none, probabilities);
    return status;
}

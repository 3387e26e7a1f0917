/* The calls of kafa_bot.h. Each writes its arguments into the engine's call, and runs an entry. */

enum { NUM_CARDS = 52, PASS_SIZE = 3, ANY_PHASE = 0, PASS_PHASE, PLAY_PHASE };

struct KafaBot {
    w2c_engine engine;
    uint32_t call; /* Its address in the engine's memory, which moves when it grows. */
    uint32_t random_state;
    int32_t deals;
#ifdef HAS_GRAPH
    Workspace workspace;
#endif
};

static bool is_within(int number, int least, int most) { return number >= least && number <= most; }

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

/* The engine. A call is scratch space, so even a bot that is given as const writes to it. */

static void *field(const KafaBot *bot, int at) { return bot->engine.w2c_memory.data + bot->call + at; }

static int32_t number_at(const KafaBot *bot, int at) {
    int32_t number;
    memcpy(&number, field(bot, at), sizeof number);
    return number;
}

#define PUT(bot, at, value) memcpy(field(bot, at), &(value), sizeof(value))
#define GET(bot, at, value) memcpy(&(value), field(bot, at), sizeof(value))

static void w2c_host_products(struct w2c_host *host, u32 layer, u32 blocks, u32 size, u32 lanes,
                              u32 inputs, u32 width, u32 rows, u32 num_rows, u32 outputs, f32 floor) {
    uint8_t *memory = ((KafaBot *)host)->engine.w2c_memory.data;
    products((float *)(memory + layer), (int)blocks, (int)size, (int)lanes, (float *)(memory + inputs),
             (int)width, memory + rows, (int)num_rows, (float *)(memory + outputs), floor);
}

/* What does not fit in `size` bytes is left off. */
typedef struct { char *start; size_t size; } Text;
#define TEXT_IN(array) ((Text){array, sizeof(array)})

static void append(Text text, const char *more) {
    size_t used = strlen(text.start);
    snprintf(text.start + used, text.size - used, "%s", more);
}

static KafaStatus fail(KafaStatus status, const char *code, const char *message, KafaError *error) {
    if (!error) return status;
    snprintf(error->code, sizeof error->code, "%s", code);
    snprintf(error->message, sizeof error->message, "%s", message);
    return status;
}

static KafaStatus bad_argument(const char *message, KafaError *error) {
    return fail(KAFA_BAD_ARGUMENT, "bad_argument", message, error);
}

static KafaStatus no_memory(KafaError *error) {
    return fail(KAFA_NO_MEMORY, "no_memory", "There is not enough memory.", error);
}

static void write_words(const KafaBot *bot, const char *format, Text message) {
    int64_t numbers[4], *number = numbers;
    GET(bot, AT_REFUSAL, numbers);
    for (; *format; format++) {
        char text[16] = {*format};
        if (*format == '%') {
            text[0] = '\0';
            if (*++format == 'd') snprintf(text, sizeof text, "%ld", (long)*number);
            if (*format == 'c') append(message, kafa_card_name((int32_t)*number));
            for (int card = 0; *format == 'S' && card < NUM_CARDS; card++) {
                if (*number >> card & 1) append(message, kafa_card_name(card));
                if (*number >> card & 1 && *number >> card > 1) append(message, " ");
            }
            number++;
        }
        append(message, text);
    }
}

/* If the entry refuses, it gives `status`. */
static KafaStatus enter(const KafaBot *bot, u32 (*entry)(w2c_engine *), int32_t argument,
                        KafaStatus status, KafaError *error) {
    PUT(bot, AT_ARGUMENT, argument);
    int32_t refusal = (int32_t)entry((w2c_engine *)&bot->engine);
    if (refusal <= 0) return refusal ? no_memory(error) : KAFA_OK;
    fail(status, REFUSALS[refusal][0], "", error);
    if (error) write_words(bot, REFUSALS[refusal][1], TEXT_IN(error->message));
    return status;
}

/* A bot. */

void kafa_default_rules(KafaRules *rules) {
    if (rules) memcpy(rules, EXPORTED_RULES, sizeof *rules);
}

static bool start_engine(KafaBot *bot) {
    wasm_rt_memory_t *memory = &bot->engine.w2c_memory;
    if (!(memory->data = (uint8_t *)calloc(FIRST_MEMORY, 1))) return false;
    memory->capacity = FIRST_MEMORY;
    wasm2c_engine_instantiate(&bot->engine, (struct w2c_host *)bot);
    bot->call = w2c_engine_call_address(&bot->engine);
    const float *array = WEIGHTS;
    for (int which = 0; ARRAY_SIZES[which]; array += ARRAY_SIZES[which++]) {
        uint32_t place[2] = {w2c_engine_allocate(&bot->engine, 4 * ARRAY_SIZES[which]), ARRAY_SIZES[which]};
        if (!place[0]) return false;
        memcpy(memory->data + place[0], array, 4 * place[1]);
        PUT(bot, AT_ARRAYS + which * (int)sizeof place, place);
    }
    PUT(bot, AT_IS_V2, IS_V2);
    PUT(bot, AT_EASY, EASY_FAULTS);
    return true;
}

KafaStatus kafa_create(const KafaRules *rules, uint32_t seed, KafaBot **bot, KafaError *error) {
    if (!bot) return bad_argument("The place for the bot is NULL.", error);
    KafaRules exported;
    kafa_default_rules(&exported);
    KafaBot *made = (KafaBot *)calloc(1, sizeof(KafaBot));
    KafaStatus status = made && start_engine(made) ? KAFA_OK : no_memory(error);
    if (!status) {
        made->random_state = seed, made->deals = EXPERT_DEALS;
        PUT(made, AT_SEED, seed);
        PUT(made, AT_RULES, *(rules ? rules : &exported));
        status = enter(made, w2c_engine_check_rules, exported.heart_points, KAFA_BAD_RULES, error);
    }
    if (status) kafa_destroy(made);
    *bot = status ? NULL : made;
    return status;
}

void kafa_destroy(KafaBot *bot) {
    if (bot) wasm2c_engine_free(&bot->engine);
    free(bot);
}

KafaStatus kafa_set_deals(KafaBot *bot, int32_t deals, KafaError *error) {
    if (!bot || !EXPERT_DEALS) return bad_argument("Only a bot of the expert takes deals.", error);
    if (!is_within(deals, 1, MOST_DEALS)) return bad_argument("deals is from 1 to 100000.", error);
    bot->deals = deals;
    return KAFA_OK;
}

/* A Weyl sequence through MurmurHash3's finaliser. bot.mjs has the same. */
static double next_random(KafaBot *bot) {
    uint32_t bits = bot->random_state += 0x9E3779B9u;
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6Bu;
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35u;
    return (bits ^ (bits >> 16)) / 4294967296.0;
}

static KafaStatus read_position(const KafaBot *bot, const KafaPosition *position, int phase,
                                const void *answer, KafaError *error) {
    if (!bot || !position || !answer)
        return bad_argument("The bot, the position or the answer's place is NULL.", error);
    PUT(bot, AT_POSITION, *position);
    return enter(bot, w2c_engine_read_position, phase, KAFA_BAD_POSITION, error);
}

static KafaStatus ask_network(KafaBot *bot, double level, KafaError *error) {
    PUT(bot, AT_LEVEL, level);
    KafaStatus status = enter(bot, w2c_engine_remember, 0, KAFA_OK, error);
#ifdef HAS_GRAPH
    run_graph((const Inputs *)field(bot, AT_INPUTS), WEIGHTS, &bot->workspace,
              (float *)field(bot, AT_PROBABILITIES));
    return status;
#else
    return status ? status : enter(bot, w2c_engine_run_network, 0, KAFA_OK, error);
#endif
}

static KafaStatus choose_one(KafaBot *bot, int choices, double level, const double *random,
                             KafaError *error) {
#if EXPERT_DEALS
    if (level == KAFA_EXPERT) return enter(bot, w2c_engine_search, bot->deals, KAFA_OK, error);
#endif
    KafaStatus status = choices > 1 ? ask_network(bot, level, error) : KAFA_OK;
    double number = choices == 1 || level == KAFA_HARD ? 0 : random ? *random : next_random(bot);
    PUT(bot, AT_RANDOM, number);
    return status ? status : enter(bot, w2c_engine_choose, 0, KAFA_OK, error);
}

static KafaStatus check_level(double level, KafaError *error) {
    if ((level >= 0 && level <= 1) || (level == KAFA_EXPERT && EXPERT_DEALS)) return KAFA_OK;
    return bad_argument(EXPERT_DEALS ? "A level is a number from 0 to 1, or KAFA_EXPERT."
                                     : "A level is a number from 0 to 1.", error);
}

/* One card, or what is left of a pass, in the position that was just read. */
static KafaStatus choose(KafaBot *bot, double level, const double *random, int needed,
                         KafaCards *cards, KafaError *error) {
    if (check_level(level, error)) return KAFA_BAD_ARGUMENT;
    for (int place = 0; random && place < needed; place++)
        if (!(random[place] >= 0 && random[place] < 1))
            return bad_argument("A random number is from 0 up to 1.", error);
    KafaCards chosen = {0, {0}};
    for (int choices = number_at(bot, AT_CARDS); choices; choices = number_at(bot, AT_CHOICES_LEFT)) {
        KafaStatus status = choose_one(bot, choices, level, random ? random + chosen.count : NULL, error);
        if (status) return status;
        chosen.cards[chosen.count++] = number_at(bot, AT_CARD);
    }
    *cards = chosen;
    return KAFA_OK;
}

KafaStatus kafa_legal_cards(const KafaBot *bot, const KafaPosition *position, KafaCards *cards,
                            KafaError *error) {
    KafaStatus status = read_position(bot, position, ANY_PHASE, cards, error);
    if (!status) GET(bot, AT_CARDS, *cards);
    return status;
}

KafaStatus kafa_play(KafaBot *bot, const KafaPosition *position, double level, const double *random,
                     int32_t *card, KafaError *error) {
    KafaCards chosen;
    KafaStatus status = read_position(bot, position, PLAY_PHASE, card, error);
    if (!status) status = choose(bot, level, random, 1, &chosen, error);
    if (!status) *card = chosen.cards[0];
    return status;
}

KafaStatus kafa_pass(KafaBot *bot, const KafaPosition *position, double level, const double *random,
                     KafaCards *cards, KafaError *error) {
    KafaStatus status = read_position(bot, position, PASS_PHASE, cards, error);
    return status ? status : choose(bot, level, random, PASS_SIZE, cards, error);
}

KafaStatus kafa_probabilities(KafaBot *bot, const KafaPosition *position, float *probabilities,
                              KafaError *error) {
    KafaStatus status = read_position(bot, position, ANY_PHASE, probabilities, error);
    if (!status) status = ask_network(bot, KAFA_HARD, error);
    if (!status) memcpy(probabilities, field(bot, AT_PROBABILITIES), NUM_CARDS * sizeof(float));
    return status;
}

/* A game. */

#define SAVED_NUMBERS (sizeof((KafaGame *)0)->saved / sizeof(int32_t))
static const char SAVED_GAME_MARK[] = "kafa-game";

/* It runs an entry on `from`, and writes the result to `game` only if that accepts. */
static KafaStatus change_game(const KafaBot *bot, u32 (*entry)(w2c_engine *), int32_t argument,
                              const KafaGame *from, KafaGame *game, KafaStatus refused,
                              KafaError *error) {
    if (!bot || !game) return bad_argument("The bot or the game is NULL.", error);
    PUT(bot, AT_GAME, *from);
    KafaStatus status = enter(bot, entry, argument, refused, error);
    if (!status) GET(bot, AT_GAME, *game);
    return status;
}

KafaStatus kafa_new_game(const KafaBot *bot, uint64_t seed, KafaGame *game, KafaError *error) {
    KafaGame fresh;
    memset(&fresh, 0, sizeof fresh);
    fresh.saved.format_version = GAME_VERSION;
    if (bot) GET(bot, AT_RULES, fresh.saved.rules);
    fresh.saved.seed[0] = (uint32_t)seed, fresh.saved.seed[1] = (uint32_t)(seed >> 32);
    return change_game(bot, w2c_engine_open_game, 0, &fresh, game, KAFA_BAD_ARGUMENT, error);
}

KafaStatus kafa_move(const KafaBot *bot, KafaGame *game, int32_t card, KafaError *error) {
    return change_game(bot, w2c_engine_move, card, game, game, KAFA_BAD_MOVE, error);
}

KafaStatus kafa_next_hand(const KafaBot *bot, KafaGame *game, KafaError *error) {
    return change_game(bot, w2c_engine_next_hand, 0, game, game, KAFA_BAD_MOVE, error);
}

KafaStatus kafa_position(const KafaBot *bot, const KafaGame *game, int32_t seat,
                         KafaPosition *position, KafaError *error) {
    if (!game || !position) return bad_argument("The game or the position's place is NULL.", error);
    KafaGame same;
    KafaStatus status = change_game(bot, w2c_engine_write_position, seat, game, &same, KAFA_BAD_ARGUMENT, error);
    if (!status) GET(bot, AT_POSITION, *position);
    return status;
}

void kafa_save_game(const KafaGame *game, char text[KAFA_SAVED_GAME_SIZE]) {
    int32_t numbers[SAVED_NUMBERS];
    if (!game || !text) return;
    memcpy(numbers, &game->saved, sizeof numbers);
    int used = snprintf(text, KAFA_SAVED_GAME_SIZE, "%s", SAVED_GAME_MARK);
    for (size_t place = 0; place < SAVED_NUMBERS; place++)
        used += snprintf(text + used, (size_t)(KAFA_SAVED_GAME_SIZE - used), " %ld", (long)numbers[place]);
}

KafaStatus kafa_restore_game(const KafaBot *bot, const char *text, KafaGame *game, KafaError *error) {
    if (!text) return bad_argument("The saved game is NULL.", error);
    int32_t numbers[SAVED_NUMBERS] = {0};
    text += strspn(text, "\xEF\xBB\xBF \t\r\n");
    bool is_whole = !strncmp(text, SAVED_GAME_MARK, sizeof SAVED_GAME_MARK - 1);
    if (is_whole) text += sizeof SAVED_GAME_MARK - 1;
    for (size_t place = 0; is_whole && place < SAVED_NUMBERS; place++) {
        char *end;
        long long number = strtoll(text, &end, 10);
        is_whole = end != text && number >= INT32_MIN && number <= INT32_MAX;
        numbers[place] = is_whole ? (int32_t)number : 0, text = end;
    }
    /* Another version may be of another length, and the engine names it. */
    bool is_other_version = numbers[0] && numbers[0] != GAME_VERSION;
    if (!is_other_version && (!is_whole || text[strspn(text, " \t\r\n")]))
        return fail(KAFA_BAD_SAVED_GAME, "bad_saved_game", "That is not a whole saved game.", error);
    KafaGame read;
    memset(&read, 0, sizeof read);
    memcpy(&read.saved, numbers, sizeof numbers);
    return change_game(bot, w2c_engine_open_game, 0, &read, game, KAFA_BAD_SAVED_GAME, error);
}

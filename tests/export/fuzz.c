/* Spoils the test positions, the rules and saved games at random, and asks the bot. Built with sanitizers. */

#define main example_main
#include "example.c"
#undef main

#include <assert.h>
#include <limits.h>
#include <string.h>

static int32_t odd_number(void) {
    static const int32_t edges[] = {INT_MIN, -10000001, -1, 0, 3, 4, 13, 14, 51, 52, 53, 64, INT_MAX};
    return rand() % 3 ? rand() % 56 - 2 : edges[rand() % 13];
}

static void spoil(void *target, size_t size) {
    int32_t *numbers = target;
    int count = (int)(size / sizeof *numbers);
    for (int changes = rand() % 16 ? rand() % 3 + 1 : count; changes > 0; changes--) {
        int32_t *one = &numbers[rand() % count], *other = &numbers[rand() % count], kept = *one;
        if (rand() % 2) {
            *one = odd_number();
        } else {
            *one = *other;
            *other = kept;
        }
    }
}

static int has_card(const KafaCards *cards, int32_t card) {
    for (int place = 0; place < cards->count; place++)
        if (cards->cards[place] == card) return 1;
    return 0;
}

static int is_refusal(KafaStatus status) {
    assert(status == KAFA_OK || (strlen(error.message) > 10 && error.code[0]));
    error.message[0] = '\0';
    return status != KAFA_OK;
}

static void check_null_arguments(KafaBot *bot, const KafaPosition *position) {
    KafaCards cards;
    const double too_large[3] = {1, 1, 1};
    assert(kafa_create(NULL, 0, NULL, NULL) == KAFA_BAD_ARGUMENT);
    assert(kafa_legal_cards(NULL, position, &cards, &error) == KAFA_BAD_ARGUMENT);
    assert(kafa_play(bot, NULL, 1, NULL, cards.cards, NULL) == KAFA_BAD_ARGUMENT);
    assert(kafa_pass(bot, position, 1, NULL, NULL, &error) == KAFA_BAD_ARGUMENT);
    assert(kafa_probabilities(bot, position, NULL, &error) == KAFA_BAD_ARGUMENT);
    assert(kafa_play(bot, position, NAN, NULL, cards.cards, &error) == KAFA_BAD_ARGUMENT);
    assert(kafa_play(bot, position, 0, too_large, cards.cards, &error) == KAFA_BAD_ARGUMENT);
    assert(kafa_parse_card(NULL) < 0 && kafa_parse_card("1") < 0 && kafa_parse_card("10") < 0);
    assert(kafa_parse_card("10h") == 34 && kafa_parse_card("QSS") < 0);
    assert(!strcmp(kafa_card_name(52), "??"));
    KafaGame game;
    assert(kafa_new_game(bot, UINT64_MAX, &game, &error) == KAFA_BAD_ARGUMENT);
    assert(kafa_move(bot, NULL, 0, &error) == KAFA_BAD_ARGUMENT);
    assert(kafa_restore_game(bot, NULL, &game, &error) == KAFA_BAD_ARGUMENT);
    assert(kafa_set_deals(bot, 8, &error) == KAFA_BAD_ARGUMENT);
    kafa_save_game(NULL, NULL);
    kafa_default_rules(NULL);
    kafa_destroy(NULL);
}

/* A game of the bot's rules, some moves on. */
static void play_on(const KafaBot *bot, KafaGame *game) {
    KafaPosition position;
    for (int moves = rand() % 4; moves >= 0 && !game->is_over; moves--) {
        if (game->is_hand_over) require(kafa_next_hand(bot, game, &error));
        require(kafa_position(bot, game, game->turn, &position, &error));
        require(kafa_move(bot, game, position.legal.cards[rand() % position.legal.count], &error));
    }
}

/* Gives whether the spoilt game was refused. One that is not must go on. */
static int refuses_a_spoilt_game(const KafaBot *bot, const KafaGame *sound) {
    char text[KAFA_SAVED_GAME_SIZE];
    KafaGame spoilt = *sound, game = *sound;
    KafaPosition position;
    spoil(&spoilt, rand() % 4 ? sizeof spoilt.saved : sizeof spoilt);
    kafa_save_game(&spoilt, text);
    if (rand() % 4 == 0) text[rand() % strlen(text)] = rand() % 2 ? (char)rand() : '\0';
    KafaGame before = spoilt;
    if (is_refusal(kafa_move(bot, &spoilt, odd_number(), &error)))
        assert(!memcmp(&before, &spoilt, sizeof before));
    is_refusal(kafa_next_hand(bot, &spoilt, &error));
    is_refusal(kafa_position(bot, &spoilt, odd_number(), &position, &error));
    if (!is_refusal(kafa_restore_game(bot, text, &game, &error))) return play_on(bot, &game), 0;
    assert(!memcmp(&game, sound, sizeof game));
    return 1;
}

/* Prints how many positions were refused, how many were sound, and how many of those it played;
 * and then how many games were refused, and how many were sound. */
int main(int count, char **arguments) {
    int rounds = count > 1 ? atoi(arguments[1]) : 0, refused = 0, sound = 0, played = 0;
    int games[2] = {0, 0};
    KafaBot *bot;
    KafaGame game;
    require(kafa_create(NULL, 0, &bot, &error));
    require(kafa_new_game(bot, 0, &game, &error));
    const Case *cases = test_positions(), *a_play = cases;
    while (a_play->is_passing) a_play++;
    check_null_arguments(bot, &a_play->position);
    for (int round = 0; round < rounds; round++) {
        if (round % 500 == 499) {
            KafaRules rules;
            KafaBot *other;
            kafa_default_rules(&rules);
            spoil(&rules, sizeof rules);
            if (!is_refusal(kafa_create(&rules, 0, &other, &error))) {
                kafa_destroy(bot);
                bot = other;
                game.is_over = 1;
            }
        }
        if (game.is_over) require(kafa_new_game(bot, (uint64_t)rand(), &game, &error));
        if (round % 10 == 0) games[refuses_a_spoilt_game(bot, &game)]++, play_on(bot, &game);
        KafaPosition position = cases[rand() % 200].position;
        if (rand() % 2) position.legal.count = 0;
        spoil(&position, sizeof position);
        KafaCards legal, chosen = {1, {0}};
        if (is_refusal(kafa_legal_cards(bot, &position, &legal, &error))) {
            assert(is_refusal(kafa_pass(bot, &position, 0, NULL, &chosen, &error)));
            refused++;
        } else if (sound++ % 50 == 0) { /* The network is slow under sanitizers. */
            if (is_refusal(kafa_pass(bot, &position, 0.3, NULL, &chosen, &error)) &&
                is_refusal(kafa_play(bot, &position, 0.3, NULL, chosen.cards, &error)))
                continue;
            for (int place = 0; place < chosen.count; place++)
                assert(has_card(&legal, chosen.cards[place]));
            KafaAdvice advice;
            assert(is_refusal(kafa_advise(bot, &position, 1, "de", &advice, &error)));
            require(kafa_advise(bot, &position, 0.3, played % 2 ? "en" : "tr", &advice, &error));
            assert(advice.num_options == legal.count && has_card(&legal, advice.cards.cards[0]));
            played++;
        }
    }
    kafa_destroy(bot);
    printf("%d %d %d %d %d\n", refused, sound, played, games[1], games[0]);
    return 0;
}

/* Spoils the test positions and the rules at random, and asks the bot. Built with sanitizers. */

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
    assert(status == KAFA_OK || strlen(error.message) > 10);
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
    kafa_default_rules(NULL);
    kafa_destroy(NULL);
}

/* Prints how many positions were refused, how many were sound, and how many of those it played. */
int main(int count, char **arguments) {
    int rounds = count > 1 ? atoi(arguments[1]) : 0, refused = 0, sound = 0, played = 0;
    KafaBot *bot;
    require(kafa_create(NULL, 0, &bot, &error));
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
            }
        }
        KafaPosition position = cases[rand() % 200].position;
        if (rand() % 2) position.legal.count = 0;
        spoil(&position, sizeof position);
        KafaCards legal, chosen = {1, {0}};
        if (is_refusal(kafa_legal_cards(bot, &position, &legal, &error))) {
            assert(is_refusal(kafa_pass(bot, &position, 0, NULL, &chosen, &error)));
            refused++;
        } else if (sound++ % 200 == 0) { /* The network is slow under sanitizers. */
            if (is_refusal(kafa_pass(bot, &position, 0.3, NULL, &chosen, &error)) &&
                is_refusal(kafa_play(bot, &position, 0.3, NULL, chosen.cards, &error)))
                continue;
            for (int place = 0; place < chosen.count; place++)
                assert(has_card(&legal, chosen.cards[place]));
            played++;
        }
    }
    kafa_destroy(bot);
    printf("%d %d %d\n", refused, sound, played);
    return 0;
}

/* Plays a match with the bot in every seat, and then checks it on the test positions.
 *
 *     cc -O2 *.c -lm && ./a.out
 *
 * Run it once on each machine that you ship to. It exits with 0 if the bot plays there as it did
 * in Python.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "kafa_bot.h"

static KafaError error;

static void require(KafaStatus status) {
    if (status == KAFA_OK) return;
    fprintf(stderr, "%s\n", error.message);
    exit(1);
}

static void play_a_match(KafaBot *bot) {
    KafaGame game;
    require(kafa_new_game(bot, 7, &game, &error));
    while (!game.is_over) {
        KafaPosition position;
        KafaCards chosen = {1, {0}};
        if (game.is_hand_over) require(kafa_next_hand(bot, &game, &error));
        require(kafa_position(bot, &game, game.turn, &position, &error));
        require(game.is_passing ? kafa_pass(bot, &position, KAFA_HARD, NULL, &chosen, &error)
                                : kafa_play(bot, &position, KAFA_HARD, NULL, chosen.cards, &error));
        for (int place = 0; place < chosen.count; place++) {
            printf("%s ", kafa_card_name(chosen.cards[place]));
            require(kafa_move(bot, &game, chosen.cards[place], &error));
        }
        if (!game.is_hand_over) continue;
        printf("\nTotals:");
        for (int seat = 0; seat < 4; seat++)
            printf(" %d%s", (int)game.totals[seat], game.is_winner[seat] ? " (wins)" : "");
        printf("\n");
    }
}

typedef struct {
    KafaPosition position;
    int is_passing;
    double random;
    int32_t cards[3];        /* What easy, medium and hard choose next, given that number. */
    float probabilities[13]; /* Of the legal cards. */
} Case;

static int is_right(KafaBot *bot, const Case *known) {
    const double levels[3] = {KAFA_EASY, KAFA_MEDIUM, KAFA_HARD};
    const double random[3] = {known->random, 0, 0};
    const KafaPosition *position = &known->position;
    for (int level = 0; level < 3; level++) {
        KafaCards chosen;
        require(known->is_passing
                    ? kafa_pass(bot, position, levels[level], random, &chosen, &error)
                    : kafa_play(bot, position, levels[level], random, chosen.cards, &error));
        if (chosen.cards[0] != known->cards[level]) return 0;
    }
    float probabilities[52];
    require(kafa_probabilities(bot, position, probabilities, &error));
    for (int place = 0; place < position->legal.count; place++) {
        float found = probabilities[position->legal.cards[place]];
        if (!(fabs(found - known->probabilities[place]) <= /* tolerance */)) return 0;
    }
    return 1;
}

static const Case *test_positions(void);

int main(void) {
    KafaRules rules;
    KafaBot *bot;
    kafa_default_rules(&rules); /* A game may change them here, as in rules.match_points = 101. */
    require(kafa_create(&rules, 1, &bot, &error));
    play_a_match(bot);

    int cases = 0, right = 0;
    for (const Case *known = test_positions(); known->position.hand.count; known++, cases++)
        right += is_right(bot, known);
    printf("%d of %d test positions are right.\n", right, cases);
    kafa_destroy(bot);
    return right != cases;
}

/* Those of test-positions.json, and then one with no hand. */
static const Case *test_positions(void) {
    static const Case cases[] = {
    /* cases */
    {{0}, 0, 0, {0}, {0}}};
    return cases;
}

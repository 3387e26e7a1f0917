/* Plays a hand with the bot in every seat, and then checks it on the test positions.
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

static void add_card(KafaCards *cards, int32_t card) { cards->cards[cards->count++] = card; }

static void remove_card(KafaCards *cards, int32_t card) {
    for (int place = 0; place < cards->count; place++)
        if (cards->cards[place] == card) cards->cards[place] = cards->cards[--cards->count];
}

static void play_a_hand(KafaBot *bot, const KafaRules *rules) {
    KafaPosition seats[4] = {{0}};
    int direction = rules->passing ? rules->pass_cycle[0] : KAFA_HOLD;
    int32_t deck[52];
    for (int card = 0; card < 52; card++) deck[card] = card;
    for (int left = 52; left > 0; left--) {
        int drawn = rand() % left;
        add_card(&seats[left % 4].hand, deck[drawn]);
        deck[drawn] = deck[left - 1];
    }

    KafaCards passes[4] = {{0}};
    for (int seat = 0; seat < 4; seat++) {
        seats[seat].seat = seat;
        seats[seat].pass_direction = direction;
        if (direction != KAFA_HOLD)
            require(kafa_pass(bot, &seats[seat], KAFA_HARD, NULL, &passes[seat], &error));
    }
    int leader = 0;
    for (int seat = 0; seat < 4; seat++) {
        KafaPosition *own = &seats[seat];
        own->passed = passes[seat];
        own->received = passes[(seat + 4 - direction) % 4];
        for (int place = 0; place < own->passed.count; place++) {
            remove_card(&own->hand, own->passed.cards[place]);
            add_card(&own->hand, own->received.cards[place]);
        }
        for (int place = 0; place < 13; place++)
            if (own->hand.cards[place] == kafa_parse_card("2C")) leader = seat;
    }

    for (int trick = 0; trick < 13; trick++) {
        KafaPlay winning = {0, 0};
        for (int place = 0; place < 4; place++) {
            KafaPlay play = {(leader + place) % 4, 0};
            require(kafa_play(bot, &seats[play.seat], KAFA_HARD, NULL, &play.card, &error));
            remove_card(&seats[play.seat].hand, play.card);
            for (int seat = 0; seat < 4; seat++) seats[seat].plays[seats[seat].num_plays++] = play;
            if (place == 0 || (play.card % 4 == winning.card % 4 && play.card > winning.card))
                winning = play;
            printf("%s ", kafa_card_name(play.card));
        }
        leader = winning.seat;
        printf(" to seat %d\n", leader);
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
    play_a_hand(bot, &rules);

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

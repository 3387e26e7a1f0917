/* A Hearts bot in C99, written by `kafa export`. It needs only the C library.
 *
 * A bot keeps nothing of a game between calls, so one can play every seat. Bots share no state:
 * give each thread its own. A call that fails returns a status other than KAFA_OK, says why in
 * `error` (which may be NULL), and leaves the bot as it was.
 */
#pragma once

#include <stdint.h>

/* A card is rank * 4 + suit: ranks 2 to A are 0 to 12, and the suits C, D, H, S are 0 to 3.
 * Seats are 0 to 3, and play goes left, from seat n to seat n + 1. */
enum { KAFA_HOLD, KAFA_LEFT, KAFA_ACROSS, KAFA_RIGHT };
enum { KAFA_HEARTS_FLAT, KAFA_HEARTS_RANK };
enum { KAFA_MOON_ADD, KAFA_MOON_SUBTRACT, KAFA_MOON_NONE, KAFA_MOON_CHOOSE };

typedef enum {
    KAFA_OK,
    KAFA_BAD_POSITION,
    KAFA_BAD_RULES,
    KAFA_BAD_ARGUMENT,
    KAFA_NO_MEMORY
} KafaStatus;

typedef struct {
    char message[256];
} KafaError;

/* Start from kafa_default_rules(). Flags are 0 or 1. `reset_totals` has no field, since a bot is
 * given the totals as they stand. */
typedef struct {
    int32_t passing;
    int32_t clean_first_trick;
    int32_t lead_any_club;
    int32_t must_break_hearts;
    int32_t queen_breaks_hearts;
    int32_t lead_hearts_instead_of_queen;
    int32_t jack_points;
    int32_t no_tricks_points;
    int32_t heart_points; /* It cannot be changed: the other game needs an export of its own. */
    int32_t queen_points;
    int32_t moon;
    int32_t match_points;
    int32_t tie_break;
    int32_t pass_cycle_length;
    int32_t pass_cycle[16];
} KafaRules;

typedef struct {
    int32_t count;
    int32_t cards[13];
} KafaCards;

typedef struct {
    int32_t seat;
    int32_t card;
} KafaPlay;

/* What the seat to act knows. Start from all zeros. */
typedef struct {
    int32_t seat;
    int32_t pass_direction;
    KafaCards hand; /* Held now. During the pass, without those already in `passed`. */
    KafaCards passed;
    KafaCards received;
    KafaCards legal; /* The cards to choose from. If it is empty, all that the rules allow. */
    int32_t totals[4]; /* By seat, before this hand. */
    int32_t num_plays;
    KafaPlay plays[52]; /* Every play of this hand so far, in order. */
} KafaPosition;

#ifdef __cplusplus
extern "C" {
#endif

/* Define KAFA_DLL when you build a Windows DLL. */
#if defined(_WIN32) && defined(KAFA_DLL)
#define KAFA_API __declspec(dllexport)
#else
#define KAFA_API
#endif

/* A level is any number from 0 to 1. */
#define KAFA_EASY 0.0
#define KAFA_MEDIUM 0.5
#define KAFA_HARD 1.0

typedef struct KafaBot KafaBot;

/* The rules that the bot was exported with. */
KAFA_API void kafa_default_rules(KafaRules *rules);

/* `rules` may be NULL, for the default ones. The same seed and calls give the same cards. */
KAFA_API KafaStatus kafa_create(const KafaRules *rules, uint32_t seed, KafaBot **bot,
                                KafaError *error);
KAFA_API void kafa_destroy(KafaBot *bot);

/* The cards that the seat may play or pass, lowest first. */
KAFA_API KafaStatus kafa_legal_cards(const KafaBot *bot, const KafaPosition *position,
                                     KafaCards *cards, KafaError *error);

/* `random` is NULL, or your own number from 0 up to 1 in place of the bot's generator. */
KAFA_API KafaStatus kafa_play(KafaBot *bot, const KafaPosition *position, double level,
                              const double *random, int32_t *card, KafaError *error);

/* The three cards to pass, or as many as `passed` lacks. `random` is NULL, or three numbers. */
KAFA_API KafaStatus kafa_pass(KafaBot *bot, const KafaPosition *position, double level,
                              const double *random, KafaCards *cards, KafaError *error);

/* The policy's probability for each of the 52 cards: zero on illegal ones.
   In the pass it is that of being chosen first, so hint with kafa_pass. */
KAFA_API KafaStatus kafa_probabilities(KafaBot *bot, const KafaPosition *position,
                                       float *probabilities, KafaError *error);

/* "QS", "qs" or "10h" as a card, or -1. */
KAFA_API int32_t kafa_parse_card(const char *text);

/* A card as text such as "QS", or "??". The text is constant. */
KAFA_API const char *kafa_card_name(int32_t card);

#ifdef __cplusplus
}
#endif

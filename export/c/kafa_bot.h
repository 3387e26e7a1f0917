/* A Hearts bot in C99, written by `kafa export`. It needs only the C library.
 *
 * A bot keeps nothing of a game between calls, so one can play every seat. Bots share no state:
 * give each thread its own. A call that fails returns a status other than KAFA_OK, says why in
 * `error` (which may be NULL), and leaves the bot and the game as they were.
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
    KAFA_NO_MEMORY,
    KAFA_BAD_MOVE,
    KAFA_BAD_SAVED_GAME
} KafaStatus;

typedef struct {
    char message[256];
    char code[32]; /* The rule or the cause, such as "follow_suit", for a game to word itself. */
} KafaError;

/* Start from kafa_default_rules(). Flags are 0 or 1. `heart_points` cannot be changed: the other
 * game needs an export of its own. */
typedef struct {
    /* options */
    int32_t pass_cycle_length;
    int32_t pass_cycle[16];
    int32_t num_resets;
    struct { int32_t total, becomes; } reset_totals[8];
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

/* A match. It is plain data, so a copy is an independent game. Read it, and change it only by the
 * calls below. */
typedef struct {
    struct {
        int32_t format_version;
        KafaRules rules;
        uint32_t seed[2];
        int32_t hand_number; /* From 0. */
        int32_t totals[4]; /* Before this hand. */
        int32_t num_moves;
        int32_t moves[64]; /* The cards passed and played in this hand. */
    } saved;
    int32_t turn;
    int32_t pass_direction;
    int32_t is_passing;
    int32_t is_hand_over;
    int32_t is_over;
    int32_t dealer; /* In Spot Hearts; otherwise -1. */
    int32_t sweeper; /* The seat that has taken all 14 penalty cards, or -1. */
    int32_t points[4]; /* Taken so far in this hand; once it is over, its scores. */
    int32_t totals[4]; /* Of the finished hands. */
    int32_t is_winner[4];
    KafaCards hands[4];
} KafaGame;

/* What most sets a move apart from the move `against`, which has no cards if there is none. */
typedef struct {
    double value, other; /* A figure of this move, and the same of that one. */
    KafaCards against;
    char code[24];
    char text[160];
} KafaReason;

/* A move. The policy gives only its `probability`, and the expert only the other figures. A `ci95`
 * is half the width of a 95% interval. */
typedef struct {
    double probability;
    double expected_points, points_ci95; /* The seat's own score for the whole hand. */
    double win_chance, win_chance_ci95;
    double loss, loss_ci95; /* The margin given up to the first option. */
    KafaReason reason;
    KafaCards cards; /* One card or, from the expert in the pass, all those still to give. */
    int32_t is_worse;
    int32_t is_danger; /* The costliest of those that are clearly worse. */
} KafaOption;

/* A hint, as `kafa advise` gives it. Text is UTF-8. */
typedef struct {
    KafaCards cards; /* The card to play, or all those still to pass. */
    struct { char code[24], text[1000]; } purpose;
    int32_t deals; /* Those that the expert played out. */
    int32_t is_exact; /* They are all the deals that fit. */
    int32_t is_by_win_chance; /* That, and not points, tells the options apart. */
    int32_t num_options;
    KafaOption options[20]; /* Best first. */
} KafaAdvice;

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
/* The search. Only an export of `expert` has it. It takes no random numbers. */
#define KAFA_EXPERT 2.0

typedef struct KafaBot KafaBot;

/* The rules that the bot was exported with. */
KAFA_API void kafa_default_rules(KafaRules *rules);

/* `rules` may be NULL, for the default ones. The same seed and calls give the same cards. */
KAFA_API KafaStatus kafa_create(const KafaRules *rules, uint32_t seed, KafaBot **bot,
                                KafaError *error);
KAFA_API void kafa_destroy(KafaBot *bot);

/* The most deals that KAFA_EXPERT plays out for a move, from 1 to 100000. Time grows with it. */
KAFA_API KafaStatus kafa_set_deals(KafaBot *bot, int32_t deals, KafaError *error);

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
   In the pass it is that of being chosen first. */
KAFA_API KafaStatus kafa_probabilities(KafaBot *bot, const KafaPosition *position,
                                       float *probabilities, KafaError *error);

/* The expert's advice at KAFA_EXPERT, and at any other level the policy's own. It takes no random
 * number. `language` is "en" or "tr". */
KAFA_API KafaStatus kafa_advise(KafaBot *bot, const KafaPosition *position, double level,
                                const char *language, KafaAdvice *advice, KafaError *error);

/* A match under the bot's rules. Its deals follow from `seed`, which is below 2 to the 63. */
KAFA_API KafaStatus kafa_new_game(const KafaBot *bot, uint64_t seed, KafaGame *game,
                                  KafaError *error);

/* The seat to act passes or plays one card. */
KAFA_API KafaStatus kafa_move(const KafaBot *bot, KafaGame *game, int32_t card, KafaError *error);

/* A match stops after each hand until this is called. */
KAFA_API KafaStatus kafa_next_hand(const KafaBot *bot, KafaGame *game, KafaError *error);

/* What `seat` knows. Its `legal` is empty unless it is to act. */
KAFA_API KafaStatus kafa_position(const KafaBot *bot, const KafaGame *game, int32_t seat,
                                  KafaPosition *position, KafaError *error);

/* A game as one line of text, with its format's version, and back. */
#define KAFA_SAVED_GAME_SIZE 2048
KAFA_API void kafa_save_game(const KafaGame *game, char text[KAFA_SAVED_GAME_SIZE]);
KAFA_API KafaStatus kafa_restore_game(const KafaBot *bot, const char *text, KafaGame *game,
                                      KafaError *error);

/* "QS", "qs" or "10h" as a card, or -1. */
KAFA_API int32_t kafa_parse_card(const char *text);

/* A card as text such as "QS", or "??". The text is constant. */
KAFA_API const char *kafa_card_name(int32_t card);

#ifdef __cplusplus
}
#endif

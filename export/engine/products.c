/* A layer's products: the one loop that each host compiles itself, for its own vectors.
 *
 * It is `_apply` of agents/nets/linear.py, and adds in the same order.
 */
#include <stdint.h>
#include <string.h>

#if defined(__GNUC__)
typedef float Four __attribute__((vector_size(16), aligned(4), may_alias));
#define ADD_TIMES(sum, value, four) sum += value * four
#else
typedef struct { float a, b, c, d; } Four;
#define ADD_TIMES(sum, value, four) \
    sum.a += value * four.a, sum.b += value * four.b, sum.c += value * four.c, sum.d += value * four.d
#endif

enum { INPUTS_AT_ONCE = 64, ROWS_AT_ONCE = 48, WIDE = 80 };

static int row_at(const uint8_t *rows, int place) {
    int64_t row;
    memcpy(&row, rows + 8 * place, sizeof row);
    return (int)row;
}

/* Half of a block, which is 32 or 40 sums, so that all stay in registers. */
static void add_products(const float *start, const float *values, const uint8_t *places, int count,
                         const float *weights, int lanes, float *out) {
    const Four *from = (const Four *)start;
    Four *to = (Four *)out;
    Four a = from[0], b = from[1], c = from[2], d = from[3];
    Four e = from[4], f = from[5], g = from[6], h = from[7];
    Four i = from[lanes == WIDE ? 8 : 0], j = from[lanes == WIDE ? 9 : 0];
    for (const uint8_t *place = places; place < places + count; place++) {
        const Four *row = (const Four *)(weights + *place * lanes);
        float value = values[*place];
        ADD_TIMES(a, value, row[0]), ADD_TIMES(b, value, row[1]), ADD_TIMES(c, value, row[2]);
        ADD_TIMES(d, value, row[3]), ADD_TIMES(e, value, row[4]), ADD_TIMES(f, value, row[5]);
        ADD_TIMES(g, value, row[6]), ADD_TIMES(h, value, row[7]);
        if (lanes == WIDE) ADD_TIMES(i, value, row[8]), ADD_TIMES(j, value, row[9]);
    }
    to[0] = a, to[1] = b, to[2] = c, to[3] = d, to[4] = e, to[5] = f, to[6] = g, to[7] = h;
    if (lanes == WIDE) to[8] = i, to[9] = j;
}

static void products(const float *layer, int blocks, int size, int lanes, const float *inputs,
                     int width, const uint8_t *rows, int num_rows, float *outputs, float floor) {
    uint8_t places[ROWS_AT_ONCE][INPUTS_AT_ONCE], counts[ROWS_AT_ONCE];
    for (; num_rows > 0; rows += 8 * ROWS_AT_ONCE, num_rows -= ROWS_AT_ONCE) {
        int here = num_rows < ROWS_AT_ONCE ? num_rows : ROWS_AT_ONCE;
        for (int first = 0; first == 0 || first < size; first += INPUTS_AT_ONCE) {
            int left = size - first < INPUTS_AT_ONCE ? size - first : INPUTS_AT_ONCE;
            for (int row = 0; row < here; row++) {
                const float *values = inputs + row_at(rows, row) * width + first;
                int count = 0;
                for (int place = 0; place < left; place++) {
                    uint32_t bits; /* Compared as bits, which is quicker. */
                    memcpy(&bits, values + place, sizeof bits);
                    places[row][count] = (uint8_t)place, count += bits != 0;
                }
                counts[row] = (uint8_t)count;
            }
            for (int half = 0; half < 2 * blocks; half++) {
                const float *block = layer + half / 2 * (size + 1) * lanes + half % 2 * lanes / 2;
                for (int row = 0; row < here; row++) {
                    float *sums = outputs + row_at(rows, row) * blocks * lanes + half * lanes / 2;
                    add_products(first ? sums : block + size * lanes, inputs + row_at(rows, row) * width + first,
                                 places[row], counts[row], block + first * lanes, lanes, sums);
                }
            }
        }
        for (int row = 0; row < here && floor == 0; row++)
            for (int unit = 0; unit < blocks * lanes; unit += 16) {
                float *sums = outputs + row_at(rows, row) * blocks * lanes + unit;
                for (int lane = 0; lane < 16; lane++) sums[lane] = sums[lane] > 0 ? sums[lane] : 0;
            }
    }
}

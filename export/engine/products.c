/* A layer's products: the one loop that each host compiles itself, for its own vectors.
 *
 * It is `_apply` of agents/nets/linear.py, and adds in the same order.
 */
#include <stdint.h>
#include <string.h>

enum { INPUTS_AT_ONCE = 64, ROWS_AT_ONCE = 64, NARROW = 64, WIDE = 80 };

#if defined(__GNUC__)
typedef float Four __attribute__((vector_size(16), aligned(4), may_alias));
typedef uint32_t FourWords __attribute__((vector_size(16)));
#define INLINE inline __attribute__((always_inline))
#define LOWEST_BIT __builtin_ctzll
#define ADD_TIMES(sum, value, four) sum += value * four
#define RELU(four) four = (Four)((FourWords)four & (FourWords)(four > 0))

static uint32_t nonzero_bits(const float *values) {
    FourWords bits = {0}, places = {1, 2, 4, 8};
    for (int at = 7; at >= 0; at--) bits = bits << 4 | ((FourWords)(((const Four *)values)[at] != 0) & places);
    return bits[0] | bits[1] | bits[2] | bits[3];
}
#else
typedef struct { float a, b, c, d; } Four;
#define INLINE
#define LOWEST_BIT I64_CTZ /* wasm2c's. */
#define ADD_TIMES(sum, value, four) \
    sum.a += value * four.a, sum.b += value * four.b, sum.c += value * four.c, sum.d += value * four.d
#define RELU(x) x.a *= x.a > 0, x.b *= x.b > 0, x.c *= x.c > 0, x.d *= x.d > 0

static uint32_t nonzero_bits(const float *values) {
    uint32_t bits = 0;
    for (int at = 0; at < 32; at++) bits |= (uint32_t)(values[at] != 0) << at;
    return bits;
}
#endif

static int row_at(const uint8_t *rows, int place) {
    int64_t row;
    memcpy(&row, rows + 8 * place, sizeof row);
    return (int)row;
}

/* Half of a block, which is 32 or 40 sums, so that all stay in registers. */
static INLINE void add_products(const float *start, const float *values, uint64_t wanted,
                                const float *weights, int lanes, int has_relu, float *out) {
    const Four *from = (const Four *)start;
    Four *to = (Four *)out;
    Four a = from[0], b = from[1], c = from[2], d = from[3];
    Four e = from[4], f = from[5], g = from[6], h = from[7];
    Four i = from[lanes == WIDE ? 8 : 0], j = from[lanes == WIDE ? 9 : 0];
    for (; wanted; wanted &= wanted - 1) {
        int place = (int)LOWEST_BIT(wanted);
        const Four *row = (const Four *)(weights + place * lanes);
        float value = values[place];
        ADD_TIMES(a, value, row[0]), ADD_TIMES(b, value, row[1]), ADD_TIMES(c, value, row[2]);
        ADD_TIMES(d, value, row[3]), ADD_TIMES(e, value, row[4]), ADD_TIMES(f, value, row[5]);
        ADD_TIMES(g, value, row[6]), ADD_TIMES(h, value, row[7]);
        if (lanes == WIDE) ADD_TIMES(i, value, row[8]), ADD_TIMES(j, value, row[9]);
    }
    if (has_relu) RELU(a), RELU(b), RELU(c), RELU(d), RELU(e), RELU(f), RELU(g), RELU(h), RELU(i), RELU(j);
    to[0] = a, to[1] = b, to[2] = c, to[3] = d, to[4] = e, to[5] = f, to[6] = g, to[7] = h;
    if (lanes == WIDE) to[8] = i, to[9] = j;
}

static void products(const float *layer, int blocks, int size, int lanes, const float *inputs,
                     int width, const uint8_t *rows, int num_rows, float *outputs, float floor) {
    uint64_t nonzero[ROWS_AT_ONCE];
    for (; num_rows > 0; rows += 8 * ROWS_AT_ONCE, num_rows -= ROWS_AT_ONCE) {
        int here = num_rows < ROWS_AT_ONCE ? num_rows : ROWS_AT_ONCE;
        for (int first = 0; first == 0 || first < size; first += INPUTS_AT_ONCE) {
            int left = size - first, has_relu = floor == 0 && left <= INPUTS_AT_ONCE;
            uint64_t wanted = left < INPUTS_AT_ONCE ? ((uint64_t)1 << left) - 1 : UINT64_MAX;
            for (int row = 0; row < here; row++) {
                const float *values = inputs + row_at(rows, row) * width + first;
                nonzero[row] = (nonzero_bits(values) | (uint64_t)nonzero_bits(values + 32) << 32) & wanted;
            }
            for (int half = 0; half < 2 * blocks; half++) {
                const float *block = layer + half / 2 * (size + 1) * lanes + half % 2 * lanes / 2;
                for (int row = 0; row < here; row++) {
                    const float *values = inputs + row_at(rows, row) * width + first;
                    float *sums = outputs + row_at(rows, row) * blocks * lanes + half * lanes / 2;
                    const float *start = first ? sums : block + size * lanes, *weights = block + first * lanes;
                    if (lanes == WIDE) add_products(start, values, nonzero[row], weights, WIDE, has_relu, sums);
                    else add_products(start, values, nonzero[row], weights, NARROW, has_relu, sums);
                }
            }
        }
    }
}

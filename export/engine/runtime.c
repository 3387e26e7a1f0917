/* What the compiled kernels need from outside: numba's runtime, and a way in for a host.
 *
 * scripts/build_engine.py defines CALL_BYTES, and ENTRIES as a list of ENTRY(name). With
 * HOST_PRODUCTS, the host has products.c.
 */
#include <stdint.h>
#include <stdlib.h>

#define EXPORT(name) __attribute__((export_name(#name)))

/* numba's kernels read these fields by their order. */
typedef struct {
    int64_t references;
    void *destructor, *destructor_info, *data;
    int64_t size;
} MemInfo;

MemInfo *NRT_MemInfo_alloc_aligned(int64_t size, uint32_t alignment) {
    if (size < 0 || size > INT32_MAX - 256) return NULL;
    MemInfo *info = malloc(sizeof(MemInfo) + size + alignment);
    if (!info) return NULL;
    uintptr_t data = ((uintptr_t)(info + 1) + alignment - 1) & -(uintptr_t)alignment;
    *info = (MemInfo){1, NULL, NULL, (void *)data, size};
    return info;
}

void NRT_MemInfo_call_dtor(MemInfo *info) { free(info); }

/* Kernels reshape only contiguous arrays. */
int numba_attempt_nocopy_reshape(int64_t axes, const int64_t *shape, const int64_t *strides,
                                 int64_t new_axes, const int64_t *new_shape, int64_t *new_strides,
                                 int64_t item_size, int is_fortran) {
    while (new_axes--) new_strides[new_axes] = item_size, item_size *= new_shape[new_axes];
    return 1;
}

/* Whole pages of zeros, which are never freed, and cost nothing until they are touched. */
EXPORT(allocate) void *allocate(uint32_t size) {
    intptr_t page = __builtin_wasm_memory_grow(0, size / 65536 + 1);
    return page < 0 ? NULL : (void *)(page * 65536);
}

int64_t kafa_allocate(int64_t size) {
    void *memory = allocate(size);
    if (!memory) __builtin_trap();
    return (uintptr_t)memory;
}

/* A kernel takes the places for its result and for its exception first, and gives a status. */
#define NETWORK(name)                                                                          \
    int kernel_##name(char *, void **, void *, int64_t, void *, int64_t, void *);              \
    static char name(void *weights, int64_t size, void *infos, int64_t rows, void *logits) {   \
        char result;                                                                           \
        void *exception;                                                                       \
        return !kernel_##name(&result, &exception, weights, size, infos, rows, logits);        \
    }
NETWORK(v1)
NETWORK(v2)

int64_t kafa_network_function(int64_t is_v2) { return (uintptr_t)(is_v2 ? v2 : v1); }

static _Alignas(16) char call[CALL_BYTES];

EXPORT(call_address) void *call_address(void) { return call; }

/* An exception gives -1. With sound input, that is a lack of memory. */
#define ENTRY(name)                                                                            \
    int kernel_##name(int64_t *, void **, int64_t);                                            \
    EXPORT(name) int entry_##name(void) {                                                      \
        int64_t result;                                                                        \
        void *exception;                                                                       \
        return kernel_##name(&result, &exception, (uintptr_t)call) ? -1 : result;              \
    }
ENTRIES

#ifdef HOST_PRODUCTS
__attribute__((import_module("host"), import_name("products"))) void
products(const float *, int, int, int, const float *, int, const uint8_t *, int, float *, float);
#else
#include "products.c"
#endif

int kafa_products(const float *layer, int blocks, int size, int lanes, const float *inputs,
                  int width, const uint8_t *rows, int num_rows, float *outputs, float floor) {
    products(layer, blocks, size, lanes, inputs, width, rows, num_rows, outputs, floor);
    return 0;
}

/* What the engine's C needs of a WebAssembly runtime. wasm2c's own would map memory and handle
 * signals, which a game's process must be spared, so every access is checked in plain code.
 */

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "kafa_bot.c needs a little-endian machine."
#endif
#if defined(__GNUC__)
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#pragma GCC diagnostic ignored "-Wunused-function"
#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wunused-variable"
#pragma GCC diagnostic ignored "-Wunused-const-variable"
#pragma GCC diagnostic ignored "-Wunused-but-set-variable"
#pragma GCC diagnostic ignored "-Wunused-label"
#pragma GCC diagnostic ignored "-Wunused-value"
#else
#define LIKELY(condition) (condition)
#define UNLIKELY(condition) (condition)
#endif
#ifndef __has_builtin
#define __has_builtin(name) 0
#endif

typedef struct {
    uint8_t *data;
    uint64_t size, pages, capacity;
} wasm_rt_memory_t;

typedef const char *wasm_rt_func_type_t;
typedef void (*wasm_rt_function_ptr_t)(void);
typedef struct { void *unused; } wasm_rt_tailcallee_t;
typedef void *wasm_rt_externref_t;
typedef struct {
    wasm_rt_func_type_t func_type;
    wasm_rt_function_ptr_t func;
    wasm_rt_tailcallee_t func_tailcallee;
    void *module_instance;
} wasm_rt_funcref_t;
typedef struct { wasm_rt_funcref_t *data, own[8]; uint32_t size; } wasm_rt_funcref_table_t;
typedef struct { wasm_rt_externref_t *data; uint32_t size; } wasm_rt_externref_table_t;

enum { PAGE_BYTES = 1 << 16, MOST_PAGES = 1 << 13 };

#define wasm_rt_memcpy memcpy
#define wasm_rt_is_initialized() true
#define wasm_rt_funcref_null_value ((wasm_rt_funcref_t){0})
#define wasm_rt_externref_null_value NULL
/* The engine checks all that it is given, so only a fault of its own could bring this about. */
#define wasm_rt_trap(cause) abort()
#define wasm_rt_allocate_funcref_table(table, used, most) ((table)->data = (table)->own, (table)->size = used)
#define wasm_rt_free_funcref_table(table)
/* kafa_create has made room for the first pages. */
#define wasm_rt_allocate_memory(memory, first, most, is_64, page_bytes) wasm_rt_grow_memory(memory, first)
#define wasm_rt_free_memory(memory) free((memory)->data)

static uint64_t wasm_rt_grow_memory(wasm_rt_memory_t *memory, uint64_t more) {
    uint64_t before = memory->pages, size = (before + more) * PAGE_BYTES;
    if (before + more > MOST_PAGES) return UINT64_MAX;
    if (size > memory->capacity) {
        uint8_t *data = (uint8_t *)calloc((size_t)(size + size / 2), 1);
        if (!data) return UINT64_MAX;
        memcpy(data, memory->data, (size_t)memory->size);
        free(memory->data);
        memory->data = data, memory->capacity = size + size / 2;
    }
    memory->pages += more, memory->size = size;
    return before;
}

/* Linked into a Lua interpreter, this stands in front of malloc. It counts the blocks that pgev and
 * libpq hold, and fails a chosen allocation of pgev's. */
#include <errno.h>
#include <lauxlib.h>
#include <link.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifdef __SANITIZE_ADDRESS__
#define REAL(name) __interceptor_##name
#else
#define REAL(name) __libc_##name
#endif
void *REAL(malloc)(size_t size);
void *REAL(calloc)(size_t count, size_t size);
void *REAL(realloc)(void *block, size_t size);
void REAL(free)(void *block);

/* The dynamic loader allocates before the sanitizer is ready. */
#define EARLY __attribute__((no_sanitize("address", "undefined")))
#define CALLER ((uintptr_t)__builtin_return_address(0))

enum {
    MAX_LIBRARIES = 8,
    MAX_BLOCKS = 1 << 16
};

typedef struct library {
    uintptr_t start, end;
    bool may_fail;
} library;

static library libraries[MAX_LIBRARIES];
static size_t library_count;
static void *blocks[MAX_BLOCKS];
static size_t block_count;
static bool starving;
static lua_Integer before_failure;
static double famine_ms, famine_ends;

EARLY static const library *library_at(uintptr_t caller) {
    for (size_t i = 0; i < library_count; i++)
        if (caller >= libraries[i].start && caller < libraries[i].end)
            return &libraries[i];
    return NULL;
}

EARLY static bool fails(uintptr_t caller) {
    const library *owner = library_at(caller);
    if (!starving || !owner || !owner->may_fail)
        return false;
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC, &clock);
    double now = (double)clock.tv_sec * 1e3 + (double)clock.tv_nsec / 1e6;
    if (before_failure-- == 0)
        famine_ends = now + famine_ms;
    else if (before_failure >= 0 || now >= famine_ends)
        return false;
    errno = ENOMEM;
    return true;
}

EARLY static void *remember(void *block, uintptr_t caller) {
    if (block && library_at(caller)) {
        if (block_count == MAX_BLOCKS)
            abort();
        blocks[block_count++] = block;
    }
    return block;
}

EARLY static void forget(const void *block) {
    for (size_t i = block_count; i-- > 0;)
        if (blocks[i] == block) {
            blocks[i] = blocks[--block_count];
            return;
        }
}

EARLY void *malloc(size_t size) {
    return fails(CALLER) ? NULL : remember(REAL(malloc)(size), CALLER);
}

EARLY void *calloc(size_t count, size_t size) {
    return fails(CALLER) ? NULL : remember(REAL(calloc)(count, size), CALLER);
}

EARLY void *realloc(void *block, size_t size) {
    if (fails(CALLER))
        return NULL;
    forget(block);
    return remember(REAL(realloc)(block, size), CALLER);
}

EARLY void free(void *block) {
    forget(block);
    REAL(free)(block);
}

EARLY static char *copy_text(const char *text, size_t size, uintptr_t caller) {
    char *copy = fails(caller) ? NULL : remember(REAL(calloc)(size + 1, 1), caller);
    return copy ? memcpy(copy, text, size) : NULL;
}

EARLY char *strdup(const char *text) {
    return copy_text(text, strlen(text), CALLER);
}

EARLY char *strndup(const char *text, size_t size) {
    return copy_text(text, strnlen(text, size), CALLER);
}

static int add_library(struct dl_phdr_info *info, size_t size, void *data) {
    (void)size;
    (void)data;
    bool ours = strstr(info->dlpi_name, "/libpgev.so") || strstr(info->dlpi_name, "/src/lua/");
    if (!ours && !strstr(info->dlpi_name, "/libpq.so"))
        return 0;
    for (size_t i = 0; i < info->dlpi_phnum && library_count < MAX_LIBRARIES; i++) {
        const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
        uintptr_t start = info->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X)
            libraries[library_count++] = (library){start, start + segment->p_memsz, ours};
    }
    return 0;
}

/* starve(n, ms?): the nth allocation from now fails, and all that follow within ms. */
static int allocator_starve(lua_State *L) {
    before_failure = luaL_checkinteger(L, 1) - 1;
    famine_ms = luaL_optnumber(L, 2, 0);
    starving = true;
    return 0;
}

/* feed(): ends that, and tells whether the allocation was reached. */
static int allocator_feed(lua_State *L) {
    starving = false;
    lua_pushboolean(L, before_failure < 0);
    return 1;
}

static int allocator_blocks(lua_State *L) {
    lua_pushinteger(L, (lua_Integer)block_count);
    return 1;
}

/* Open this once pgev is loaded. */
int luaopen_allocator(lua_State *L) {
    static const luaL_Reg functions[] = {{"starve", allocator_starve},
                                         {"feed", allocator_feed},
                                         {"blocks", allocator_blocks},
                                         {NULL, NULL}};
    dl_iterate_phdr(add_library, NULL);
    luaL_newlib(L, functions);
    return 1;
}

#include "worker.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <uthash.h>
#include <utlist.h>

enum {
    NGX_OK = 0,
    NGX_AGAIN = -2
};

/* The start of ngx_http_cleanup_t. */
typedef struct cleanup {
    void (*handler)(void *data);
    void *data;
} cleanup;

/* nginx and ngx_lua export these, but install no headers. Weak, since plain LuaJIT has none. */
#define FROM_NGINX extern __attribute__((weak, visibility("default")))
FROM_NGINX void *ngx_cycle;
FROM_NGINX intptr_t ngx_add_channel_event(void *cycle, int fd, intptr_t event,
                                          void (*handler)(void *event));
FROM_NGINX cleanup *ngx_http_cleanup_add(void *r, size_t size);
FROM_NGINX void *ngx_http_lua_get_request(lua_State *L);
FROM_NGINX int ngx_http_lua_ffi_sema_new(void **semaphore, int count, char **error);
FROM_NGINX void ngx_http_lua_ffi_sema_gc(void *semaphore);
FROM_NGINX int ngx_http_lua_ffi_sema_post(void *semaphore, int count);
FROM_NGINX int ngx_http_lua_ffi_sema_wait(void *r, void *semaphore, int ms, char *error,
                                          size_t *size);

/* One for each request, so that a timer that connects for ever does not pile up cleanups. */
typedef struct request {
    void *r;
    tenant *tenants;
    UT_hash_handle hh;
} request;

/* Reused, since ngx_lua still reads a semaphore after the request that it woke has ended. */
typedef struct waker {
    void *semaphore;
    struct waker *next;
} waker;

/* nginx cannot stop watching a channel, so this outlives Lua states, which with lua_code_cache off
 * last for one request. */
static struct {
    pgev_loop *loop;
    request *requests;
    waker *spare_wakers;
} worker;

/* ---- The loop ---- */

static void on_readable(void *event) {
    (void)event;
    pgev_loop_step(worker.loop);
}

pgev_loop *worker_loop(void) {
    if (worker.loop || !ngx_http_lua_get_request)
        return worker.loop;
    pgev_loop *loop = pgev_loop_new(NULL);
    int fd = loop ? pgev_loop_fd(loop) : -1;
    if (fd >= 0 &&
        ngx_add_channel_event(ngx_cycle, fd, EPOLLIN | EPOLLRDHUP, on_readable) == NGX_OK)
        worker.loop = loop;
    else
        pgev_loop_free(loop);
    return worker.loop;
}

/* Lua has freed the pools by now. This sends the cancel requests for what they had in flight. */
__attribute__((destructor)) static void on_worker_exit(void) {
    pgev_loop_free(worker.loop);
}

/* ---- Requests ---- */

static void on_request_end(void *data) {
    request *ended = data;
    while (ended->tenants)
        ended->tenants->evict(ended->tenants);
    HASH_DEL(worker.requests, ended);
}

static request *request_of(void *r) {
    request *found;
    HASH_FIND_PTR(worker.requests, &r, found);
    if (found)
        return found;
    cleanup *at_end = ngx_http_cleanup_add(r, sizeof *found);
    if (!at_end)
        return NULL;
    found = at_end->data;
    *found = (request){.r = r};
    HASH_ADD_PTR(worker.requests, r, found);
    if (!found->hh.tbl)
        return NULL;
    at_end->handler = on_request_end;
    return found;
}

static waker *take_waker(void) {
    waker *w = worker.spare_wakers;
    if (w) {
        worker.spare_wakers = w->next;
        return w;
    }
    char *error;
    w = malloc(sizeof *w);
    if (w && ngx_http_lua_ffi_sema_new(&w->semaphore, 0, &error) == NGX_OK)
        return w;
    free(w);
    return NULL;
}

void worker_free_spares(void) {
    for (waker *w; (w = worker.spare_wakers); free(w)) {
        worker.spare_wakers = w->next;
        ngx_http_lua_ffi_sema_gc(w->semaphore);
    }
}

bool tenant_join(tenant *t, lua_State *L) {
    request *current = request_of(ngx_http_lua_get_request(L));
    if (!current || !(t->waker = take_waker()))
        return false;
    t->request = current;
    DL_APPEND(current->tenants, t);
    return true;
}

void tenant_leave(tenant *t) {
    if (!t->request)
        return;
    DL_DELETE(t->request->tenants, t);
    LL_PREPEND(worker.spare_wakers, t->waker);
    t->request = NULL;
    t->waker = NULL;
}

bool tenant_is_current(const tenant *t, lua_State *L) {
    return t->request && t->request->r == ngx_http_lua_get_request(L);
}

bool tenant_suspend(tenant *t) {
    char error[128];
    size_t size = sizeof error;
    int status;
    do /* NGX_OK uses up a wake that was meant for a coroutine that has been killed */
        status =
            ngx_http_lua_ffi_sema_wait(t->request->r, t->waker->semaphore, INT_MAX, error, &size);
    while (status == NGX_OK);
    return status == NGX_AGAIN;
}

void tenant_wake(tenant *t) {
    ngx_http_lua_ffi_sema_post(t->waker->semaphore, 1);
}

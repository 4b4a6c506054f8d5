/* The calls that send notifications, and subscribe to them. */
#include "listen/subscription.h"
#include "pool/pool.h"

enum {
    PAYLOAD_LIMIT = 8000
};

pgev_call *pgev_notify(pgev_pool *pool, const char *name, const char *payload,
                       const pgev_options *options) {
    static const char too_long[] = "a notification's payload must be shorter than 8000 bytes";
    const char *why =
        payload && strlen(payload) >= PAYLOAD_LIMIT ? too_long : listener_channel_fault(name);
    const pgev_value as_is = {.kind = PGEV_TAGGED}; /* not for the encode hook */
    pgev_value params[] = {pgev_list(2), as_is, pgev_text(name), as_is,
                           pgev_text(payload ? payload : "")};
    if (why) {
        params[0] = pgev_text(why);
        params[0].kind = PGEV_UNFIT;
    }
    return pgev_query(pool, "SELECT pg_notify($1, $2)", params, options);
}

pgev_call *pgev_listen(pgev_pool *pool, const char *name, const pgev_listener *settings,
                       const pgev_options *options) {
    return subscription_open(&pool->listener, name, settings, options);
}

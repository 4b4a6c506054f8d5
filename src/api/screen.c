#include "api/screen.h"

#include "base/error.h"

static const char *why_not_here(const pgev_call *call, const sql_scan *scan) {
    if (scan->flags & SQL_TRANSACTION && call->in_transaction)
        return "transaction control is forbidden inside a transaction: return from its body, or "
               "use tx:transaction, tx:commit or tx:rollback";
    if (call->kind->send)
        return NULL;
    if (!call->lease && scan->refusal)
        return scan->refusal;
    if (scan->flags & (SQL_COPY_IN | SQL_COPY_OUT))
        return "COPY with STDIN or STDOUT needs copy_from, copy_to or copy_rows";
    if (scan->flags & SQL_TRANSACTION && call->count > 1)
        return "a batch is one transaction, so transaction control is forbidden in it";
    return NULL;
}

pgev_error *screen_statement(pgev_call *call, const sql_scan *scan) {
    const char *why = why_not_here(call, scan);
    call_add_sql_flags(call, scan->flags);
    return why ? error_new(PGEV_E_MISUSE, "%s", why) : NULL;
}

pgev_error *screen_verbatim(pgev_call *call, const char *sql) {
    sql_scan scan;
    pgev_error *error = sql_scan_text(sql, SQL_VERBATIM, &scan);
    if (error)
        return error;
    error = screen_statement(call, &scan);
    sql_scan_free(&scan);
    return error;
}

pgev_error *screen_text(pgev_call *call, const char *sql, buf *copy) {
    buf_text(copy, sql);
    return buf_string(copy) ? screen_verbatim(call, sql) : error_no_memory();
}

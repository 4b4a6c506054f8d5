/* Linked into a copy of the Lua module with --wrap, this makes the catalog walk call every function
 * harmless: bodies are not read, and no built-in has an effect. */
#include "catalog/built_ins.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
void __real_sql_visit_effects(const char *sql, sql_kind kind, const effects_visitor *visitor);
void __wrap_sql_visit_effects(const char *sql, sql_kind kind, const effects_visitor *visitor);
unsigned __wrap_built_in_effects(const char *name, char volatility, char parallel, bool is_core,
                                 unsigned arguments);

void __wrap_sql_visit_effects(const char *sql, sql_kind kind, const effects_visitor *visitor) {
    if (kind == SQL_STATEMENT)
        __real_sql_visit_effects(sql, kind, visitor);
}

unsigned __wrap_built_in_effects(const char *name, char volatility, char parallel, bool is_core,
                                 unsigned arguments) {
    (void)name, (void)volatility, (void)parallel, (void)is_core, (void)arguments;
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

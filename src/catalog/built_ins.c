#include "catalog/built_ins.h"

#include <strings.h>

#include "sql/token.h"

enum {
    NAMES_STEADY_SETTING = 1, /* one that is the same in company and alone */
    SETS_OWN_LOCALLY = 2      /* one of the application's own, for the transaction */
};

/* The catalog marks all of these volatile or stable, which says too much or too little. */
static const char VARYING[] =
    "array_sample array_shuffle clock_timestamp gen_random_bytes gen_random_uuid gen_salt "
    "moddatetime pg_sleep pg_sleep_for pg_sleep_until random random_normal "
    "suppress_redundant_updates_trigger timeofday tsvector_update_trigger "
    "tsvector_update_trigger_column uuid_generate_v1 uuid_generate_v1mc uuid_generate_v4 uuidv4 "
    "uuidv7";
static const char ENDING_WITH_THE_TRANSACTION[] =
    "pg_advisory_xact_lock pg_advisory_xact_lock_shared pg_notify pg_try_advisory_xact_lock "
    "pg_try_advisory_xact_lock_shared";
/* A group's transaction starts while each of its calls is waiting, so its time suits them all. */
static const char CLOCKS[] = "age now statement_timestamp transaction_timestamp";

unsigned built_in_arguments(const call_arguments *arguments) {
    const char *setting = arguments->first;
    if (!setting || !strcasecmp(setting, "statement_timeout") || !strcasecmp(setting, "jit"))
        return 0; /* the guard sets those two */
    return NAMES_STEADY_SETTING |
           (strchr(setting, '.') && arguments->ends_with_true ? SETS_OWN_LOCALLY : 0u);
}

unsigned built_in_effects(const char *name, char volatility, char parallel, bool is_core,
                          unsigned arguments) {
    token word = token_read(name);
    if (volatility == 'i' || (volatility == 's' && token_in(&word, CLOCKS)))
        return 0;
    if (token_is(&word, "current_setting"))
        return arguments & NAMES_STEADY_SETTING ? 0 : EFFECT_OPAQUE;
    if (token_is(&word, "set_config"))
        return arguments & SETS_OWN_LOCALLY ? EFFECT_OWN_TRANSACTION : EFFECT_OPAQUE;
    if (token_is(&word, "nextval"))
        return EFFECT_VARIES | EFFECT_SEQUENCE;
    if (token_in(&word, "currval lastval"))
        return EFFECT_OPAQUE | EFFECT_RECALLS;
    if (token_is(&word, "pg_column_size")) /* a merged read's parameter has a shorter header */
        return EFFECT_UNMERGEABLE;
    if (token_in(&word, VARYING))
        return EFFECT_VARIES;
    if (token_in(&word, ENDING_WITH_THE_TRANSACTION))
        return EFFECT_OWN_TRANSACTION;
    /* table_to_xml and its kin read relations that they are given as values. pg_settings would
     * show the guard. */
    if (volatility == 'v' || strstr(name, "_to_xml") || token_is(&word, "pg_show_all_settings"))
        return EFFECT_OPAQUE;
    /* A stable function that a parallel worker may not run looks at the transaction's own state,
     * as txid_current does. Extensions seldom mark theirs. */
    return is_core && parallel != 's' ? EFFECT_OWN_TRANSACTION : 0;
}

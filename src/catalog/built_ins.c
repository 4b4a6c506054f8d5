#include "catalog/built_ins.h"

#include "sql/effects.h"
#include "sql/token.h"

/* The catalog marks all of these volatile or stable, which says too much or too little.
 * pg_column_size varies with its company: a merged read's parameter has a shorter header. */
static const char VARYING[] =
    "age array_sample array_shuffle clock_timestamp gen_random_bytes gen_random_uuid gen_salt "
    "moddatetime nextval now pg_column_size pg_sleep pg_sleep_for pg_sleep_until random "
    "random_normal statement_timestamp suppress_redundant_updates_trigger timeofday "
    "transaction_timestamp tsvector_update_trigger tsvector_update_trigger_column "
    "uuid_generate_v1 uuid_generate_v1mc uuid_generate_v4 uuidv4 uuidv7";
static const char ENDING_WITH_THE_TRANSACTION[] =
    "pg_advisory_xact_lock pg_advisory_xact_lock_shared pg_notify pg_try_advisory_xact_lock "
    "pg_try_advisory_xact_lock_shared set_config";

unsigned built_in_effects(const char *name, char volatility, char parallel, bool is_core) {
    if (volatility == 'i')
        return 0;
    token word = token_read(name);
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

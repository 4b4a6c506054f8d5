#include "sql/words.h"

const char OPERATOR_WORDS[] =
    "all and any array asymmetric between both case distinct else for from having ilike in is "
    "leading like limit not offset on or placing returning select some symmetric then to trailing "
    "using variadic when where";

const char SESSION_LOCK_FUNCTIONS[] =
    "pg_advisory_lock pg_advisory_lock_shared pg_advisory_unlock pg_advisory_unlock_all "
    "pg_advisory_unlock_shared pg_try_advisory_lock pg_try_advisory_lock_shared";

const char SESSION_FUNCTIONS[] = "dblink_connect dblink_connect_u set_limit setseed";

const char PARSER_SETTINGS[] =
    "array_nulls authorization backslash_quote client_encoding datestyle intervalstyle "
    "lc_monetary names role schema search_path session_authorization standard_conforming_strings "
    "time timezone timezone_abbreviations transform_null_equals xmloption";

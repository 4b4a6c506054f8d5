#include "sql/words.h"

const char OPERATOR_WORDS[] =
    "all and any array asymmetric between both case distinct else for from having ilike in is "
    "leading like limit not offset on or placing returning select some symmetric then to trailing "
    "using variadic when where";

const char SYNTAX_WORDS[] =
    "as bit cast char character coalesce cube dec decimal except exists extract first float "
    "greatest group grouping insert intersect interval join lateral least materialized next "
    "normalize nullif numeric only overlaps overlay position rollup row set sets substring time "
    "timestamp timestamptz trim union values varbit varchar varying zone";

const char PURE_FUNCTIONS[] =
    "abs acos array_agg array_append array_cat array_dims array_fill array_length array_lower "
    "array_ndims array_position array_positions array_prepend array_remove array_replace "
    "array_to_json array_to_string array_upper ascii asin atan atan2 avg bit_and bit_count "
    "bit_length bit_or bit_xor bool_and bool_or box btrim cardinality cbrt ceil ceiling "
    "char_length character_length chr circle concat concat_ws convert_from convert_to corr cos "
    "cot count covar_pop covar_samp cume_dist date date_bin date_part date_trunc daterange decode "
    "degrees dense_rank div encode every exp first_value float4 float8 floor format gcd "
    "generate_series generate_subscripts get_bit get_byte hashtext host initcap int2 int4 "
    "int4range int8 int8range isempty isfinite json_agg json_array_elements "
    "json_array_elements_text json_array_length json_build_array json_build_object json_each "
    "json_each_text json_extract_path json_extract_path_text json_object json_object_agg "
    "json_object_keys json_populate_record json_populate_recordset json_strip_nulls "
    "json_to_record json_to_recordset json_typeof jsonb_agg jsonb_array_elements "
    "jsonb_array_elements_text jsonb_array_length jsonb_build_array jsonb_build_object jsonb_each "
    "jsonb_each_text jsonb_exists jsonb_exists_all jsonb_exists_any jsonb_extract_path "
    "jsonb_extract_path_text jsonb_insert jsonb_object jsonb_object_agg jsonb_object_keys "
    "jsonb_path_exists jsonb_path_match jsonb_path_query jsonb_path_query_array "
    "jsonb_path_query_first jsonb_populate_record jsonb_populate_recordset jsonb_pretty jsonb_set "
    "jsonb_set_lax jsonb_strip_nulls jsonb_to_record jsonb_to_recordset jsonb_typeof justify_days "
    "justify_hours justify_interval lag last_value lcm lead left length ln log log10 lower "
    "lower_inc lower_inf lpad ltrim make_date make_interval make_time make_timestamp "
    "make_timestamptz max md5 min mod mode nth_value ntile num_nonnulls num_nulls numrange "
    "octet_length percent_rank percentile_cont percentile_disc pg_typeof phraseto_tsquery pi "
    "plainto_tsquery point pow power quote_ident quote_literal quote_nullable radians range_agg "
    "rank regexp_count regexp_like regexp_match regexp_matches regexp_replace "
    "regexp_split_to_array regexp_split_to_table regexp_substr repeat replace reverse right round "
    "row_number row_to_json rpad rtrim scale set_bit set_byte setweight sha224 sha256 sha384 "
    "sha512 sign sin split_part sqrt starts_with stddev stddev_pop stddev_samp string_agg "
    "string_to_array string_to_table strpos substr sum tan text timezone to_char to_date to_hex "
    "to_json to_jsonb to_number to_timestamp to_tsquery to_tsvector translate trim_array "
    "trim_scale trunc ts_headline ts_rank ts_rank_cd tsrange tstzrange unnest upper upper_inc "
    "upper_inf var_pop var_samp variance websearch_to_tsquery width_bucket";

const char HARMLESS_FUNCTIONS[] =
    "age clock_timestamp current_database current_schema current_setting current_time "
    "current_timestamp gen_random_uuid localtime localtimestamp nextval now pg_advisory_xact_lock "
    "pg_advisory_xact_lock_shared pg_backend_pid pg_current_xact_id pg_notify pg_sleep "
    "pg_sleep_for pg_sleep_until pg_try_advisory_xact_lock pg_try_advisory_xact_lock_shared "
    "random statement_timestamp timeofday transaction_timestamp txid_current uuidv4 uuidv7 "
    "version";

const char IMPURE_WORDS[] =
    "current_catalog current_date current_role current_schema current_time current_timestamp "
    "current_user delete insert localtime localtimestamp merge session_user share system_user "
    "update user";

const char SESSION_LOCK_FUNCTIONS[] =
    "pg_advisory_lock pg_advisory_lock_shared pg_advisory_unlock pg_advisory_unlock_all "
    "pg_advisory_unlock_shared pg_try_advisory_lock pg_try_advisory_lock_shared";

const char SESSION_FUNCTIONS[] = "dblink_connect dblink_connect_u set_limit setseed";

const char PARSER_SETTINGS[] =
    "array_nulls authorization backslash_quote client_encoding datestyle intervalstyle "
    "lc_monetary names role schema search_path session_authorization standard_conforming_strings "
    "time timezone timezone_abbreviations transform_null_equals xmloption";

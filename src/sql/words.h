/* What the scanner knows of PostgreSQL's vocabulary, as sorted lists for token_in. */
#ifndef PGEV_SQL_WORDS_H
#define PGEV_SQL_WORDS_H

/* Keywords that an expression may follow. None can name a column. */
extern const char OPERATOR_WORDS[];
extern const char SESSION_LOCK_FUNCTIONS[];
/* Other functions that leave state in the session. */
extern const char SESSION_FUNCTIONS[];
/* Settings, as SET or set_config spells them, that change how a statement is parsed. */
extern const char PARSER_SETTINGS[];

#endif

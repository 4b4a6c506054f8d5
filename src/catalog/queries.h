/* The SQL with which pgev reads the catalog. None of it locks a table of the user's.
 *
 * A stamp is a sum over the row versions that describe a set of objects, so that any DDL on them
 * changes it, and VACUUM and ANALYZE do not. The shape stamp covers what decides a statement's
 * parameter types. The full stamp also covers what decides its class. */
#ifndef PGEV_CATALOG_QUERIES_H
#define PGEV_CATALOG_QUERIES_H

/* All are text. The checks take a prefix of these, then the stamp that they expect. */
typedef enum walk_param {
    PARAM_NAMED_RELATIONS, /* those in the statement's own text, and of composite types */
    PARAM_FUNCTIONS,
    SHAPE_PARAMS,
    PARAM_RELATIONS = SHAPE_PARAMS,
    PARAM_TYPES,
    FULL_PARAMS,
    PARAM_NAMES = FULL_PARAMS, /* one for each name_use, in its order */
    PARAM_EFFECTS = PARAM_NAMES + 5,
    WALK_PARAMS
} walk_param;

/* The first cell of each row of the walk. The others are an OID, a label and a text. */
typedef enum walk_row {
    ROW_RELATION = 'r', /* these three are reached */
    ROW_FUNCTION = 'f',
    ROW_TYPE = 't',
    ROW_COMPOSITE = 'o',  /* the relation that has a reached type's fields */
    ROW_ARRAY_TYPE = 'a', /* the text is the OID of that type's array */
    ROW_DOMAIN = 'd',
    ROW_EFFECTS = 'e', /* in place of the OID */
    ROW_TREE = 'x',    /* the text is a pg_node_tree */
    ROW_BODY = 'b',
    ROW_SCHEMAS = 'n',   /* the text names schemas that a function searches */
    ROW_BUILT_IN = 'i',  /* a function in C: the label is its name, the text its volatility and
                            parallel safety */
    ROW_REFERENCE = 'c', /* the text is a call of the function, or NULL if none can be written */
    ROW_STAMPS = 's'     /* the label is the shape stamp, and the text the full one */
} walk_row;

/* One step of a walk: all that the objects and names given lead to directly. */
extern const char WALK_QUERY[];
/* These fail with CHECK_SQLSTATE if the stamp has changed. */
extern const char SHAPE_CHECK[], FULL_CHECK[];
#define CHECK_SQLSTATE "42704"

#endif

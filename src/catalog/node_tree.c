#include "catalog/node_tree.h"

#include <stdlib.h>

#include "sql/effects.h"

enum {
    SET_CONFIG_OID = 2078,
    LAST_CLOCK_FUNCTION = 8 /* of SQLValueFunctionOp; those after it name the user or the schema */
};

/* Fields that hold an OID, with the space that follows each. */
static const struct {
    const char *field;
    walk_param set;
} objects[] = {
    {":funcid ", PARAM_FUNCTIONS},     {":opfuncid ", PARAM_FUNCTIONS},
    {":aggfnoid ", PARAM_FUNCTIONS},   {":winfnoid ", PARAM_FUNCTIONS},
    {":relid ", PARAM_RELATIONS},      {":resulttype ", PARAM_TYPES},
    {":consttype ", PARAM_TYPES},      {":row_typeid ", PARAM_TYPES},
    {":funcresulttype ", PARAM_TYPES}, {":typid ", PARAM_TYPES},
};

static const struct {
    const char *text;
    unsigned effects;
    const char *cause;
} markers[] = {
    {":commandType 2", EFFECT_UPDATES | EFFECT_UPDATES_ANY, "UPDATE"},
    {":commandType 3", EFFECT_INSERTS, "INSERT"},
    {":commandType 4", EFFECT_DELETES, "DELETE"},
    {":commandType 5", EFFECT_WRITES | EFFECT_UPDATES_ANY, "MERGE"},
    {"{ONCONFLICTEXPR", EFFECT_UPDATES | EFFECT_UPDATES_ANY, "ON CONFLICT"},
    {":hasForUpdate true", EFFECT_LOCKS_ROWS, "a row lock"},
    {"{TABLESAMPLECLAUSE", EFFECT_VARIES, "TABLESAMPLE"},
    {"{NOTIFYSTMT", EFFECT_OWN_TRANSACTION, "NOTIFY"},
};

static const char *after(const char *text, const char *prefix) {
    size_t size = strlen(prefix);
    return text[1] == prefix[1] && strncmp(text, prefix, size) == 0 ? text + size : NULL;
}

/* A name in the tree has its spaces escaped, so none can pass for a field. */
void node_tree_visit(const char *tree, const node_tree_visitor *v) {
    for (const char *at = tree, *rest; (at = strpbrk(at, ":{")); at++) {
        for (size_t i = 0; i < sizeof objects / sizeof *objects; i++) {
            if (!(rest = after(at, objects[i].field)))
                continue;
            Oid oid = (Oid)strtoul(rest, NULL, 10);
            v->object(v->data, objects[i].set, oid);
            if (objects[i].set == PARAM_FUNCTIONS && oid == SET_CONFIG_OID)
                v->effect(v->data, EFFECT_OPAQUE | EFFECT_SESSION, "set_config");
        }
        for (size_t i = 0; i < sizeof markers / sizeof *markers; i++)
            if (after(at, markers[i].text))
                v->effect(v->data, markers[i].effects, markers[i].cause);
        if ((rest = after(at, "{SQLVALUEFUNCTION :op ")) &&
            strtol(rest, NULL, 10) <= LAST_CLOCK_FUNCTION)
            v->effect(v->data, EFFECT_VARIES, "the clock");
    }
}

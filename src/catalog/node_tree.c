#include "catalog/node_tree.h"

#include <stdlib.h>

enum {
    VARLENA_HEADER = 4
};

/* Fields that hold an OID, with the space that follows each. */
static const struct {
    const char *field;
    entry_kind kind;
} objects[] = {
    {":funcid ", ENTRY_FUNCTION},     {":opfuncid ", ENTRY_FUNCTION},
    {":aggfnoid ", ENTRY_FUNCTION},   {":winfnoid ", ENTRY_FUNCTION},
    {":relid ", ENTRY_RELATION},      {":resulttype ", ENTRY_TYPE},
    {":consttype ", ENTRY_TYPE},      {":row_typeid ", ENTRY_TYPE},
    {":funcresulttype ", ENTRY_TYPE}, {":typid ", ENTRY_TYPE},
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

/* ---- A call's arguments ---- */

/* Gives how many bytes a constant of that type has; 0 for any other node, or for too many. */
static size_t read_constant(const char *node, const char *head, char bytes[NAME_SIZE]) {
    const char *at = after(node, head) ? strpbrk(node, "[}") : NULL;
    size_t size = 0;
    if (!at || *at++ != '[')
        return 0;
    for (char *end; size < NAME_SIZE; at = end, size++) {
        bytes[size] = (char)strtol(at, &end, 10);
        if (end == at)
            return size;
    }
    return 0;
}

static const char *last_in_list(const char *first) {
    const char *last = first;
    int depth = 0;
    for (const char *at = first; *at && (depth || *at != ')'); at += *at == '\\' && at[1] ? 2 : 1) {
        last = *at == '{' && !depth ? at : last;
        depth += (*at == '{') - (*at == '}');
    }
    return last;
}

/* fields are the rest of a FUNCEXPR's, of which only the arguments have nodes. */
static call_arguments read_arguments(const char *fields, char text[NAME_SIZE]) {
    const char *first = strpbrk(fields, "{}");
    char truth[NAME_SIZE];
    if (!first || read_constant(first, "{CONST :consttype 25 ", text) <= VARLENA_HEADER)
        return (call_arguments){0};
    bool is_true = read_constant(last_in_list(first), "{CONST :consttype 16 ", truth) && *truth;
    return (call_arguments){text + VARLENA_HEADER, is_true};
}

/* ---- The tree ---- */

/* A name in the tree has its spaces escaped, so none can pass for a field. */
void node_tree_visit(const char *tree, const node_tree_visitor *v) {
    for (const char *at = tree, *rest; (at = strpbrk(at, ":{")); at++) {
        for (size_t i = 0; i < sizeof objects / sizeof *objects; i++) {
            if (!(rest = after(at, objects[i].field)))
                continue;
            char text[NAME_SIZE];
            call_arguments arguments =
                after(at, ":funcid ") ? read_arguments(rest, text) : (call_arguments){0};
            v->object(v->data, objects[i].kind, (Oid)strtoul(rest, NULL, 10), &arguments);
        }
        for (size_t i = 0; i < sizeof markers / sizeof *markers; i++)
            if (after(at, markers[i].text))
                v->effect(v->data, markers[i].effects, markers[i].cause);
    }
}

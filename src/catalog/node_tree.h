/* Reads an expression as the server stores it, such as a view's or a default's. Unlike its SQL,
 * that names each object by its OID, and can be had without a lock. */
#ifndef PGEV_CATALOG_NODE_TREE_H
#define PGEV_CATALOG_NODE_TREE_H

#include "catalog/entry.h"

enum {
    /* The format is the server's own, and a later one may have fields that this does not know. */
    NEWEST_KNOWN_SERVER = 189999
};

typedef struct node_tree_visitor {
    void (*object)(void *data, entry_kind kind, Oid oid, const call_arguments *arguments);
    void (*effect)(void *data, unsigned effects, const char *cause);
    void *data;
} node_tree_visitor;

/* tree is the text of a pg_node_tree. */
void node_tree_visit(const char *tree, const node_tree_visitor *visitor);

#endif

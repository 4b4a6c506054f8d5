/* Circular intrusive lists. Unlike sys/queue.h's, a node leaves without knowing its list, so the
 * list that something is on can be its whole state. */
#ifndef PGEV_BASE_LIST_H
#define PGEV_BASE_LIST_H

#include <stdbool.h>
#include <stddef.h>

#define OWNER(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* Both a list's head and a node. A node that is on no list is an empty list. */
typedef struct list {
    struct list *next, *prev;
} list;

/* The body may remove node, but no other. */
#define LIST_EACH(node, head)                                                      \
    for (list *node = (head)->next, *node##_next = (node)->next; (node) != (head); \
         (node) = node##_next, node##_next = (node)->next)

static inline void list_init(list *head) {
    head->next = head->prev = head;
}

static inline bool list_empty(const list *head) {
    return head->next == head;
}

static inline void list_remove(list *node) {
    node->prev->next = node->next;
    node->next->prev = node->prev;
    list_init(node);
}

/* Takes the first node off a list that has one. */
static inline list *list_pop(list *head) {
    list *node = head->next;
    head->next = node->next;
    head->next->prev = head;
    list_init(node);
    return node;
}

/* Moves node, from whatever list it is on, to the end. */
static inline void list_append(list *head, list *node) {
    list_remove(node);
    node->prev = head->prev;
    node->next = head;
    head->prev->next = node;
    head->prev = node;
}

static inline void list_prepend(list *head, list *node) {
    list_remove(node);
    list_append(head->next, node);
}

#endif

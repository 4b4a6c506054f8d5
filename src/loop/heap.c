#include "loop/heap.h"

/* Joins two roots. On a tie the first stays on top. */
static loop_timer *meld(loop_timer *first, loop_timer *second) {
    if (!first || !second)
        return first ? first : second;
    loop_timer *top = second->at < first->at ? second : first;
    loop_timer *under = top == first ? second : first;
    under->before = top;
    under->sibling = top->child;
    if (top->child)
        top->child->before = under;
    top->child = under;
    return top;
}

static loop_timer *detach(loop_timer **siblings) {
    loop_timer *timer = *siblings;
    if (timer) {
        *siblings = timer->sibling;
        timer->sibling = timer->before = NULL;
    }
    return timer;
}

static loop_timer *meld_all(loop_timer *siblings) {
    loop_timer *pairs = NULL, *root = NULL;
    while (siblings) {
        loop_timer *newer = detach(&siblings);
        loop_timer *pair = meld(detach(&siblings), newer);
        pair->sibling = pairs;
        pairs = pair;
    }
    while (pairs)
        root = meld(root, detach(&pairs));
    return root;
}

void heap_insert(loop_timer **root, loop_timer *timer) {
    timer->child = timer->sibling = timer->before = NULL;
    *root = meld(*root, timer);
}

void heap_remove(loop_timer **root, loop_timer *timer) {
    loop_timer *children = meld_all(timer->child);
    if (timer == *root) {
        *root = children;
        return;
    }
    if (timer->before->child == timer)
        timer->before->child = timer->sibling;
    else
        timer->before->sibling = timer->sibling;
    if (timer->sibling)
        timer->sibling->before = timer->before;
    *root = meld(*root, children);
}

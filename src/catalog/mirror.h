/* The part of the catalog that a pool's statements use. It is read in batches, and a statement is
 * then classed from it with no query, so all that use the same names share one reading. This
 * module sends nothing itself. */
#ifndef PGEV_CATALOG_MIRROR_H
#define PGEV_CATALOG_MIRROR_H

#include "catalog/entry.h"

enum {
    /* Past this it starts afresh, which forgets what is no longer in use. */
    MOST_ENTRIES = 20000,
    KEPT_WORDINGS = 2048
};

/* What a sentinel can name. A call of an overloaded function may be ambiguous. */
typedef enum watching {
    WATCH_ALL,
    WATCH_RELATIONS,
    WATCH_NOTHING
} watching;

typedef struct mirror {
    entry *by_key;
    list known, wanted;
    size_t known_count, wanted_count;
    uint64_t edition;       /* goes up whenever it gains or loses entries */
    uint64_t first_edition; /* the earliest with no entry that has since changed */
    uint64_t marks;         /* for entry.reached and entry.assigned */
    bool in_demand;         /* some name has been missed often enough to be worth a reading */
    bool doubted;           /* a check has failed, and it is not yet known for which entries */
    watching watching;
    double checked; /* when all its stamps last held */
    double rent;    /* what checks have cost since its edition, which a sentinel would have saved */
    unsigned checked_wordings[KEPT_WORDINGS];
} mirror;

void mirror_init(mirror *m);
/* Counts every entry as changed, and leaves it empty. */
void mirror_clear(mirror *m);

/* These give the entry, known or not, or else a new one that is wanted. NULL with no memory. */
entry *mirror_name(mirror *m, const char *schema, const char *name);
entry *mirror_object(mirror *m, entry_kind kind, Oid oid);
/* NULL if it has none. */
entry *mirror_find_name(const mirror *m, const char *name);
/* A call could not be classed for lack of it. */
void mirror_note_miss(mirror *m, entry *e, unsigned times);
/* The array type of a type that is not composite, if it knows one; else 0. */
Oid mirror_array_type(const mirror *m, Oid type);

/* Lists the entries that the next reading should ask about. */
void mirror_list_wanted(mirror *m, buf *entries);
void mirror_list_known(const mirror *m, buf *entries);
/* Its facts and stamps have been filled in. */
void mirror_note_known(mirror *m, entry *e, double now);
void mirror_note_changed(mirror *m, entry *e);
void mirror_doubt(mirror *m);
/* Every stamp has been compared. */
void mirror_note_checked(mirror *m, double now);
/* Texts that differ only in their literals need the same names, so one check of those serves all.
 */
void mirror_note_wording(mirror *m, unsigned wording, bool is_checked);
bool mirror_has_checked_wording(const mirror *m, unsigned wording);
/* The server has refused its sentinel. That holds until something changes. */
void mirror_watch_less(mirror *m);
/* A check of that many entries was sent. True once a sentinel would have been cheaper. */
bool mirror_pay_rent(mirror *m, size_t entries);

#endif

#include "codec/translate.h"

#include <stdlib.h>

#include "codec/type.h"

bool type_needs_translation(const type *t) {
    return t->has_encode_key;
}

static const pgev_value *copy_one(translation *to, const pgev_value *value) {
    buf_append(&to->values, value, sizeof *value);
    return value + 1;
}

static const pgev_value *copy_whole(translation *to, const pgev_value *value) {
    const pgev_value *end = pgev_value_next(value);
    buf_append(&to->values, value, (size_t)(end - value) * sizeof *value);
    return end;
}

static const pgev_value *ask_hook(translation *to, const char *key, const pgev_value *value) {
    const pgev_value *end = pgev_value_next(value);
    for (const pgev_value *inner = value; inner < end; inner++) {
        if (inner->kind == PGEV_UNFIT) {
            copy_one(to, inner);
            return end;
        }
    }
    bool failed = false;
    char *text = to->hook(to->data, key, value, &failed);
    buf_append(&to->texts, (const void *)&text, sizeof text);
    if (to->texts.failed) {
        free(text);
        to->values.failed = true;
        return end;
    }
    pgev_value answer[] = {{.kind = PGEV_TAGGED},
                           pgev_text(text ? text : "its encode function gave no text")};
    if (failed || !text)
        answer[1].kind = PGEV_UNFIT;
    to->refused |= answer[1].kind == PGEV_UNFIT;
    copy_whole(to, answer);
    return end;
}

/* After a refusal the rest is only copied: the encoder will not get that far. */
static const pgev_value *translate_items(translation *to, const type *element,
                                         const pgev_value *list, int level) {
    const pgev_value *next = copy_one(to, list);
    bool nests = !type_has_list_values(element) && level < MAX_DIMENSIONS;
    for (uint32_t i = 0; i < list->size; i++)
        next = nests && next->kind == PGEV_LIST
                   ? translate_items(to, element, next, level + 1)
                   : translate_value(to, to->refused ? NULL : element, next);
    return next;
}

static const pgev_value *translate_fields(translation *to, const type *t, const pgev_value *map) {
    const pgev_value *next = copy_one(to, map);
    for (uint32_t i = 0; i < map->size; i++) {
        const type_field *field = type_field_for(t, next);
        next = translate_value(to, field ? field->type : NULL, copy_whole(to, next));
    }
    return next;
}

const pgev_value *translate_value(translation *to, const type *t, const pgev_value *value) {
    if (!t || !t->has_encode_key || value->kind == PGEV_NULL)
        return copy_whole(to, value);
    if (value->kind == PGEV_TAGGED && t->element && value[1].kind == PGEV_LIST)
        return translate_items(to, t->element, copy_one(to, value), 1);
    if (value->kind == PGEV_TAGGED)
        return copy_whole(to, value);
    if (t->encode_key)
        return ask_hook(to, t->encode_key, value);
    if (t->element && value->kind == PGEV_LIST)
        return translate_items(to, t->element, value, 1);
    return value->kind == PGEV_MAP ? translate_fields(to, t, value) : copy_whole(to, value);
}

const pgev_value *translate_row(translation *to, const type *const *columns, size_t count,
                                const pgev_value *row) {
    if (row->kind != PGEV_LIST || row->size > count || to->refused)
        return copy_whole(to, row);
    const pgev_value *next = copy_one(to, row);
    for (uint32_t i = 0; i < row->size; i++)
        next = translate_value(to, columns[i], next);
    return next;
}

void translation_free(translation *to) {
    char **texts = (char **)(void *)to->texts.data;
    for (size_t i = 0; i < to->texts.size / sizeof *texts; i++)
        free(texts[i]);
    buf_free(&to->texts);
    buf_free(&to->values);
}

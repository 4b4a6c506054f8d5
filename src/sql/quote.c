#include "sql/quote.h"

static void quote(buf *out, const char *text, char mark, const char *doubled) {
    buf_byte(out, mark);
    for (; *text; text++) {
        if (strchr(doubled, *text))
            buf_byte(out, *text);
        buf_byte(out, *text);
    }
    buf_byte(out, mark);
}

void sql_quote_identifier(buf *out, const char *name) {
    quote(out, name, '"', "\"");
}

void sql_quote_literal(buf *out, const char *text) {
    /* The space keeps the E from joining a word before it. */
    if (strchr(text, '\\'))
        buf_text(out, " E");
    quote(out, text, '\'', "'\\");
}

/* Puts a call's own settings in force. Names and values are bound, never spliced. */
#ifndef PGEV_SERVER_OVERLAY_H
#define PGEV_SERVER_OVERLAY_H

#include "server/pending.h"

/* Each sends steps of that call, for what sets `wanted` apart from those that are in force. Any of
 * the three may be NULL. */

/* Until the transaction ends. */
void overlay_send(server *s, const call_settings *wanted, const call_settings *in_force,
                  pgev_call *call);
/* Until the session is reset. */
void overlay_send_for_session(server *s, call_settings *wanted, pgev_call *call);
/* Inside a transaction that goes on afterwards: the server keeps the earlier values, and the second
 * function puts them back. `undone` is called if it has. */
void overlay_send_revocably(server *s, const call_settings *wanted, const call_settings *in_force,
                            pgev_call *call);
void overlay_revoke(server *s, const call_settings *wanted, const call_settings *in_force,
                    void (*undone)(server *s));

#endif

/* A cancel request that pgev sends itself, for a libpq that could only block. It is encrypted if
 * the connection that it names uses TLS. */
#ifndef PGEV_CONN_CANCEL_PACKET_H
#define PGEV_CONN_CANCEL_PACKET_H

#include "conn/dial.h"

typedef struct cancel_packet {
    uint32_t words[4];
    PGconn *tunnel; /* taken only as far as the end of its TLS handshake */
    int fd;         /* without a tunnel; else -1 */
    bool sent;
} cancel_packet;

/* Wait until its socket is writable, then poll. Close it either way. */
bool cancel_packet_start(cancel_packet *p, const dialed *connection);
PostgresPollingStatusType cancel_packet_poll(cancel_packet *p);
int cancel_packet_socket(const cancel_packet *p);
void cancel_packet_close(cancel_packet *p);

#endif

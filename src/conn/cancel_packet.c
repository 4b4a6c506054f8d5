#include "conn/cancel_packet.h"

#include <arpa/inet.h>
#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "conn/route.h"
#include "conn/tls.h"

enum {
    CANCEL_REQUEST_CODE = 80877102
};

static bool open_socket(cancel_packet *p, const PGconn *pq) {
    struct sockaddr_storage peer = {0};
    socklen_t size = sizeof peer;
    if (getpeername(PQsocket(pq), (struct sockaddr *)&peer, &size) != 0)
        return false;
    p->fd = socket(peer.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return p->fd >= 0 &&
           (connect(p->fd, (struct sockaddr *)&peer, size) == 0 || errno == EINPROGRESS);
}

bool cancel_packet_start(cancel_packet *p, const dialed *connection) {
    *p = (cancel_packet){
        .words = {htonl(sizeof p->words), htonl(CANCEL_REQUEST_CODE),
                  htonl((uint32_t)PQbackendPID(connection->pq)),
                  htonl((uint32_t)connection->cancel_key)},
        .fd = -1,
    };
    if (!connection->has_cancel_key)
        return false;
    if (!PQsslInUse(connection->pq))
        return open_socket(p, connection->pq);
    p->tunnel = route_connect_again_by_tls(connection->pq);
    return PQstatus(p->tunnel) != CONNECTION_BAD;
}

int cancel_packet_socket(const cancel_packet *p) {
    return p->tunnel ? PQsocket(p->tunnel) : p->fd;
}

/* libpq has checked the server's certificate, and would send its startup packet next. */
static bool handshake_is_done(PGconn *tunnel) {
    return PQstatus(tunnel) == CONNECTION_MADE && PQsslInUse(tunnel);
}

static PostgresPollingStatusType send_words(cancel_packet *p) {
    if (p->tunnel) {
        tls_session tls = tls_session_of(p->tunnel);
        p->sent = tls.write && tls.write(tls.ssl, p->words, sizeof p->words) > 0;
    } else {
        p->sent = send(p->fd, p->words, sizeof p->words, MSG_NOSIGNAL) == sizeof p->words;
    }
    return p->sent ? PGRES_POLLING_READING : PGRES_POLLING_FAILED;
}

/* The server's only answer is to close the socket. TLS sends records of its own before that. */
static PostgresPollingStatusType await_close(const cancel_packet *p) {
    char records[4096];
    ssize_t size = recv(cancel_packet_socket(p), records, sizeof records, 0);
    if (size == 0)
        return PGRES_POLLING_OK;
    bool goes_on = size > 0 ? p->tunnel != NULL : errno == EAGAIN || errno == EINTR;
    return goes_on ? PGRES_POLLING_READING : PGRES_POLLING_FAILED;
}

PostgresPollingStatusType cancel_packet_poll(cancel_packet *p) {
    if (p->sent)
        return await_close(p);
    if (p->tunnel && !handshake_is_done(p->tunnel))
        return PQconnectPoll(p->tunnel);
    return send_words(p);
}

void cancel_packet_close(cancel_packet *p) {
    PQfinish(p->tunnel);
    if (p->fd >= 0)
        close(p->fd);
}

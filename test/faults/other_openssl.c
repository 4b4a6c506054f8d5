/* Stands for an older OpenSSL that the host has loaded. It cannot read the sessions of libpq's. */
#include <stdlib.h>

int SSL_pending(const void *ssl) {
    (void)ssl;
    abort();
}

int SSL_write(void *ssl, const void *bytes, int size) {
    (void)ssl;
    (void)bytes;
    (void)size;
    abort();
}

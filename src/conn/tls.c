#include "conn/tls.h"

#include <dlfcn.h>

static void *function_of(const Dl_info *library, const char *name) {
    /* NULL for the main program, which is then searched first. */
    void *handle = dlopen(library->dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    void *function = dlsym(handle ? handle : RTLD_DEFAULT, name);
    if (handle)
        dlclose(handle);
    Dl_info home;
    return function && dladdr(function, &home) && home.dli_fbase == library->dli_fbase ? function
                                                                                       : NULL;
}

tls_session tls_session_of(PGconn *pq) {
    tls_session tls = {.ssl = PQsslStruct(pq, "OpenSSL")};
    /* The process may hold several OpenSSLs. The protocol's name is a constant inside the one that
     * made this session. */
    Dl_info library;
    if (tls.ssl && dladdr(PQsslAttribute(pq, "protocol"), &library)) {
        *(void **)&tls.pending = function_of(&library, "SSL_pending");
        *(void **)&tls.write = function_of(&library, "SSL_write");
    }
    return tls;
}

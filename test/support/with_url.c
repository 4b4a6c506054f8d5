/* with_url URL COMMAND...: runs COMMAND with URL's parts in libpq's variables, so that a pool with
 * no connection keys goes there. */
#include <err.h>
#include <libpq-fe.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (argc < 3)
        errx(2, "usage: with_url URL COMMAND...");
    /* libpq's own message may quote the password. */
    PQconninfoOption *options = PQconninfoParse(argv[1], NULL);
    if (!options)
        errx(2, "--url needs a postgresql:// URL, or a key=value string");

    /* These would win over the URL's host. */
    unsetenv("PGSERVICE");
    unsetenv("PGHOSTADDR");
    setenv("PGEV_URL", argv[1], 1);
    for (const PQconninfoOption *option = options; option->keyword; option++) {
        if (option->val && option->envvar)
            setenv(option->envvar, option->val, 1);
        else if (option->val)
            warnx("libpq has no variable for %s: only PGEV_URL carries it", option->keyword);
    }
    PQconninfoFree(options);
    execvp(argv[2], argv + 2);
    err(127, "%s", argv[2]);
}

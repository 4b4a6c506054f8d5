/* An eventfd that the kernel writes to when another descriptor becomes readable. Linux AIO does the
 * watching, so it takes no thread and no signal. */
#ifndef PGEV_LOOP_READ_FD_H
#define PGEV_LOOP_READ_FD_H

#include <linux/aio_abi.h>
#include <stdbool.h>

typedef struct read_fd {
    bool open, armed;
    int event, watched;
    aio_context_t context;
} read_fd;

/* False, with errno, on failure. */
bool read_fd_open(read_fd *r, int watched);
/* Each arming writes once. It does nothing until it is open. False, with errno, on failure. */
bool read_fd_arm(read_fd *r);
/* In the child of a fork, which does not inherit the kernel's context. */
void read_fd_disown(read_fd *r);
/* This takes the kernel tens of milliseconds. */
void read_fd_close(read_fd *r);

#endif

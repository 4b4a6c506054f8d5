#include "loop/read_fd.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

bool read_fd_open(read_fd *r, int watched) {
    *r = (read_fd){.event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), .watched = watched};
    if (r->event < 0)
        return false;
    r->open = true;
    if (syscall(SYS_io_setup, 1, &r->context) == 0 && read_fd_arm(r))
        return true;
    int why = errno;
    read_fd_close(r);
    errno = why;
    return false;
}

static bool take_completion(const read_fd *r) {
    struct io_event completion;
    return syscall(SYS_io_getevents, r->context, 0L, 1L, &completion, &(struct timespec){0}) == 1;
}

bool read_fd_arm(read_fd *r) {
    if (!r->open || (r->armed && !take_completion(r)))
        return true;
    struct iocb request = {.aio_lio_opcode = IOCB_CMD_POLL,
                           .aio_fildes = (unsigned)r->watched,
                           .aio_buf = POLLIN,
                           .aio_flags = IOCB_FLAG_RESFD,
                           .aio_resfd = (unsigned)r->event};
    r->armed = syscall(SYS_io_submit, r->context, 1L, (struct iocb *[]){&request}) == 1;
    if (!r->armed) /* the host steps again, and so this is tried again */
        eventfd_write(r->event, 1);
    return r->armed;
}

void read_fd_disown(read_fd *r) {
    if (r->open)
        close(r->event);
    r->open = false;
}

void read_fd_close(read_fd *r) {
    if (r->open && r->context)
        syscall(SYS_io_destroy, r->context);
    read_fd_disown(r);
}

/* Preloaded to take away what Linux 4.18 on a strict site lacks: pidfds, and perf events for users. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <sys/syscall.h>

long syscall(long number, ...) {
    if (number == SYS_pidfd_open || number == SYS_perf_event_open) {
        errno = number == SYS_pidfd_open ? ENOSYS : EACCES;
        return -1;
    }
    long words[6];
    va_list rest;
    va_start(rest, number);
    for (int index = 0; index < 6; ++index) words[index] = va_arg(rest, long);
    va_end(rest);
    long (*real)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
    return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

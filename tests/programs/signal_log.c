/* Prints "ready", then the number of each signal that it gets, until SIGHUP. Real-time signals queue, so one that
 * came twice shows twice. */
#include <signal.h>
#include <stdio.h>

int main(void) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    setlinebuf(stdout);
    puts("ready");
    for (int number = 0; number != SIGHUP;) {
        number = sigwaitinfo(&all, NULL);
        if (number > 0) printf("%d\n", number);
    }
    return 0;
}

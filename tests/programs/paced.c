/* Does a fixed amount of virtual work in each region, so it takes longer where a virtual node's limits slow it down.
 *
 *   paced REGION=ACTIVITY:MILLISECONDS...      at full pace */
#include <jobmeter.h>
#include <stdlib.h>
#include <string.h>

#include "vnode.h"

int main(int argc, char** argv) {
    for (int step = 1; step < argc; ++step) {
        char* text = argv[step];
        const char *region = strsep(&text, "="), *activity = strsep(&text, ":");
        if (!text) return 2;
        vnode_activity(activity, region);
        const double seconds = strtod(text, NULL) / 1000 / vnode_pace();
        jobmeter_begin(region);
        vnode_sleep(seconds);
        jobmeter_end(region);
    }
    return 0;
}

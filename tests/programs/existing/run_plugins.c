/* Loads each argument with RTLD_LOCAL, as Python does, then calls the main function of each. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char** argv) {
    int (*mains[argc])(int, char**);
    for (int at = 1; at < argc; ++at) {
        void* plugin = dlopen(argv[at], RTLD_NOW | RTLD_LOCAL);
        if (!plugin) return fprintf(stderr, "%s\n", dlerror());
        mains[at] = (int (*)(int, char**))dlsym(plugin, "main");
    }
    int status = 0;
    for (int at = 1; at < argc && status == 0; ++at) status = mains[at](argc, argv);
    return status;
}

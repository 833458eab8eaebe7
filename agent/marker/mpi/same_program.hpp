// How this process was started, and how to start it again. It serves before the C library is ready.
#pragma once

namespace jobmeter::mpi {

class SameProgram {
public:
    // The stack as the kernel made it: the number of arguments, the arguments, the environment, the auxiliary vector.
    explicit SameProgram(void* stack);

    // The environment's last entry of this name, which is the one that the loader uses. Null if there is none.
    char** entry_of(const char* variable) const;

    // Executes it again with one more entry in its environment, and returns only if that fails. Of two entries for
    // LD_PRELOAD, the loader takes the last.
    void execute_with(char* entry) const;
    // Gives the program that was executed so its environment back. False in any other.
    bool remove_added_entries() const;

private:
    char **arguments_, **environment_;
    char** environment_end_;
};

}  // namespace jobmeter::mpi

// How this process was started, and how to start it again. It serves before the C library is ready.
#pragma once

namespace jobmeter::mpi {

class SameProgram {
public:
    // The stack as the kernel made it: the number of arguments, the arguments, the environment, the auxiliary vector.
    explicit SameProgram(void* stack);

    // The environment's last entry of this name, which is the one that the loader uses. Null if there is none.
    char** entry_of(const char* variable) const;

    // Returns only if it cannot start the same program in the same way.
    void execute() const;

private:
    char **arguments_, **environment_;
};

}  // namespace jobmeter::mpi

// Reads a loaded object's dynamic symbols without the loader's help, since dlsym is not safe while the loader links.
#pragma once

#include <link.h>

namespace jobmeter::mpi {

class Symbols {
public:
    Symbols(ElfW(Addr) base, const ElfW(Dyn) * dynamic);

    // Hidden versions, which jobmeter's own MPI functions are, do not count.
    bool define(const char* name) const;

    // The names of all that the object defines or refers to, each ended by a zero.
    const char* names() const { return names_; }
    const char* names_end() const { return names_ + names_size_; }

private:
    bool is_definition(Elf32_Word index, const char* name) const;
    bool is_in_gnu_table(const char* name) const;
    bool is_in_sysv_table(const char* name) const;

    const ElfW(Sym) * symbols_ = nullptr;
    const ElfW(Versym) * versions_ = nullptr;
    const Elf32_Word *gnu_table_ = nullptr, *sysv_table_ = nullptr;
    const char* names_ = nullptr;
    size_t names_size_ = 0;
};

}  // namespace jobmeter::mpi

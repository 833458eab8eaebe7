#include "agent/marker/mpi/weak_references.hpp"

#include <fcntl.h>
#include <link.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "agent/marker/mpi/function.hpp"

namespace jobmeter::mpi {
namespace {

using Address = ElfW(Addr);

struct WeakReference {
    Address slot;
    const char *object, *symbol;
    WeakReference* next;
};

struct Search {
    Address begin, end;
    WeakReference* found;
};

// 0 if the object's dynamic section has no such entry.
Address dynamic_entry(const dl_phdr_info& object, ElfW(Sxword) tag) {
    for (const ElfW(Phdr)* segment = object.dlpi_phdr; segment < object.dlpi_phdr + object.dlpi_phnum; ++segment) {
        if (segment->p_type != PT_DYNAMIC) continue;
        const auto* entry = reinterpret_cast<const ElfW(Dyn)*>(object.dlpi_addr + segment->p_vaddr);
        while (entry->d_tag != DT_NULL && entry->d_tag != tag) ++entry;
        return entry->d_tag == tag ? entry->d_un.d_val : 0;
    }
    return 0;
}

template <class Element>
const Element* dynamic_table(const dl_phdr_info& object, ElfW(Sxword) tag) {
    // The loader has made the address absolute, unless the section is read-only.
    const Address table = dynamic_entry(object, tag);
    return reinterpret_cast<const Element*>(table && table < object.dlpi_addr ? object.dlpi_addr + table : table);
}

int search_object(dl_phdr_info* object, size_t, void* pointer) {
    auto& search = *static_cast<Search*>(pointer);
    const auto* relocations = dynamic_table<ElfW(Rela)>(*object, DT_RELA);
    const auto* symbols = dynamic_table<ElfW(Sym)>(*object, DT_SYMTAB);
    const auto* names = dynamic_table<char>(*object, DT_STRTAB);
    const size_t count = dynamic_entry(*object, DT_RELASZ) / sizeof *relocations;
    if (!relocations || !symbols || !names) return 0;
    // The many that name no symbol come first.
    for (size_t index = dynamic_entry(*object, DT_RELACOUNT); index < count; ++index) {
        const ElfW(Sym)& symbol = symbols[ELF64_R_SYM(relocations[index].r_info)];
        if (ELF64_ST_BIND(symbol.st_info) != STB_WEAK || symbol.st_shndx != SHN_UNDEF) continue;
        const Address slot = object->dlpi_addr + relocations[index].r_offset;
        Address value = 0;
        std::memcpy(&value, reinterpret_cast<const void*>(slot), sizeof value);
        if (value < search.begin || value >= search.end) continue;
        auto* reference = static_cast<WeakReference*>(std::malloc(sizeof(WeakReference)));
        if (!reference) return 1;
        *reference = {slot, object->dlpi_name, names + symbol.st_name, search.found};
        search.found = reference;
    }
    return 0;
}

// The slot is read-only by now. This way no page's protection changes under the program's other threads.
void clear_slot(Address slot) {
    const int memory = open("/proc/self/mem", O_WRONLY | O_CLOEXEC);
    if (memory < 0) return;
    const Address null = 0;
    [[maybe_unused]] const ssize_t written = pwrite(memory, &null, sizeof null, static_cast<off_t>(slot));
    close(memory);
}

}  // namespace

void clear_weak_references(const void* begin, const void* end) {
    const int saved_errno = errno;
    Search search{reinterpret_cast<Address>(begin), reinterpret_cast<Address>(end), nullptr};
    dl_iterate_phdr(search_object, &search);
    while (WeakReference* reference = search.found) {
        if (!definition_for(reference->object, reference->symbol)) clear_slot(reference->slot);
        search.found = reference->next;
        std::free(reference);
    }
    errno = saved_errno;
}

}  // namespace jobmeter::mpi

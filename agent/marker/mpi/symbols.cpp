#include "agent/marker/mpi/symbols.hpp"

#include "agent/marker/preload/bare.hpp"

namespace jobmeter::mpi {

Symbols::Symbols(ElfW(Addr) base, const ElfW(Dyn) * dynamic) {
    for (; dynamic && dynamic->d_tag != DT_NULL; ++dynamic) {
        // The loader has made the addresses absolute, unless the section is read-only.
        const ElfW(Addr) value = dynamic->d_un.d_val;
        const void* table = reinterpret_cast<const void*>(value < base ? base + value : value);
        if (dynamic->d_tag == DT_SYMTAB) symbols_ = static_cast<const ElfW(Sym)*>(table);
        if (dynamic->d_tag == DT_VERSYM) versions_ = static_cast<const ElfW(Versym)*>(table);
        if (dynamic->d_tag == DT_GNU_HASH) gnu_table_ = static_cast<const Elf32_Word*>(table);
        if (dynamic->d_tag == DT_HASH) sysv_table_ = static_cast<const Elf32_Word*>(table);
        if (dynamic->d_tag == DT_STRTAB) names_ = static_cast<const char*>(table);
        if (dynamic->d_tag == DT_STRSZ) names_size_ = value;
    }
}

bool Symbols::define(const char* name) const {
    return gnu_table_ ? is_in_gnu_table(name) : sysv_table_ && is_in_sysv_table(name);
}

bool Symbols::is_definition(Elf32_Word index, const char* name) const {
    constexpr ElfW(Versym) hidden = 0x8000;
    return symbols_[index].st_shndx != SHN_UNDEF && !(versions_ && versions_[index] & hidden) &&
           preload::equal(names_ + symbols_[index].st_name, name);
}

bool Symbols::is_in_gnu_table(const char* name) const {
    Elf32_Word hash = 5381;
    for (const char* at = name; *at; ++at) hash = hash * 33 + *at;
    const Elf32_Word bucket_count = gnu_table_[0], first_hashed = gnu_table_[1], filter_words = gnu_table_[2];
    const Elf32_Word* buckets = gnu_table_ + 4 + filter_words * (sizeof(ElfW(Addr)) / sizeof hash);
    for (Elf32_Word index = bucket_count ? buckets[hash % bucket_count] : 0; index; ++index) {
        const Elf32_Word entry = buckets[bucket_count + index - first_hashed];
        if ((entry | 1) == (hash | 1) && is_definition(index, name)) return true;
        if (entry & 1) break;
    }
    return false;
}

bool Symbols::is_in_sysv_table(const char* name) const {
    Elf32_Word hash = 0;
    for (const char* at = name; *at; ++at) {
        hash = (hash << 4) + *at;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    const Elf32_Word bucket_count = sysv_table_[0], *buckets = sysv_table_ + 2, *chains = buckets + bucket_count;
    for (Elf32_Word index = bucket_count ? buckets[hash % bucket_count] : 0; index; index = chains[index]) {
        if (is_definition(index, name)) return true;
    }
    return false;
}

}  // namespace jobmeter::mpi

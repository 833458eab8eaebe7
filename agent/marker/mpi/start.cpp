// libjobmeter-mpi is preloaded into all of a rank's processes, and defines no MPI function: a program that tests a
// weak symbol would take that for an MPI. It brings in the libraries that do, where there is an MPI behind them.
//
// - A program that is linked with MPI is executed again, before any of its code has run, with libraries for the
//   functions that its MPI has added to LD_PRELOAD. They are taken out again, so its children choose for themselves.
// - For an MPI that comes later by dlopen, there is a library whose functions are null until one is loaded. That one
//   cannot be preloaded, as the loader complains of such functions in a library that it has not linked yet.
#include "agent/marker/mpi/start.hpp"

#include <fcntl.h>

#include <climits>

#include "agent/marker/mpi/same_program.hpp"
#include "agent/marker/mpi/symbols.hpp"
#include "agent/marker/preload/bare.hpp"
#include "common/protocol/tables.hpp"

// Weak, as musl has neither.
#pragma weak _r_debug
extern "C" [[gnu::weak]] void* __libc_stack_end;

namespace jobmeter::mpi {
namespace {

using preload::after;
using preload::append;
using preload::end_of;

constexpr char own_name[] = "libjobmeter-mpi.so";

struct Group {
    const char* ending;     // its library lies beside this one, and has this in place of ".so"
    const char* functions;  // each ended by a zero, and then an empty one
    bool may_be_partial;    // the serial stand-ins for MPI have only a few functions
};

#define CALL(name, count) "MPI_" #name "\0PMPI_" #name "\0"
constexpr Group groups[] = {
    {"-base.so",
#include "agent/marker/mpi/functions/base.def"
     , true},
    {
        "-version-4.so",
#include "agent/marker/mpi/functions/version-4.def"
    },
    {
        "-large-count.so",
#include "agent/marker/mpi/functions/large-count.def"
    },
};

// Where `part` first ends in `text`, or null.
template <class Char>
Char* after_first(Char* text, const char* part) {
    while (*text && !after(text, part)) ++text;
    return after(text, part);
}

const link_map* first_object_named(const char* part) {
    const link_map* object = _r_debug.r_map;
    while (object && !after_first(object->l_name, part)) object = object->l_next;
    return object;
}

bool is_defined(const char* function) {
    const link_map* object = _r_debug.r_map;
    while (object && !Symbols(object->l_addr, object->l_ld).define(function)) object = object->l_next;
    return object != nullptr;
}

bool has_mpi() {
    const char* function = groups[0].functions;
    while (*function && !is_defined(function)) function = end_of(function) + 1;
    return *function;
}

// Whether the group has a function that the process lacks, and whose name is `only` if that is given.
bool has_extra_function(const Group& group, const char* only = nullptr) {
    for (const char* function = group.functions; *function; function = end_of(function) + 1) {
        if ((!only || preload::equal(function, only)) && !is_defined(function)) return true;
    }
    return false;
}

// Whether the program would find no function through this group that it lacks without it.
bool suits(const Group& group) {
    if (!has_extra_function(group)) return true;
    if (!group.may_be_partial) return false;
    for (const link_map* object = _r_debug.r_map; object; object = object->l_next) {
        const Symbols symbols(object->l_addr, object->l_ld);
        // From each letter, since the linker stores a name that is the end of another only once.
        for (const char* name = symbols.names(); name < symbols.names_end(); ++name) {
            if (after(name + (*name == 'P'), "MPI_") && has_extra_function(group, name)) return false;
        }
    }
    return true;
}

bool is_installed(const link_map& self, const Group& group) {
    static char path[PATH_MAX + NAME_MAX];
    append(append(path, self.l_name, end_of(self.l_name) - sizeof ".so" + 1), group.ending);
    return preload::ask_kernel(SYS_faccessat, AT_FDCWD, path, R_OK) == 0;
}

// The groups go before `own`, which is this library's place in the entry `preloads`.
void restart_with_groups(const SameProgram& program, const link_map& self, const char* preloads, const char* own) {
    static char extended[8 * PATH_MAX];
    if (end_of(preloads) - preloads > PATH_MAX) return;
    const char* stem_end = after_first(own, own_name) - sizeof ".so" + 1;
    char* end = append(extended, preloads, own);
    for (const Group& group : groups) {
        if (suits(group) && is_installed(self, group)) {
            end = append(append(append(end, own, stem_end), group.ending), ":");
        } else if (&group == groups) {
            return;
        }
    }
    append(end, own);
    program.execute_with(extended);
}

void start() {
    if (!&_r_debug || !&__libc_stack_end) return;
    // Of two installations' copies only the first acts, or each would undo the other's work for ever.
    const link_map* self = first_object_named(own_name);
    if (!self || self->l_ld != _DYNAMIC) return;
    const SameProgram program(__libc_stack_end);
    if (program.remove_added_entries()) return;  // this is the second start
    char **preloads = program.entry_of("LD_PRELOAD"), **rank = program.entry_of(marker::rank_variable);
    char* own = preloads ? after_first(*preloads, own_name) : nullptr;
    if (!own) return;
    const char* list = after_first(*preloads, "=");
    while (own > list && own[-1] != ':' && own[-1] != ' ') --own;
    awaits_plugins = !has_mpi();
    if (awaits_plugins || first_object_named("vgpreload")) return;  // valgrind would not follow
    if (!rank || preload::run_is_live(after_first(*rank, "="))) restart_with_groups(program, *self, *preloads, own);
}

}  // namespace

// A constructor would be too late: those of the program's libraries come first, and would run twice. But the loader
// calls this while it links this library, to resolve the reference below, which is to an indirect function. That
// reference is weak and does not match the definition's version, so that musl, which has no such functions, leaves it
// null. It is the library's only one through the PLT, which makes it the last that the loader resolves.
using Procedure = void();
extern "C" Procedure* jobmeter_resolve_start() {
    start();
    return nullptr;
}
extern "C" [[gnu::visibility("default"), gnu::ifunc("jobmeter_resolve_start")]] void jobmeter_indirect_start();
__asm__(".symver jobmeter_indirect_start, jobmeter_mpi_start@JOBMETER");

extern "C" [[gnu::weak, gnu::visibility("default")]] void jobmeter_mpi_start();

// Keeps the reference from being dropped as unused.
[[gnu::constructor]] static void refer_to_start() {
    static volatile bool never;
    if (never) jobmeter_mpi_start();
}

}  // namespace jobmeter::mpi

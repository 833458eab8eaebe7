// The same markers as Fortran compilers name and call them: a tag has no final zero, and its length comes last.
#include <algorithm>
#include <cstring>

#include "common/protocol/tables.hpp"

#pragma GCC visibility push(default)
#include "agent/marker/likwid/likwid-marker.h"
#pragma GCC visibility pop

namespace {

// Without trailing blanks, so that a padded variable and a literal name the same region.
class Trimmed {
public:
    Trimmed(const char* text, int length) {
        while (length > 0 && text[length - 1] == ' ') --length;
        const size_t kept = std::clamp<int>(length, 0, sizeof text_ - 1);
        std::memcpy(text_, text, kept);
        text_[kept] = '\0';
    }

    const char* text() const { return text_; }

private:
    char text_[jobmeter::marker::max_name_length + 2];  // a name that is too long stays so, and is reported
};

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

void likwid_markerinit_() { likwid_markerInit(); }
void likwid_markerthreadinit_() { likwid_markerThreadInit(); }
void likwid_markernextgroup_() { likwid_markerNextGroup(); }
void likwid_markerclose_() { likwid_markerClose(); }
void likwid_markerwritefile_(const char* path, int length) { likwid_markerWriteFile(Trimmed(path, length).text()); }
void likwid_markerregisterregion_(const char* tag, int length) {
    likwid_markerRegisterRegion(Trimmed(tag, length).text());
}
void likwid_markerstartregion_(const char* tag, int length) { likwid_markerStartRegion(Trimmed(tag, length).text()); }
void likwid_markerstopregion_(const char* tag, int length) { likwid_markerStopRegion(Trimmed(tag, length).text()); }
void likwid_markerresetregion_(const char* tag, int length) { likwid_markerResetRegion(Trimmed(tag, length).text()); }

void likwid_markergetregion_(const char* tag, int* event_count, double* events, double* seconds, int* calls,
                             int length) {
    likwid_markerGetRegion(Trimmed(tag, length).text(), event_count, events, seconds, calls);
}
}
#pragma GCC visibility pop

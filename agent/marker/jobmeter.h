/* jobmeter's markers. They need no set-up, work on any thread, and do nothing unless the program runs under
 * jobmeter. Link with -ljobmeter, or compile them away with -DJOBMETER_DISABLE. */
#ifndef JOBMETER_H
#define JOBMETER_H

#ifdef __cplusplus
extern "C" {
#endif

#ifdef JOBMETER_DISABLE
/* The name counts as used, but is not evaluated. */
#define jobmeter_begin(name) (1 ? (void)0 : (void)(name))
#define jobmeter_end(name) (1 ? (void)0 : (void)(name))
#else
/* Enters a region, nested in those that are open. The name is copied, and compared by content. */
void jobmeter_begin(const char* name);

/* Leaves the region of this name that the same thread entered. */
void jobmeter_end(const char* name);
#endif

#ifdef __cplusplus
}

#include <string>

namespace jobmeter {

#ifdef JOBMETER_DISABLE
inline namespace disabled { /* so that files compiled with and without markers can be linked together */

class Region {
public:
    explicit Region(const char*) {}
    explicit Region(const std::string&) {}
    Region(const Region&) = delete;
    Region& operator=(const Region&) = delete;
};

}  // namespace disabled
#else
/* A region that lasts as long as this object. */
class Region {
public:
    /* The name must outlive the object, as a literal does. */
    explicit Region(const char* name) : name_(name) { jobmeter_begin(name_); }
    /* Keeps its own copy of the name. */
    explicit Region(const std::string& name) : copy_(name), name_(copy_.c_str()) { jobmeter_begin(name_); }
    ~Region() { jobmeter_end(name_); }
    Region(const Region&) = delete;
    Region& operator=(const Region&) = delete;

private:
    std::string copy_;
    const char* name_;
};
#endif

}  // namespace jobmeter
#endif

#endif

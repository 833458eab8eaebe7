// For code that runs while the loader is still linking the program. It cannot call the C library, as a sanitizer or
// another preloaded library that is not ready yet may have replaced any of its functions.
#pragma once

#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>

namespace jobmeter::preload {

// Gives -errno for a failure, and leaves errno alone.
template <class A, class B = long, class C = long, class D = long>
long ask_kernel(long number, A a, B b = 0, C c = 0, D d = 0) {
#ifdef __x86_64__
    __asm__ volatile("mov %[fourth], %%r10; syscall"
                     : "+a"(number)
                     : "D"((long)a), "S"((long)b), "d"((long)c), [fourth] "r"((long)d)
                     : "rcx", "r10", "r11", "memory");
    return number;
#elif defined(__aarch64__)
    // Named first, since to work one of them out could overwrite a register that is already filled.
    const long first = (long)a, second = (long)b, third = (long)c, fourth = (long)d;
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = first, x1 __asm__("x1") = second,
                     x2 __asm__("x2") = third, x3 __asm__("x3") = fourth;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
    return x0;
#else
    const int saved_errno = errno;
    long result = syscall(number, (long)a, (long)b, (long)c, (long)d);
    if (result == -1) result = -errno;
    errno = saved_errno;
    return result;
#endif
}

// What follows `start` in `text`, or null if the text does not begin so.
template <class Char>
Char* after(Char* text, const char* start) {
    for (; *start; ++start, ++text) {
        if (*text != *start) return nullptr;
    }
    return text;
}

inline bool equal(const char* a, const char* b) {
    const char* rest = after(a, b);
    return rest && !*rest;
}

template <class Char>
Char* end_of(Char* text) {
    while (*text) ++text;
    return text;
}

// Copies up to `end`, or else the whole text. Returns the place of the zero that it adds.
inline char* append(char* to, const char* text, const char* end = nullptr) {
    while (text != end && *text) *to++ = *text++;
    *to = '\0';
    return to;
}

// Whether the leader that this value of JOBMETER_RANK names still listens. A job that was submitted from a measured
// script inherits the variable and the preloaded libraries, and these must then do nothing.
inline bool run_is_live(const char* rank) {
    constexpr std::ptrdiff_t longest_name = 63;
    if (!rank) return false;
    const char* name_end = rank;
    while (*name_end && *name_end != ':' && name_end - rank < longest_name) ++name_end;
    const auto listens = [&](const char* folder) {
        sockaddr_un address;
        address.sun_family = AF_UNIX;
        char* name = append(address.sun_path, folder) + !*folder;  // an abstract name follows a zero
        const long size = append(name, rank, name_end) - reinterpret_cast<char*>(&address);
        const long connection = ask_kernel(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC);
        const long result = ask_kernel(SYS_connect, connection, &address, size);
        ask_kernel(SYS_close, connection);
        return result == 0 || result == -EAGAIN;
    };
    return listens("") || listens("/dev/shm/");
}

}  // namespace jobmeter::preload

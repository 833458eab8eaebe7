#include "launcher/commands/sweep/input.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <array>
#include <thread>

#include "common/os/error.hpp"
#include "common/os/kernel.hpp"
#include "common/os/text.hpp"

namespace jobmeter {
namespace {

using Block = std::array<char, 4096>;

Error input_not_kept(int error) {
    return {fmt::format("the piped input cannot be kept for the sweep's later runs ({})", error_text(error)),
            "save it to a file, and redirect that"};
}

}  // namespace

SweepInput::SweepInput(int number) : number_(number), file_start_(lseek(number, 0, SEEK_CUR)) {
    struct stat status {};
    fstat(number, &status);
    is_pipe_ = S_ISFIFO(status.st_mode);
    is_socket_ = S_ISSOCK(status.st_mode);
}

std::vector<SweepInput> SweepInput::all_inherited(std::string_view command_line) {
    if (fcntl(STDIN_FILENO, F_GETFD) < 0) open("/dev/null", O_RDONLY);  // which takes its number
    std::vector<SweepInput> inputs;
    inputs.emplace_back(STDIN_FILENO);
    for (const std::string& name : Kernel().list("/proc/self/fd")) {
        const int number = parse_integer<int>(name).value_or(0);
        if (number <= STDERR_FILENO || (fcntl(number, F_GETFL) & O_ACCMODE) != O_RDONLY) continue;
        // A pipe that the command does not name may be anything, such as make's.
        const bool is_named = command_line.find("/fd/" + name) != std::string_view::npos;
        if (SweepInput input(number); input.file_start_ >= 0 || is_named) inputs.push_back(std::move(input));
    }
    return inputs;
}

SweepInput::Pipe SweepInput::new_pipe() {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) throw input_not_kept(errno);
    return {Fd(ends[0]), Fd(ends[1])};
}

void SweepInput::rewind(const std::filesystem::path& folder) {
    if (file_start_ >= 0) lseek(number_, file_start_, SEEK_SET);
    if (!is_pipe_ && !is_socket_) return;
    if (!copy_) {
        std::string name = folder / ".input-XXXXXX";
        copy_ = Fd(mkostemp(name.data(), O_CLOEXEC));
        if (!copy_) throw input_not_kept(errno);
        unlink(name.c_str());
    }
    to_run_ = new_pipe();
    stop_ = new_pipe();
    // With room for one block, the pipe is writable just when the run has read all of that.
    fcntl(to_run_.in.get(), F_SETPIPE_SZ, sizeof(Block));
}

void SweepInput::connect() {
    if (copy_) dup2(to_run_.out.get(), number_);
    to_run_ = {};
    stop_ = {};
    copy_.reset();
}

void SweepInput::feed_during(const std::function<void()>& wait_for_run) {
    if (!copy_) return wait_for_run();
    int error = 0;
    std::thread feeder([&] {
        error = feed();
        to_run_.in.reset();
    });
    wait_for_run();
    stop_.in.reset();
    feeder.join();
    if (error) throw input_not_kept(error);
}

// False once the run is over.
bool SweepInput::wait_for(int fd, short event, int timeout_ms) const {
    pollfd watched[] = {{stop_.out.get(), POLLIN, 0}, {fd, event, 0}};
    poll(watched, std::size(watched), timeout_ms);
    return !watched[0].revents;
}

// Returns how much of it the run has read: less only if the run is over.
size_t SweepInput::wait_until_read(size_t offered) {
    for (bool goes_on = wait_for(to_run_.in.get(), POLLOUT);; goes_on = wait_for(-1, 0, 1)) {
        int unread = 0;  // a run that enlarges the pipe makes it writable early
        ioctl(to_run_.in.get(), FIONREAD, &unread);
        if (unread == 0 || !goes_on) return offered - std::min<size_t>(unread, offered);
    }
}

// Copies the input's next bytes to the run, and leaves them in the input. Returns how many, or -1 with errno.
ssize_t SweepInput::offer_new_input() {
    if (is_pipe_) return tee(number_, to_run_.in.get(), sizeof(Block), SPLICE_F_NONBLOCK);
    Block block;
    const ssize_t size = recv(number_, block.data(), block.size(), MSG_PEEK | MSG_DONTWAIT);
    if (size < 0 && errno != EAGAIN) return 0;  // a broken connection has no more to give to any run
    return size > 0 ? write(to_run_.in.get(), block.data(), size) : size;
}

// First what earlier runs have read, then the input itself. Returns errno.
int SweepInput::feed() {
    Block block;
    for (off_t fed = 0;;) {
        const ssize_t kept = pread(copy_.get(), block.data(), block.size(), fed);
        if (kept < 0) return errno;
        const ssize_t offered = kept > 0 ? write(to_run_.in.get(), block.data(), kept) : offer_new_input();
        if (offered == 0) return 0;
        if (offered < 0) {
            if (errno != EAGAIN) return errno;
            if (wait_for(number_, POLLIN)) continue;
            return 0;
        }
        const auto taken = static_cast<ssize_t>(wait_until_read(offered));
        if (kept == 0 && taken > 0) {
            // Those bytes are still there, unless another process reads the input too.
            if (int waiting = 0; ioctl(number_, FIONREAD, &waiting) != 0 || waiting < taken) return EBUSY;
            if (read(number_, block.data(), taken) != taken) return EIO;
            if (const ssize_t size = pwrite(copy_.get(), block.data(), taken, fed); size != taken)
                return size < 0 ? errno : ENOSPC;
        }
        if (taken < offered) return 0;
        fed += taken;
    }
}

}  // namespace jobmeter

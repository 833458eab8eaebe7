#include "launcher/commands/monitoring.hpp"

#include <sys/ioctl.h>

#include <algorithm>
#include <thread>

#include "common/os/kernel.hpp"
#include "common/output/say.hpp"
#include "common/output/terminal.hpp"
#include "merge/monitoring.hpp"

namespace jobmeter {
namespace {

// A large job is looked at less often, rather than take over a twentieth of a core of a login node.
constexpr Nanoseconds rest_per_work = 20;
constexpr std::string_view clear_screen = "\033[H\033[J";

// A script must not take half an export on a full disk for a whole one.
void print_whole(std::string_view text) {
    if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0)
        throw Error(fmt::format("cannot write the output ({})", error_text(errno)), "send it elsewhere");
}

bool can_redraw() {
    const char* kind = getenv("TERM");
    return isatty(STDOUT_FILENO) && kind && kind != std::string_view("dumb");
}

void redraw(const merge::Watcher::Look& look) {
    winsize size{};
    const bool must_fit = !look.is_last && ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row && size.ws_col;
    print_whole(std::string(clear_screen) +
                (must_fit ? fitted_to_screen(look.text, size.ws_row, size.ws_col) : look.text));
}

}  // namespace

std::string fitted_to_screen(std::string_view text, size_t rows, size_t columns) {
    std::vector<std::string_view> lines = split(text, '\n');
    if (!lines.empty() && lines.back().empty()) lines.pop_back();
    const auto rows_of = [&](std::string_view line) {
        return std::max<size_t>((display_width(line) + columns - 1) / columns, 1);
    };
    size_t needed = 1;  // for the cursor
    for (const std::string_view line : lines) needed += rows_of(line);
    if (needed <= rows) return std::string(text);
    constexpr std::string_view remark = "(--once shows the rest)";
    for (needed += rows_of(remark); !lines.empty() && needed > rows; lines.pop_back()) needed -= rows_of(lines.back());
    lines.push_back(remark);
    return fmt::format("{}\n", fmt::join(lines, "\n"));
}

int run_watch(const WatchRequest& request) {
    merge::Watcher watcher(request.folder, request.json);
    const bool redraws = !request.once && !request.json && can_redraw();
    for (bool has_waited = false, has_printed = false;;) {
        const Nanoseconds cpu_before = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
        merge::Watcher::Look look = watcher.look();
        if (look.nothing_yet) {
            if (request.once) throw Error(*look.nothing_yet);
            if (!std::exchange(has_waited, true)) say("waiting for the job's first record");
        } else if (redraws) {
            redraw(look);
        } else if (look.is_news || look.is_last) {
            // In a stream, each report is one line. Its texts have their line ends escaped.
            if (request.json && !request.once) std::replace(look.text.begin(), look.text.end() - 1, '\n', ' ');
            if (std::exchange(has_printed, true) && !request.json) print_whole("\n");
            print_whole(look.text);
        }
        if (request.once || look.is_last) return 0;
        const Nanoseconds affordable = rest_per_work * (clock_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_before);
        std::this_thread::sleep_for(
            std::chrono::duration<double>(std::max(request.interval_s, in_seconds(affordable))));
    }
}

int run_export(const ExportRequest& request) {
    std::map<std::string, std::string> facts = request.facts;
    std::erase_if(facts, [](const auto& fact) { return fact.second.empty(); });
    if (request.format == "prometheus") {
        if (!request.output.empty() || !facts.empty()) {
            throw Error("--format prometheus takes no other option",
                        "leave them out, and redirect the standard output to the file");
        }
        print_whole(merge::export_for_prometheus(request.folder));
        return 0;
    }
    if (request.output.empty())
        throw Error("ClusterCockpit's archive has two files for a job", "name a folder for them with -o");
    std::vector<std::string> wanted;
    for (const std::string& key : merge::export_for_clustercockpit(request.folder, request.output, facts))
        wanted.emplace_back(std::ranges::find(archive_options, key, &ArchiveOption::key)->option);
    if (!wanted.empty()) {
        say(Error("meta.json has empty names that the run does not tell, and that ClusterCockpit's importer needs",
                  fmt::format("give {}", fmt::join(wanted, " and "))));
    }
    return 0;
}

}  // namespace jobmeter

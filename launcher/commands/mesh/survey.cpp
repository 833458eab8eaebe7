#include "launcher/commands/mesh/survey.hpp"

#include <deque>
#include <future>
#include <list>
#include <thread>

#include "common/output/say.hpp"
#include "common/record/counters.hpp"
#include "launcher/commands/own_job.hpp"
#include "launcher/node/placement.hpp"

namespace jobmeter {
namespace {

using nlohmann::json;

constexpr int attempts_for_a_core = 3;

// The mesh's counters follow each other in the order of a CHA's links.
std::string link_metric(size_t link) {
    const auto is_of_mesh = [](const record::CounterKind& kind) { return kind.name.starts_with("mesh_"); };
    return fmt::format("{}_bytes", std::ranges::find_if(record::counter_kinds, is_of_mesh)[link].name);
}

struct SocketSurvey {
    struct Core {
        CpuSet cpus;
        int attempts = 0;
    };

    DieMap die;
    std::deque<Core> waiting;
    std::optional<LargeArray> array;
    std::set<size_t> claimed_twice;
};

// Reads on one core for as long as it lives. It only reads: written lines would flow back in all directions.
class Reader {
public:
    Reader(int cpu, std::optional<LargeArray>& array)
        : thread_([this, cpu, &array](const std::stop_token& stop) {
              // Pinned first, so that the array's pages are this socket's.
              const bool is_pinned = Kernel().bind_this_thread({cpu});
              if (is_pinned && !array) array.emplace();
              is_reading_.set_value();
              while (is_pinned && !stop.stop_requested()) array->read();
          }) {
        is_reading_.get_future().wait();
    }

private:
    std::promise<void> is_reading_;
    std::jthread thread_;
};

const json& entry_with_mesh(const json& report, int socket) {
    for (const json& entry : report.at("sockets")) {
        if (entry.at("socket") == socket && entry.contains("mesh")) return entry;
    }
    for (const json& absent : report.at("unavailable")) {
        if (absent["metric"] == link_metric(0))
            throw Error("the mesh cannot be counted: " + absent["reason"].get<std::string>(), absent["remedy"]);
    }
    throw Error(fmt::format("the mesh of socket {} was not counted", socket), "see what 'jobmeter doctor' says");
}

std::vector<LinkBytes> links_in(const json& mesh) {
    std::vector<LinkBytes> chas;
    for (const json& cha : mesh.at("chas")) {
        LinkBytes& links = chas.emplace_back();
        for (size_t link = 0; link < links.size(); ++link) {
            const json& bytes = cha.at(link_metric(link));
            links[link] = bytes.is_number() ? bytes.get<double>() : 0;
        }
    }
    return chas;
}

void learn_layout(DieMap& die, const json& mesh) {
    if (mesh.at("capid6").is_string()) die.capid6 = mesh["capid6"];
    if (mesh.at("layout").is_null())
        die.why_no_layout = {"mesh", mesh.at("why_no_layout").at("reason"), mesh["why_no_layout"].at("remedy")};
    const std::vector<LinkBytes> links = links_in(mesh);
    for (size_t index = 0; index < links.size(); ++index) {
        const json& cha = mesh["chas"][index];
        die.chas.push_back({.bytes = links[index]});
        if (die.has_layout()) die.chas.back().place = Tile{cha.at("row"), cha.at("column")};
    }
}

// Takes the first waiting core, which has just been reading, off the queue; or puts it at the end for another try.
void learn(SocketSurvey& survey, const json& socket) {
    const json& mesh = socket.at("mesh");
    DieMap& die = survey.die;
    die.has_all_cpus = socket.at("job_cpus") == socket.at("cpus");
    if (die.chas.empty()) learn_layout(die, mesh);
    if (!die.has_layout()) return survey.waiting.clear();
    if (mesh.at("mirrored_columns").is_string()) die.mirrored_columns = mesh["mirrored_columns"];

    SocketSurvey::Core core = std::move(survey.waiting.front());
    survey.waiting.pop_front();
    const std::optional<size_t> cha = meeting_point(links_in(mesh));
    if (!cha && ++core.attempts < attempts_for_a_core) return survey.waiting.push_back(std::move(core));
    if (cha && !die.chas.at(*cha).cpus.empty()) {
        // Two cores cannot share a tile, and nothing tells which of them is wrong.
        survey.claimed_twice.insert(*cha);
        die.unknown_cpus.merge(die.chas[*cha].cpus);
    }
    (cha && !survey.claimed_twice.contains(*cha) ? die.chas[*cha].cpus : die.unknown_cpus).merge(core.cpus);
}

}  // namespace

std::vector<DieMap> survey_dies() {
    const Placement placement;
    std::list<SocketSurvey> surveys;
    size_t cores = 0;
    for (const SocketCpus& place : placement.sockets()) {
        SocketSurvey& survey = surveys.emplace_back();
        survey.die.socket = place.socket;
        for (const CpuSet& cpus : place.cores) {
            if (!cpus.empty()) survey.waiting.push_back({cpus});
        }
        cores += survey.waiting.size();
    }
    // One core of each socket at a time: local reads do not cross to another socket's mesh.
    const bool shows_progress = isatty(STDERR_FILENO) == 1;
    for (size_t left = cores; left > 0;) {
        if (shows_progress) print_on_stderr(fmt::format("\rjobmeter: placed {} of {} cores", cores - left, cores));
        std::list<Reader> readers;
        for (SocketSurvey& survey : surveys) {
            if (!survey.waiting.empty()) readers.emplace_back(*survey.waiting.front().cpus.begin(), survey.array);
        }
        const OwnJob job({"--mesh"}, {"doctor", "--load", "rest"});
        readers.clear();
        left = 0;
        for (SocketSurvey& survey : surveys) {
            if (!survey.waiting.empty()) learn(survey, entry_with_mesh(job.report(), survey.die.socket));
            left += survey.waiting.size();
        }
    }
    if (shows_progress) print_on_stderr("\r\x1b[K");
    std::vector<DieMap> dies;
    for (SocketSurvey& survey : surveys) dies.push_back(std::move(survey.die));
    return dies;
}

}  // namespace jobmeter

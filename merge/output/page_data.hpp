// The data in report.html, whose shapes merge/page/data.js states. Each part is bounded, whatever the job's size.
#pragma once

#include <vector>

#include "merge/output/json_writer.hpp"

namespace jobmeter::merge {

// The regions that the page holds.
struct PageRegions {
    explicit PageRegions(const Model& model);

    std::vector<size_t> shown;     // of the job's tree, in its order
    std::vector<size_t> index_of;  // for each of the tree's regions: in `shown`, of itself or the nearest around it
};

// Six digits: null if not known, and in a list of its own if estimated.
void write_page_figure(JsonWriter& json, const Figure& figure);

// At most `most` bytes of it, from both ends.
std::string clipped(std::string_view bytes, size_t most);

// The first of the named hosts get lanes, however many sockets there are.
void write_page_timeline(JsonWriter& json, const Model& model, const PageRegions& regions,
                         const std::vector<std::string>& named_hosts);
// Those of ranks, sockets and nodes, with their keys. Returns the hosts that stand out.
std::vector<std::string> write_heat_maps(JsonWriter& json, const Model& model, const PageRegions& regions,
                                         Workers& workers);
// The ceilings of the roofline, or null where the processor's peaks or its clock are not known.
void write_page_roofs(JsonWriter& json, const Model& model);

std::string page_host_name(std::string_view host);
std::string page_socket_name(const Model& model, size_t socket);

}  // namespace jobmeter::merge

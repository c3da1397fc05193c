// The keys are a promise to outside scripts, and docs/report.md lists them. Unknown is null, never 0.
#include <nlohmann/json.hpp>

#include "analysis/explain/tree.h"
#include "analysis/heap/open.h"
#include "analysis/heap/process_heaps.h"

namespace heapscape::analysis {
namespace {

using Json = nlohmann::ordered_json;

Json bytes(std::optional<Bytes> amount) {
    return amount ? Json(raw(*amount)) : Json();
}

Json text(const std::string& value) {
    return value.empty() ? Json() : Json(value);
}

Json findingsOf(const std::optional<JudgedProcess>& judged) {
    if (!judged) return {};
    Json list = Json::array();
    for (size_t i = 0; i < judged->sites.size(); ++i) {
        const Finding& finding = judged->verdict.findings[i];
        list.push_back({{"cause", nameOf(finding.cause)},
                        {"bytes", raw(finding.bytes)},
                        {"margin_bytes", raw(finding.margin)},
                        {"growing", finding.growing},
                        {"function", judged->sites[i] ? Json(judged->sites[i]->function) : Json()}});
    }
    return list;
}

Json describe(const TreeProcess& process, const std::map<StreamId, uint64_t>& images) {
    uint64_t allocations = 0;
    Json heaps = Json::array();
    for (const StreamInfo* stream : process.heaps) {
        if (stream->pool.empty() || isFurtherHeap(*stream)) allocations += stream->allocations;
        heaps.push_back({{"image", images.at(stream->id)},
                         {"pool", text(stream->pool)},
                         {"command", stream->command},
                         {"allocations", stream->allocations}});
    }
    const std::optional<VerdictKind> verdict = process.verdict();
    return {{"pid", process.pid == 0 ? Json() : Json(process.pid)},
            {"allocations", allocations},
            {"heaps", heaps},
            {"parent", process.parent ? Json(*process.parent) : Json()},
            {"title", text(process.title)},
            {"at_peak", process.countsAtPeak},
            {"resident_bytes", bytes(process.resident)},
            {"proportional_bytes", bytes(process.proportional)},
            {"shared_with_parent_bytes", process.inherited ? bytes(process.inherited->shared) : Json()},
            {"copied_bytes", process.inherited ? bytes(process.inherited->copied) : Json()},
            {"verdict", verdict ? Json(nameOf(*verdict)) : Json()},
            {"findings", findingsOf(process.judged)}};
}

}  // namespace

void addTree(const Tree& tree, Json& json) {
    json["tree"] = {{"peak_bytes", tree.peak ? bytes(tree.peak->bytes) : Json()},
                    {"peak_time_ns", tree.peak ? Json(raw(tree.peak->time)) : Json()},
                    {"end_bytes", bytes(tree.endBytes())},
                    {"limit_bytes", bytes(tree.limit)}};
    const std::map<StreamId, uint64_t> images = imageNumbers(*tree.reader);
    Json& processes = json["processes"] = Json::array();
    for (const TreeProcess& process : tree.processes) processes.push_back(describe(process, images));
}

}  // namespace heapscape::analysis

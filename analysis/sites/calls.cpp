#include "analysis/sites/calls.h"

namespace heapscape::analysis {
namespace {

using Neighbours = std::map<std::string, Calls::Neighbour>;

std::vector<Calls::Neighbour> costliestFirst(const Neighbours& neighbours) {
    std::vector<Calls::Neighbour> ranked;
    for (const auto& [function, neighbour] : neighbours) ranked.push_back(neighbour);
    std::ranges::stable_sort(ranked, std::greater(),
                             [](const Calls::Neighbour& each) { return each.cost.bytes; });
    return ranked;
}

}  // namespace

Calls callsOf(const CallTree& tree, const std::string& function) {
    const std::vector<CallTree::Node>& nodes = tree.nodes;
    const auto nameAt = [&](size_t node) -> const std::string& { return nodes[node].line.function; };
    const auto isFirst = [&](size_t node, bool withItsCaller) {
        for (size_t above = nodes[node].parent; above != 0; above = nodes[above].parent) {
            if (nameAt(above) == nameAt(node) &&
                (!withItsCaller || nameAt(nodes[above].parent) == nameAt(nodes[node].parent)))
                return false;
        }
        return true;
    };
    Calls calls;
    Neighbours callers;
    Neighbours callees;
    const auto add = [&](Neighbours& neighbours, size_t neighbour, const Cost& cost) {
        neighbours.try_emplace(nameAt(neighbour), Calls::Neighbour{nodes[neighbour].line, {}})
            .first->second.cost += cost;
    };
    for (size_t node = 1; node < nodes.size(); ++node) {
        if (nameAt(node) != function) continue;
        const CallTree::Node& each = nodes[node];
        if (isFirst(node, false)) calls.total += each.total;
        if (each.parent != 0 && isFirst(node, true)) add(callers, each.parent, each.total);
        calls.own += each.total;
        for (const size_t child : each.children) {
            calls.own +=
                {-nodes[child].total.bytes, -nodes[child].total.blocks, -nodes[child].total.variance};
            if (isFirst(child, true)) add(callees, child, nodes[child].total);
        }
    }
    calls.callers = costliestFirst(callers);
    calls.callees = costliestFirst(callees);
    return calls;
}

}  // namespace heapscape::analysis

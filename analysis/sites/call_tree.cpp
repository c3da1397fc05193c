#include "analysis/sites/call_tree.h"

namespace heapscape::analysis {

CallTree buildCallTree(const Sites& sites, const Answer& answer, TreeRoot root) {
    tsl::robin_map<std::string, uint32_t> functions;
    tsl::robin_map<uint64_t, uint32_t, MixedHash> functionsOfLines;
    const auto functionOf = [&](SiteId line) {
        const auto [known, isNew] =
            functionsOfLines.try_emplace(uint64_t{raw(line.frame)} << 32 | line.line, 0);
        if (isNew)
            known.value() =
                functions.try_emplace(sites.lineOf(line).function, functions.size()).first->second;
        return known->second;
    };

    CallTree tree{std::vector<CallTree::Node>(1)};
    tsl::robin_map<uint64_t, size_t, MixedHash> children;  // by parent and function
    // The origins come heaviest first, so each node is made by its heaviest.
    for (const OriginCost& each : answer.origins) {
        std::vector<SiteId> path = sites.pathFromSite(each.origin);
        if (root == TreeRoot::Outermost) std::reverse(path.begin(), path.end());
        size_t node = 0;
        tree.nodes[0].total += each.cost;
        for (const SiteId line : path) {
            const auto [child, isNew] =
                children.try_emplace(uint64_t{node} << 32 | functionOf(line), tree.nodes.size());
            if (isNew) {
                tree.nodes[node].children.push_back(child->second);
                tree.nodes.push_back({sites.lineOf(line), {}, each.origin, node, {}});
            }
            node = child->second;
            tree.nodes[node].total += each.cost;
        }
    }
    for (CallTree::Node& node : tree.nodes) {
        std::stable_sort(node.children.begin(), node.children.end(), [&](size_t a, size_t b) {
            return tree.nodes[a].total.bytes > tree.nodes[b].total.bytes;
        });
    }
    return tree;
}

}  // namespace heapscape::analysis

// The parts of hsmalloc that stand alone.
#include <gtest/gtest.h>

#include <random>
#include <set>

#include "allocator/arena/address_heap.h"
#include "allocator/common/purge_policy.h"

namespace heapscape::allocator {
namespace {

TEST(AddressHeap, AgreesWithASet) {
    struct Node {
        size_t start;
        Node *child, *next, *previous;
    };
    std::vector<Node> nodes(300);
    std::set<size_t> model;
    AddressHeap<Node> heap;
    std::mt19937 random(1);
    for (int step = 0; step < 20000; ++step) {
        const size_t chosen = step % 4 == 0 && !model.empty() ? *model.begin() : random() % nodes.size();
        nodes[chosen].start = chosen;
        if (model.insert(chosen).second) {
            heap.insert(&nodes[chosen]);
        } else {
            model.erase(chosen);
            heap.remove(&nodes[chosen]);
        }
        ASSERT_EQ(heap.lowest(), model.empty() ? nullptr : &nodes[*model.begin()]);
        if (step % 100 != 0) continue;
        std::multiset<size_t> visited;
        heap.forEach([&visited](const Node& node) { visited.insert(node.start); });
        ASSERT_EQ(visited, std::multiset<size_t>(model.begin(), model.end()));
    }
}

constexpr PurgePolicy::Settings kSettings{.ratio = 10, .delayMs = 1000, .headroomPercent = 25};

// A heap of 1000 pages that was purged at time 0, and grew back at the given time.
PurgePolicy afterGrowingBack(uint64_t whenMs) {
    PurgePolicy policy(kSettings);
    policy.purged(1000, 0);
    policy.tookCleanPages(1000, whenMs);
    policy.excess({1000, 0, 0}, whenMs);
    return policy;
}

TEST(PurgePolicy, KeepsAShareOfTheActivePagesOrTheFloor) {
    PurgePolicy policy(kSettings);
    EXPECT_EQ(policy.excess({1000, 100, 20}, 0), 0);
    EXPECT_EQ(policy.excess({1000, 101, 20}, 0), 51);
    EXPECT_EQ(policy.excess({0, 20, 20}, 0), 0);
    EXPECT_EQ(policy.excess({0, 21, 20}, 0), 11);
    EXPECT_EQ(PurgePolicy({0, 1000, 0}).excess({0, 100000, 0}, 0), 0);
}

TEST(PurgePolicy, SparesAHeapThatCycles) {
    PurgePolicy policy = afterGrowingBack(100);
    for (uint64_t now = 200; now < 20000; now += 200) {
        ASSERT_EQ(policy.excess({0, 1000, 0}, now), 0);
        ASSERT_EQ(policy.excess({1000, 0, 0}, now + 100), 0);
    }
}

TEST(PurgePolicy, LearnsNothingFromGrowthLongAfterAPurge) {
    EXPECT_EQ(afterGrowingBack(5000).excess({0, 1000, 0}, 5001), 1000);
}

TEST(PurgePolicy, TakesBackAnAllowanceThatLiesIdle) {
    PurgePolicy busy = afterGrowingBack(100);
    uint64_t now = 100;
    while (now < 10000 && busy.excess({0, 1000, 0}, now) == 0) now += 100;
    EXPECT_EQ(now, 2000);
    EXPECT_EQ(afterGrowingBack(100).excess({0, 1000, 0}, 60000), 1000);
}

TEST(PurgePolicy, BacksOffFromLockedMemory) {
    PurgePolicy policy(kSettings);
    policy.failedToPurge(500);
    EXPECT_EQ(policy.excess({0, 600, 0}, 1), 0);
    EXPECT_EQ(policy.excess({0, 600, 0}, 1000), 600);
}

}  // namespace
}  // namespace heapscape::allocator

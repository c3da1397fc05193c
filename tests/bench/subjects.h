// The programs on which predictions are held against real runs.
#pragma once

#include "tests/bench/subject.h"

namespace heapscape::bench {

// `command` begins with a path in the build tree.
Subject builtSubject(const std::string& name, const std::string& allocator, const testing::Words& command);
// One of tests/bench/workloads, on glibc.
Subject workloadSubject(const std::string& name);
// Is filled, loses nine keys in ten, and then rests.
Subject redisSubject(int keys = 200'000);

// Small models of troubles with a known cause.
std::vector<Subject> caseSubjects();
// Ruby, Node with sharp, and MariaDB, each under load.
std::vector<Subject> serviceSubjects();

}  // namespace heapscape::bench

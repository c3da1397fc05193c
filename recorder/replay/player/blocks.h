// Makes the calls that steps ask for, writes to the blocks, and checks that the allocator keeps its word.
//
// A block is marked with a byte that follows from its slot: throughout its head, once on each further
// page, and at the end of the touched part. That makes its pages resident, and shows when another block
// or a careless realloc has been there.
#pragma once

#include "recorder/replay/protocol.h"

namespace heapscape::replay::blocks {

void start(Stage& stage);
// Any step but Retire.
void perform(uint32_t index);
// The same, once the slot's earlier steps on other threads are done.
void performInTurn(uint32_t index);
void checkAll();

// Leaves the reason for the driver, and ends the process.
[[noreturn]] void fail(Fault fault, uint64_t size);
// Zeroed memory that does not count as anonymous.
void* ownMemory(size_t size, int flags);

}  // namespace heapscape::replay::blocks

// The tables of a trace, and the rows that both the reader and the writer must agree on.
// docs/format.md is the specification.
#pragma once

#include <vector>

#include "formats/store/database.h"
#include "formats/stream.h"

namespace heapscape::schema {

constexpr uint32_t kApplicationId = 0x48536370;  // "HScp"
constexpr uint32_t kFormatVersion = 2;           // of new traces; every earlier one is read too

void create(Database& database);
// Throws unless the database is a trace that this release can read.
void requireTrace(Database& database, const std::string& name);

void saveStream(Database& database, const StreamInfo& stream);
// Without their properties. Returns nothing for a row that fails its checksum.
std::vector<std::optional<StreamInfo>> loadStreams(Database& database);

// The trace's own properties are those of StreamId::None.
void saveProperties(Database& database, StreamId stream, const Properties& properties);
Properties loadProperties(Database& database, StreamId stream);

// Names a running process so that no later one, on any machine, has the same name. Empty if it is gone.
std::string processIdentity(uint64_t pid);

}  // namespace heapscape::schema

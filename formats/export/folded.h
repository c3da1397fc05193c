// Folded stacks, for flame graphs: "main;churn;make_node 144", outermost first, weighed in bytes.
#pragma once

#include "formats/export/output.h"
#include "formats/export/tables.h"

namespace heapscape::exporting {

void writeFolded(Output& out, const Stacks& stacks, const StackTable& table);

}  // namespace heapscape::exporting

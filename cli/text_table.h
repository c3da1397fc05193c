// Columns and paragraphs for a terminal. The text must already be safe for one.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace heapscape::cli {

using TextRow = std::vector<std::string>;

// `alignment` has an 'l' or an 'r' for each column; further columns go to the left.
void printColumns(std::string_view alignment, const std::vector<TextRow>& rows,
                  std::string_view indent = "  ");
void printParagraph(std::string_view text, std::string_view indent = "  ");

}  // namespace heapscape::cli

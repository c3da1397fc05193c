// The analysis writes for the command line, where a remedy is an option to add. The window has menus for
// those.
#pragma once

#include <QString>
#include <string_view>

namespace heapscape::viewer {

// As label(), with the window's way of doing a thing in place of Heapscape's options.
QString plainWords(std::string_view sentences);
QString plainWords(QString sentences);

}  // namespace heapscape::viewer

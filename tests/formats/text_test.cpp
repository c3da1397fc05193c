#include "formats/text.h"

#include <gtest/gtest.h>

namespace heapscape {
namespace {

TEST(Text, PrintableEscapesWhatATerminalWouldObey) {
    EXPECT_EQ(printable("a\x1b[2J\n\xff\xc2\x9b é"), "a\\x1b[2J\\x0a\\xff\\xc2\\x9b é");
    EXPECT_EQ(printable("\xe2\x82"), "\\xe2\\x82");
    EXPECT_EQ(printable("abcdef", 3), "abc…");
}

TEST(Text, FormatsToThreeDigits) {
    EXPECT_EQ(formatBytes(Bytes{1023}), "1023 B");
    EXPECT_EQ(formatBytes(Bytes{1536}), "1.50 KiB");
    EXPECT_EQ(formatBytes(Bytes{UINT64_MAX}), "16.0 EiB");
    EXPECT_EQ(formatCount(18600000), "18,600,000");
    EXPECT_EQ(formatDuration(milliseconds(12500)), "12.5 s");
}

TEST(Text, ParsesUnitsAndRefusesTheRest) {
    EXPECT_TRUE(parseBytes("1.5G") == Bytes{3ULL << 29});
    EXPECT_TRUE(parseDuration("10m") == milliseconds(600000));
    for (const char* text : {"", "G", "-1K", "1X", "nan", "inf", "99999999T"})
        EXPECT_FALSE(parseBytes(text)) << text;
    EXPECT_FALSE(parseDuration("10"));
}

}  // namespace
}  // namespace heapscape

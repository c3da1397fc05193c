#include "analysis/sites/function_names.h"

#include <gtest/gtest.h>

namespace heapscape::analysis {
namespace {

TEST(FunctionNames, TheFunctionsOwnNameIsTheLastToGo) {
    const std::string map = "std::map<std::basic_string<char>, std::vector<int, std::allocator<int> > >";
    const std::string insert = "void shop::cache::Table<" + map + ">::insert<int>(" + map + " const&) const";
    EXPECT_EQ(shortName(insert, 1000), insert);
    EXPECT_EQ(shortName(insert, 60), "shop::cache::Table<…>::insert<…>");
    EXPECT_EQ(shortName(insert, 28), "…Table<…>::insert<…>");
    EXPECT_EQ(shortName(insert, 16), "…insert<…>");
    EXPECT_EQ(shortName("(anonymous namespace)::Reader::operator<<(" + map + ")", 22), "…Reader::operator<<");
    EXPECT_EQ(shortName("shop::Pool<" + map + ">::operator new(unsigned long)", 16), "…operator new");
    EXPECT_EQ(shortName("shop::Server::run(" + map + ")::{lambda(int)#1}::operator()(int) const", 24),
              "…run(…)::{lambda}");
    EXPECT_EQ(shortName("libwith-a-very-long-name-indeed.so.1+0x1a2b", 26), "libwith…+0x1a2b");
}

TEST(FunctionNames, AKindOfBlockKeepsItsWords) {
    EXPECT_EQ(shortName("string held by shop::Cache<int, long>", 33), "string held by shop::Cache<…>");
    EXPECT_EQ(shortName("shop::Receipt, no pointer found", 28), "…Receipt, no pointer found");
}

TEST(FunctionNames, BrokenNamesStayText) {
    for (const char* name :
         {"<<<<<<<<<<<<", ">>>>)))):: :: ", "operator", "::::::::::::", "a\n::b\x1b(c)", ""}) {
        const std::string shortened = shortName(name, 4);
        EXPECT_EQ(shortened.empty(), *name == '\0') << name;
        EXPECT_EQ(shortened.find_first_of("\n\x1b"), std::string::npos);
    }
}

}  // namespace
}  // namespace heapscape::analysis

// Frames that lie in no file of machine code: those of an interpreter's scripts, and those of code that was
// generated at run time. Each language has a module of its own, with a name in brackets for a path.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace heapscape {

struct Stacks;

enum class Language : uint8_t { Native, Python, JavaScript, Java, Generated };

inline constexpr std::array<std::string_view, 5> kLanguageModules = {"", "[python]", "[javascript]", "[java]",
                                                                     "[generated]"};

constexpr std::string_view modulePathOf(Language language) {
    return kLanguageModules[static_cast<size_t>(language)];
}

constexpr Language languageOf(std::string_view modulePath) {
    for (size_t i = 1; i < kLanguageModules.size(); ++i) {
        if (kLanguageModules[i] == modulePath) return static_cast<Language>(i);
    }
    return Language::Native;
}

bool hasPythonFrames(const Stacks& stacks);
// Takes CPython's own frames out of the stacks that have Python frames. Every id keeps its meaning.
void foldInterpreterFrames(Stacks& stacks);

}  // namespace heapscape

#include "analysis/sites/function_names.h"

#include <algorithm>

#include "analysis/sites/kind_titles.h"
#include "formats/text.h"

namespace heapscape::analysis {
namespace {

constexpr std::string_view kOperator = "operator";

// Such as "operator<<" or "operator()", whose signs are no brackets. 0 if the text begins with none.
size_t lengthOfOperator(std::string_view text) {
    if (!text.starts_with(kOperator)) return 0;
    if (text.substr(kOperator.size()).starts_with("()")) return kOperator.size() + 2;
    return std::min(text.find_first_not_of("<>=-+*/%&|^!~", kOperator.size()), text.size());
}

std::string_view withoutParameters(std::string_view function) {
    const size_t close = function.rfind(')');
    if (close == function.npos || function.find("::", close) != function.npos) return function;
    size_t depth = 0;
    for (size_t i = close; i != 0; --i) {
        depth += function[i] == ')' ? 1 : 0;
        if (function[i] == '(' && --depth == 0)
            return function.substr(0, i).ends_with(kOperator) ? function : function.substr(0, i);
    }
    return function;
}

// The pieces between the outermost "::", with an ellipsis for what stands in brackets.
std::vector<std::string> scopesOf(std::string_view name) {
    std::vector<std::string> scopes(1);
    size_t depth = 0;
    bool isOperator = false;
    for (size_t i = 0; i < name.size(); ++i) {
        const char letter = name[i];
        if (const size_t length = lengthOfOperator(name.substr(i)); length != 0) {
            if (depth == 0) scopes.back() += name.substr(i, length);
            isOperator = isOperator || depth == 0;
            i += length - 1;
        } else if (letter == '<' || letter == '(') {
            if (depth++ == 0) scopes.back() += letter + std::string("…");
        } else if ((letter == '>' || letter == ')') && depth != 0) {
            if (--depth == 0) scopes.back() += letter;
        } else if (depth == 0 && name.substr(i).starts_with("::")) {
            scopes.emplace_back();
            ++i;
        } else if (depth == 0 && letter == ' ' && !isOperator && !name.substr(i).starts_with(" const")) {
            scopes.assign(1, "");  // that was the return type
        } else if (depth == 0) {
            scopes.back() += letter;
        }
    }
    return scopes;
}

std::vector<std::string> shorterFunctionNames(std::string_view function) {
    constexpr size_t kMostScopes = 12;
    std::vector<std::string> forms{std::string(function)};
    const auto add = [&](std::string form) {
        if (!form.empty() && form.size() < forms.back().size()) forms.push_back(std::move(form));
    };
    const std::string_view name = withoutParameters(function);
    add(std::string(name));
    // Python's "<module>" and "run.<locals>.work" have no template arguments.
    const bool isPython =
        name.find("::") == name.npos && (name.starts_with('<') || name.find(".<") != name.npos);
    if (isPython || name.find_first_of(":<") == name.npos) return forms;
    std::vector<std::string> scopes = scopesOf(name);
    add(joined(scopes, "::"));
    // A lambda is known by the function that it stands in.
    const auto lambda =
        std::ranges::find_if(scopes, [](const std::string& scope) { return scope.starts_with("{lambda"); });
    if (lambda != scopes.end() && lambda != scopes.begin()) {
        scopes.erase(lambda, scopes.end());
        scopes.back() += "::{lambda}";
    }
    for (size_t kept = std::min(scopes.size(), kMostScopes); kept != 0; --kept) {
        add((kept < scopes.size() ? "…" : "") +
            joined({scopes.end() - static_cast<ptrdiff_t>(kept), scopes.end()}, "::"));
    }
    return forms;
}

}  // namespace

// In the title of a kind of block, only the class or the variable is shortened.
std::vector<std::string> shorterNames(std::string_view function) {
    const size_t heldBy = function.find(kHeldBy);
    const std::string before(function.substr(0, heldBy == function.npos ? 0 : heldBy + kHeldBy.size()));
    function.remove_prefix(before.size());
    const std::string_view after = function.ends_with(kNoPointerFound) ? kNoPointerFound : "";
    function.remove_suffix(after.size());
    std::vector<std::string> forms = shorterFunctionNames(function);
    for (std::string& form : forms) form.insert(0, before).append(after);
    return forms;
}

std::string shortName(std::string_view function, size_t limit) {
    if (function.size() <= limit) return printable(function);
    constexpr size_t kLongestOffset = 19;
    if (const size_t offset = function.rfind("+0x");
        offset != function.npos && function.size() - offset <= kLongestOffset && limit > kLongestOffset)
        return printable(function.substr(0, offset), limit - kLongestOffset) +
               printable(function.substr(offset));
    const std::vector<std::string> forms = shorterNames(function);
    const auto fitting =
        std::ranges::find_if(forms, [&](const std::string& form) { return form.size() <= limit; });
    return printable(fitting == forms.end() ? forms.back() : *fitting, limit);
}

}  // namespace heapscape::analysis

#include "analysis/sites/site_names.h"

#include <fmt/format.h>

#include "analysis/sites/function_names.h"
#include "analysis/sites/line_roles.h"
#include "formats/pointer_scan.h"
#include "formats/text.h"

namespace heapscape::analysis {
namespace {

const std::string& modulePathOf(const Sites& sites, SiteId site) {
    const Stacks& stacks = sites.heap().stacks();
    return stacks.module(stacks.frame(site.frame).module).path;
}

std::string fileNameOf(const std::string& path) {
    constexpr size_t kLongestName = 60;
    return printable(path.substr(path.rfind('/') + 1), kLongestName);
}

// A Python package's first file is known by its folder.
std::string withoutInit(const std::string& file) {
    return file.ends_with("/__init__.py") ? file.substr(0, file.rfind('/')) : file;
}

bool lacksItsStack(const Sites& sites, Origin origin) {
    return origin.caller != FrameId::None && origin.stack == StackId::None &&
           !sites.isOwn(sites.siteOf(origin));
}

// The flags that would name the stack's generated code. Some pieces of it lack names even with them.
std::optional<std::string> adviceOnGeneratedCode(const Stacks& stacks, Origin origin) {
    Language language = Language::Native;
    bool hasName = false;
    bool isInterpreted = false;
    for (const FrameId id : stacks.framesOf(origin.stack)) {
        const Frame& frame = stacks.frame(id);
        const Language its = languageOf(stacks.module(frame.module).path);
        if (its == Language::Native || its == Language::Python) continue;
        language = its;
        hasName = hasName || !frame.lines.empty();
        isInterpreted = isInterpreted || stacks.linesOf(id).front().function == "Interpreter";
    }
    if (language == Language::Native) return std::nullopt;
    if (hasName && !stacks.isCutShort(origin.stack)) {
        if (language == Language::JavaScript)
            return "V8 may have inlined your function into another. To see it, add `--no-turbo-inlining "
                   "--no-maglev-inlining` (before Node 20, only the first).";
        if (!isInterpreted) return std::nullopt;
        return "The JVM names a method only once it has compiled it. To name those that seldom run, add "
               "`-Xcomp -XX:TieredStopAtLevel=1 -XX:-Inline`, which slows the start.";
    }
    if (language == Language::JavaScript)
        return "To name JavaScript functions, run node with `--perf-basic-prof "
               "--interpreted-frames-native-stack`.";
    if (language == Language::Java)
        return "To name Java methods, run java with `-XX:+PreserveFramePointer "
               "-XX:+UnlockDiagnosticVMOptions "
               "-XX:+DumpPerfMapAtExit`.";
    return "Generated code is named only if it keeps frame pointers, and the program lists it in "
           "/tmp/perf-PID.map.";
}

}  // namespace

std::string describeLine(const SourceLine& line) {
    constexpr size_t kLongestName = 100;
    const std::string function = shortName(line.function, kLongestName);
    if (line.file.empty()) return function;
    const std::string file = printable(line.file.substr(line.file.rfind('/') + 1), kLongestName);
    return line.line == 0 ? fmt::format("{} ({})", function, file)
                          : fmt::format("{} ({}:{})", function, file, line.line);
}

std::string describeSite(const Sites& sites, SiteId site) {
    return describeLine(sites.lineOf(site)) + (sites.isWrapper(site) ? " [caller unknown]" : "");
}

std::string describeSiteWithCallers(const Sites& sites, SiteId site, Origin origin) {
    constexpr size_t kCallersShown = 2;
    constexpr size_t kLongestName = 40;
    std::string text = describeSite(sites, site);
    const std::vector<SiteId> path = sites.pathFromSite(origin);
    if (modulePathOf(sites, site) == kKindsModule) {
        // Of a kind's chain of holders, the root says most.
        const std::string root = printable(sites.lineOf(path.back()).function, 2 * kLongestName);
        return text.ends_with(root) ? text : text + (path.size() > 2 ? " < … < " : " < ") + root;
    }
    const auto isNative = [&](SiteId id) { return languageOf(modulePathOf(sites, id)) == Language::Native; };
    for (size_t i = 1, shown = 0; i < path.size() && shown < kCallersShown && !sites.isWrapper(path[i]);
         ++i) {
        // Between a script's functions lies its runtime's plumbing.
        if (!isNative(site) && isNative(path[i]) && !sites.isOwn(path[i])) continue;
        text += " < " + shortName(sites.lineOf(path[i]).function, kLongestName);
        ++shown;
    }
    if (!sites.isWrapper(site) && lacksItsStack(sites, origin)) text += " [caller unknown]";
    const std::string library = describeLibraryBelow(sites, origin);
    return library.empty() ? text : text + ", " + library;
}

std::string describeLibraryBelow(const Sites& sites, Origin origin) {
    constexpr size_t kLongestName = 40;
    const std::optional<SiteId> library = sites.libraryBelow(origin);
    if (!library) return "";
    const std::string& path = modulePathOf(sites, *library);
    if (languageOf(path) != Language::Native) {
        const SourceLine line = sites.lineOf(*library);
        const std::string package(packageOf(line.file));
        const std::string whose =
            package.empty() ? fileNameOf(withoutInit(line.file)) : printable(package, kLongestName);
        return "inside " + shortName(line.function, kLongestName) + (whose.empty() ? "" : " (" + whose + ")");
    }
    const bool isApart = !path.empty() && path != modulePathOf(sites, sites.siteOf(origin));
    return "inside " +
           (isApart ? fileNameOf(path) : shortName(sites.lineOf(*library).function, kLongestName));
}

std::optional<std::string> adviceOnNames(const Sites& sites, Origin origin) {
    if (lacksItsStack(sites, origin))
        return "None of these blocks had its stack taken; `heapscape record --stacks all` would name the "
               "caller.";
    const SiteId site = sites.siteOf(origin);
    const std::string& path = modulePathOf(sites, site);
    // A Java site may only be the nearest method that has been compiled.
    if (!sites.isOwn(site) || languageOf(path) == Language::Java) {
        if (auto advice = adviceOnGeneratedCode(sites.heap().stacks(), origin)) return advice;
    }
    if (languageOf(path) != Language::Native) return std::nullopt;
    const bool isNamed = !sites.heap().stacks().frame(site.frame).lines.empty();
    if (path.empty() || sites.lineOf(site).line != 0 || (isNamed && !sites.isOwn(site))) return std::nullopt;
    const std::string lack =
        fmt::format("{} has no {}", fileNameOf(path), isNamed ? "line numbers" : "names for its functions");
    if (!ModuleTraits(path).isInstalled) {
        return lack +
               ": build it with -g and record again, or give its debug files to `heapscape symbolize "
               "FILE --debug-dir FOLDER`.";
    }
    return fmt::format(
        "{}: install the debug symbols of its package (the -dbgsym package on Debian and Ubuntu, -debuginfo "
        "on Fedora) or set DEBUGINFOD_URLS, then run `heapscape symbolize FILE`.",
        lack);
}

}  // namespace heapscape::analysis

#include "analysis/sites/line_roles.h"

#include <algorithm>

namespace heapscape::analysis {
namespace {

using Texts = std::initializer_list<std::string_view>;

bool containsAny(std::string_view text, Texts parts) {
    return std::ranges::any_of(parts, [&](auto part) { return text.find(part) != text.npos; });
}

bool startsWithAny(std::string_view text, Texts parts) {
    return std::ranges::any_of(parts, [&](auto part) { return text.starts_with(part); });
}

bool isAnyOf(std::string_view text, Texts choices) {
    return std::ranges::count(choices, text) != 0;
}

// "python3.11" and "libpython3.11.so.1.0" both give "python".
std::string_view stemOf(std::string_view file) {
    if (file.starts_with("lib")) file.remove_prefix(3);
    return file.substr(0, file.find_first_of("0123456789."));
}

// "int* a::B<int>::Get(int)" gives "a::b::get".
std::string bareName(std::string_view function) {
    std::string name;
    int depth = 0;
    for (const char c : function) {
        if (c == '(' && depth == 0 && !name.empty() && name.back() != ' ' && name.back() != ':') break;
        if (c == '<' || c == '(') ++depth;
        if (depth == 0 && c == ' ') name.clear();
        if (depth == 0 && c != ' ') name += static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
        if ((c == '>' || c == ')') && depth > 0) --depth;
    }
    return name;
}

// Rust's "<Type as Trait>::method" belongs to the type's crate, or to the trait's if the type is built in.
bool isRustStandardMethod(std::string_view function) {
    if (!function.starts_with('<')) return false;
    const auto pathIn = [](std::string_view text) {
        for (const std::string_view prefix : {"&", "*const ", "*", "mut ", "dyn ", "[", "("}) {
            while (text.starts_with(prefix)) text.remove_prefix(prefix.size());
        }
        const std::string_view path = text.substr(0, text.find_first_of("<> ,;]"));
        return path.find("::") == path.npos ? std::string_view() : path;
    };
    std::string_view path = pathIn(function.substr(1));
    if (const size_t trait = function.find(" as "); path.empty() && trait != function.npos)
        path = pathIn(function.substr(trait + 4));
    return path.empty() || startsWithAny(path, {"alloc::", "core::", "std::", "hashbrown::"});
}

bool isStandardLibrary(const SourceLine& line, std::string_view name) {
    // The program's own code is often inlined into these, which only debug information would show.
    if (line.file.empty() &&
        containsAny(name, {"::_m_run", "::_m_invoke", "std::__invoke", "__thread_proxy",
                           "std::__function::__func", "_short_backtrace", "core::ops::function"}))
        return false;
    return containsAny(line.function, {"operator new"}) || isRustStandardMethod(line.function) ||
           startsWithAny(name, {"std::", "__gnu_cxx::", "alloc::", "core::", "hashbrown::", "__rust",
                                "__rdl_", "runtime.", "_cgo_", "x_cgo_", "crosscall", "__libc_"}) ||
           containsAny(name, {"._cfunc_", "._cgo_"}) || name == "_start" ||
           containsAny(line.file, {"/include/c++/", "/rustc/", "/rustlib/src/", "/rust/deps/",
                                   "/usr/local/go/src/", "/usr/lib/go", "/usr/share/go-"});
}

// Such as xalloc, pool_allocate or Arena::Alloc, but not allocate_node, which says what the block is for.
bool isAllocatorByName(std::string_view name) {
    name = name.substr(name.rfind(':') + 1);
    if (containsAny(name, {"malloc", "calloc", "realloc", "memalign", "strdup", "strndup", "memdup"}))
        return true;
    name = name.substr(0, name.find('.'));                  // the compiler's clones, such as xalloc.part.0
    name = name.substr(0, name.find_last_not_of('0') + 1);  // those that clear, such as palloc0
    return (name.ends_with("alloc") || name.ends_with("allocate") || name.ends_with("mmap")) &&
           name.find("dealloc") == name.npos;
}

// Source that a package manager fetched, and that was compiled into the user's module.
bool isPackagedSource(std::string_view file) {
    return startsWithAny(file, {"/usr/include/", "/usr/local/include/"}) ||
           containsAny(file, {"cargo/registry/", "cargo/git/", "/pkg/mod/", "/.conan", "/vcpkg_installed/",
                              "/site-packages/", "/_deps/", "/src/conda/", "/feedstock_root/"});
}

bool isLibrary(const ModuleTraits& module, bool hasSource) {
    if (module.isInterpreter) return true;
    return !module.isProgram && (module.isInstalled || (module.isVersioned && !hasSource));
}

LineRole roleInPython(const SourceLine& line) {
    const std::string_view file = line.file;
    if (!packageOf(file).empty()) return LineRole::ScriptPackage;
    if (file.starts_with("<frozen ") || containsAny(file, {"/lib/python3", "/lib64/python3"}))
        return LineRole::ScriptLibrary;
    if (file.empty() ||
        (file.starts_with('<') && !startsWithAny(file, {"<stdin", "<python-input", "<ipython"})))
        return LineRole::Snippet;
    // Such as bin/gunicorn, which a package manager wrote, and which is outermost on every stack.
    const size_t name = file.rfind('/') + 1;
    const bool isLauncher =
        line.function == "<module>" && file.substr(0, name).ends_with("/bin/") && !file.ends_with(".py");
    return isLauncher ? LineRole::ScriptLibrary : LineRole::Own;
}

LineRole roleInJavaScript(const SourceLine& line) {
    if (line.line == 0) return LineRole::Runtime;
    if (startsWithAny(line.file, {"node:", "internal/", "/usr/share/nodejs/"}))
        return LineRole::ScriptLibrary;
    return packageOf(line.file).empty() ? LineRole::Own : LineRole::ScriptPackage;
}

// A method does not tell which archive it came from, so the common libraries are known by their names.
LineRole roleInJava(std::string_view method) {
    const size_t parameters = method.find('(');
    if (parameters == method.npos || method.substr(0, parameters).find(' ') != method.npos ||
        containsAny(method, {"$$Lambda", "LambdaForm$"}))
        return LineRole::Runtime;
    if (startsWithAny(method,
                      {"java.", "javax.", "jdk.", "sun.", "com.sun.", "kotlin.", "scala.", "clojure."}))
        return LineRole::ScriptLibrary;
    return startsWithAny(method, {"org.apache.",    "org.eclipse.",   "org.springframework.",
                                  "org.hibernate.", "org.rocksdb.",   "org.xerial.",
                                  "org.lwjgl.",     "org.bytedeco.",  "io.netty.",
                                  "io.grpc.",       "io.vertx.",      "io.undertow.",
                                  "com.google.",    "com.fasterxml.", "com.github.luben.",
                                  "net.jpountz.",   "jakarta.",       "kotlinx.",
                                  "okhttp3.",       "okio.",          "reactor.",
                                  "akka."})
               ? LineRole::ScriptPackage
               : LineRole::Own;
}

}  // namespace

ModuleTraits::ModuleTraits(std::string_view path) : language(languageOf(path)), isUnknown(path.empty()) {
    if (language != Language::Native) return;
    const std::string_view file = path.substr(path.rfind('/') + 1);
    const std::string_view folder = path.substr(0, path.size() - file.size());
    const bool hasVersion = containsAny(file, {".so."});
    isProgram = !isUnknown && !hasVersion && !file.ends_with(".so") && !file.ends_with(".node");
    isVersioned = hasVersion && (folder.ends_with("/lib/") || folder.ends_with("/lib64/"));
    isInstalled =
        startsWithAny(path, {"/lib/", "/lib64/", "/bin/", "/sbin/", "/usr/lib", "/usr/bin/", "/usr/sbin/",
                             "/usr/local/lib", "/nix/store/", "/gnu/store/", "/snap/"}) ||
        containsAny(
            folder,
            {"/site-packages/", "/dist-packages/", "/lib-dynload/", "/node_modules/", "/gems/",
             "/lib/ruby/",      "/lib/perl",       "/jvm/",         "/jdk",           "/conda/",
             "/.conda/",        "/miniconda",      "/anaconda",     "/miniforge",     "/mambaforge",
             "/micromamba/",    "/.pixi/",         "/.rustup/",     "/.conan",        "/vcpkg_installed/",
             "/.linuxbrew/"});
    isInterpreter =
        isAnyOf(stemOf(file), {"python",  "pypy",  "ruby", "perl", "php",    "php-fpm", "php-cgi", "node",
                               "nodejs",  "deno",  "bun",  "java", "jvm",    "jli",     "lua",     "luajit",
                               "luajit-", "tclsh", "tcl",  "beam", "dotnet", "coreclr", "julia",   "R"});
    isRuntime = startsWithAny(file, {"libc.so", "libc-2.", "libpthread", "libstdc++.so", "libc++.so",
                                     "libc++abi.so", "libgcc_s.so", "libstd-", "ld-linux", "ld-2."});
}

LineRole roleOfLine(const SourceLine& line, const ModuleTraits& module) {
    if (module.language == Language::Python) return roleInPython(line);
    if (module.language == Language::JavaScript) return roleInJavaScript(line);
    if (module.language == Language::Java) return roleInJava(line.function);
    if (module.language == Language::Generated) return LineRole::Library;
    const std::string name = bareName(line.function);
    if (module.isRuntime || isStandardLibrary(line, name)) return LineRole::Runtime;
    if (isAllocatorByName(name)) return LineRole::Allocator;
    return isLibrary(module, !line.file.empty()) || isPackagedSource(line.file) ? LineRole::Library
                                                                                : LineRole::Own;
}

LineRole roleOfUnnamed(const ModuleTraits& module) {
    if (module.isRuntime || module.language != Language::Native) return LineRole::Runtime;
    return module.isUnknown || isLibrary(module, false) ? LineRole::UnnamedLibrary : LineRole::Own;
}

std::string_view packageOf(std::string_view file) {
    for (const std::string_view folder : {"/site-packages/", "/dist-packages/", "/node_modules/"}) {
        if (const size_t place = file.rfind(folder); place != file.npos) {
            file.remove_prefix(place + folder.size());
            return file.substr(0, file.find('/', file.starts_with('@') ? file.find('/') + 1 : 0));
        }
    }
    return {};
}

bool soundsLikeAllocator(std::string_view function) {
    return containsAny(bareName(function), {"alloc"});
}

}  // namespace heapscape::analysis

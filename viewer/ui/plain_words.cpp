#include "viewer/ui/plain_words.h"

#include <QRegularExpression>

#include "viewer/paint/labels.h"

namespace heapscape::viewer {
namespace {

// Tried in order.
constexpr std::pair<const char*, const char*> kPhrases[] = {
    {"the function to isolate does not call malloc itself.*--stacks all",
     "with sampled stacks, a pool can take only the blocks of up to 4 KiB for which the site calls malloc "
     "itself, "
     "and there are none; record the program with every stack"},
    {"`(?:heapscape )?record --stacks all`", "recording with every stack"},
    {"with `?--stacks all`?", "with every stack"},
    {"take fewer stacks with --stacks sampled", "do without every stack"},
    {" with --stacks", ""},
    {"add `--at peak`", "go to the peak"},
    {"add `--at (\\d+)` to judge", "go to event \\1 to see"},
    {"`--at (\\d+)` shows", "going to event \\1 shows"},
    {"build it with -g", "build it with debug information"},
    {"`heapscape diff`", "Compare ▸ Every allocator"},
    {"`heapscape advise`", "Compare ▸ Advise"},
    {"`heapscape replay`", "Compare ▸ A replay"},
    {"(in|;) `heapscape report`", "\\1 the list of sites"},
    {"`heapscape report`", "The list of sites"},
    {"`heapscape symbolize FILE --debug-dir FOLDER`", "`heapscape symbolize`"},
    {" \\(`heapscape record --allocator A`\\), and diff", ", and compare"},
    {"with `--allocator (\\w+)`", "on \\1"},
    {"with --allocator", "in Compare ▸ A replay with settings"},
    {"without --keep or --paused", "with no rolling window and no pause"},
    {"with a --max-wait long enough", "and let the program wait long enough"},
    {": leave it out with --to", ""},
    {"; `--to end` takes it in", ""},
    {" --pid chooses one\\.", ""},
    {"use --pace recorded", "a replay from the command line can keep the recorded pace"},
    {"give it real time with --pace recorded", "replay it from the command line, at the recorded pace"},
    {"with --regions 1, which keeps", "in full, keeping"},
    {"with `?--regions (\\d+)`?", "in one region of \\1"},
    {"without `?--regions`?", "in full"},
    {"with `?--regions`?", "a sample of the regions"},
    {"`heapscape inspect --every 10m` makes them", "the command line can make them at intervals"},
    {"and --max-pause is", "and the limit is"},
    {"`--max-pause (\\w+)` would do", "On the command line, a limit of \\1 would do"},
    {"`--contents` shows", "An inspection with contents shows"},
    {"`heapscape record --scan`", "a recording with a pointer scan"},
    // What has no phrase above loses nothing but its dashes.
    {"(^|[ (`])--([a-z][a-z-]*)", "\\1“\\2”"},
};

}  // namespace

QString plainWords(QString sentences) {
    // Node's own options are the remedy itself.
    if (sentences.contains("node --")) return sentences;
    for (const auto& [pattern, words] : kPhrases) {
        if (!sentences.contains("--") && !sentences.contains('`')) break;
        sentences.replace(QRegularExpression(pattern), words);
    }
    return sentences;
}

QString plainWords(std::string_view sentences) {
    return plainWords(label(sentences));
}

}  // namespace heapscape::viewer

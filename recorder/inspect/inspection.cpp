#include "recorder/inspect/inspection.h"

#include "formats/secrets.h"

namespace heapscape::recorder {
namespace {

Inspection begunWith(ImageFacts facts, HeapSurvey survey, const InspectOptions& options) {
    if (!options.keepsSecrets) {
        facts.command = withoutSecrets(std::move(facts.command));
        facts.allocatorSettings = withoutSecrets(std::move(facts.allocatorSettings));
    }
    return {std::move(facts), std::move(survey)};
}

// Ctrl+Z would leave a clone with nobody to watch what it costs. It takes effect afterwards.
class Unsuspended {
public:
    Unsuspended() {
        sigset_t suspension;
        sigemptyset(&suspension);
        sigaddset(&suspension, SIGTSTP);
        pthread_sigmask(SIG_BLOCK, &suspension, &before_);
    }
    ~Unsuspended() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }
    Unsuspended(const Unsuspended&) = delete;
    Unsuspended& operator=(const Unsuspended&) = delete;

private:
    sigset_t before_{};
};

Inspection inspectOnce(const ProcessFolder& process, const InspectOptions& options) {
    const Unsuspended unsuspended;
    ImageTaker taker(process, options.image);
    Inspection inspection;
    try {
        try {
            inspection = examine(*taker.take(), options);
        } catch (const LostClone&) {
            if (!taker.turnToCopy()) throw;
            inspection = examine(*taker.take(), options);
        }
        inspection.method = taker.method();
    } catch (const NoImage& reason) {
        inspection = begunWith(taker.outline(), {.whyNone = reason.what()}, options);
        inspection.other = findOtherMemory(inspection.facts, nullptr, {});
    }
    inspection.sharing = taker.sharing();
    inspection.pause = taker.pause();
    return inspection;
}

}  // namespace

Inspection examine(const ProcessImage& image, const InspectOptions& options) {
    Inspection inspection = begunWith(image.facts(), surveyHeaps(image), options);
    inspection.other = findOtherMemory(image.facts(), &image, inspection.survey.heaps);
    if (options.scan && !inspection.survey.heaps.empty())
        inspection.kinds = findBlockKinds(image, inspection.survey.heaps, *options.scan);
    return inspection;
}

Inspection inspectProcess(const ProcessFolder& process, const InspectOptions& options) {
    // A thread that is stopped between two of the allocator's writes makes a sound heap look broken.
    constexpr unsigned kAttempts = 3;
    Nanoseconds longest;
    for (unsigned attempt = 1;; ++attempt) {
        Inspection inspection = inspectOnce(process, options);
        inspection.pause = longest = std::max(longest, inspection.pause.value_or(Nanoseconds{}));
        if (!inspection.survey.isBroken || attempt == kAttempts) return inspection;
    }
}

}  // namespace heapscape::recorder

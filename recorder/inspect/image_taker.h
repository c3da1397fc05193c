// Takes the image of a running process, with as short a pause as is safe.
//
// A clone stops it only while its page tables are copied. Where the clone could do harm, or the process is
// small, its memory is copied while it stands still. All that can be done before or after the pause is done
// there.
#pragma once

#include "recorder/inspect/live_image.h"
#include "recorder/system/process_memory.h"

namespace heapscape::recorder {

enum class ImageMethod { Best, Clone, Copy };

struct ImageOptions {
    ImageMethod method = ImageMethod::Best;
    Nanoseconds maxPause = milliseconds(1000);
};

class ImageTaker {
public:
    // Looks at the process as it runs. Throws Refusal.
    ImageTaker(const ProcessFolder& process, const ImageOptions& options);

    // What is known without a pause: no memory to read, and only the stacks of the threads that wait.
    const ImageFacts& outline() const { return outline_; }
    const std::optional<Sharing>& sharing() const { return before_.sharing; }

    // Stops the process and lets it go. Throws NoImage or Refusal.
    std::unique_ptr<ProcessImage> take();

    // The same in three steps, for a caller who has more to do in that pause. capture() throws CannotInject
    // if the clone fails; prepare() then prepares a copy, for another try. Call finish() once the process
    // runs again.
    void prepare();
    void capture(StoppedProcess& stopped);
    std::unique_ptr<ProcessImage> finish();

    // After LostClone: whether it is allowed to try a copy, which the next take() then does.
    bool turnToCopy();

    // Of take(): the longest of its pauses.
    Nanoseconds pause() const { return pause_; }
    // "a clone", or "a copy" and why not a clone if that would have been quicker.
    std::string method() const;

private:
    std::optional<std::string> objectionToClone();
    void prepareCopy();
    void captureThreads(StoppedProcess& stopped);
    void copyInTime(const StoppedProcess& stopped, const std::vector<AddressRange>& ranges);
    void adoptPages(PageSample pages);
    NoImage tooSlow(Nanoseconds needed) const;

    const ProcessFolder& process_;
    const ImageOptions options_;
    Descriptor memory_;
    PageWalk before_;
    ImageFacts outline_;
    ImageFacts facts_;
    std::string maps_;
    InjectionCode code_{};
    std::vector<AddressRange> notInherited_;  // mappings that a clone lacks, or has blank
    bool usesClone_ = false;
    std::optional<std::string> whyNoClone_;
    std::unique_ptr<MemoryCopy> copy_;
    std::unique_ptr<ProcessClone> clone_;
    Nanoseconds pause_;
};

}  // namespace heapscape::recorder

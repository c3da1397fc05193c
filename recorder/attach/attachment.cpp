#include "recorder/attach/attachment.h"

#include <fmt/format.h>

#include "formats/properties.h"
#include "recorder/attach/foreign_socket.h"
#include "recorder/attach/thread_moves.h"

namespace heapscape::recorder {

Attachment::Attachment(const ProcessFolder& process, AttachContext& context)
    : process_(process),
      context_(context),
      implanting_(process, context.finder.find(process), context.settings) {
    const ModuleAllocator& allocator = implanting_.targets().allocator;
    if (context.settings.regions != 1 && allocator.usableSize == Address{}) {
        whyNoImage_ =
            "The allocator cannot be asked for a block's size, which a sample of them needs; attach "
            "without --regions.";
    }
}

void Attachment::prepareImage() {
    if (!whyNoImage_.empty()) return;
    try {
        if (!taker_) taker_.emplace(process_, context_.inspecting.image);
        taker_->prepare();
    } catch (const NoImage& reason) {
        whyNoImage_ = reason.what();
    }
}

void Attachment::connect() {
    // What a killed recorder has left. Its threads are then out of the implant in time for that to be reused.
    pause_ = detachFrom(process_, Patches::Anyones).value_or(Nanoseconds{});
    prepareImage();
    StoppedProcess stopped(process_, context_.inspecting.image.maxPause);
    implanting_.place(stopped, whyNoImage_.empty());
    std::error_code ignored;
    if (const std::string network = process_.link("ns/net");
        network != std::filesystem::read_symlink("/proc/self/ns/net", ignored) &&
        !context_.networks.contains(network)) {
        context_.listener.listenOn(socketBeside(stopped, implanting_.code()));
        context_.networks.insert(network);
    }
    implanting_.connect(stopped);
    stopped.resume();
    pause_ = std::max(pause_, stopped.pause());
}

// False if the clone has failed, and nothing was done.
bool Attachment::tryToPatch(EarlierHeapRequest& request, const std::function<Nanoseconds()>& now) {
    StoppedProcess stopped(process_, context_.inspecting.image.maxPause);
    threadsInside_ = letThreadsLeave(stopped, implanting_.targets());
    bool goesOn = true;
    try {
        if (whyNoImage_.empty()) taker_->capture(stopped);
    } catch (const CannotInject&) {
        goesOn = false;
    } catch (const NoImage& reason) {
        whyNoImage_ = reason.what();
    }
    if (goesOn) request.glibcHeaps = implanting_.patch(stopped);
    request.time = now();
    stopped.resume();
    pause_ = std::max(pause_, stopped.pause());
    return goesOn;
}

StreamBeginning Attachment::walk(const EarlierHeapRequest& request, RecordingStore& store) try {
    if (!whyNoImage_.empty()) return beginningWithoutBlocks(whyNoImage_);
    // The image goes at the end of this line, and with it the clone.
    Inspection inspection = examine(*taker_->finish(), context_.inspecting);
    return beginningFrom(std::move(inspection), request, store);
} catch (const std::exception& error) {
    return beginningWithoutBlocks(error.what());
}

void Attachment::begin(RecordingStore& store, StreamId stream, const std::function<Nanoseconds()>& now) {
    EarlierHeapRequest request{implanting_.targets().allocator.allocator->name,
                               {context_.settings.regions, context_.settings.regionSeed},
                               {},
                               implanting_.memory(),
                               {}};
    try {
        while (!tryToPatch(request, now)) prepareImage();
    } catch (const std::exception& error) {
        store.addBeginning(stream, beginningWithoutBlocks(error.what()));
        throw;
    }
    walk_ = std::async(std::launch::async, [this, request, &store, stream] {
        StreamBeginning beginning = walk(request, store);
        taker_.reset();
        beginning.properties[property::kPause] = std::to_string(raw(pause_));
        for (const std::string& sentence : implanting_.warnings())
            property::addWarning(beginning.properties, sentence);
        if (threadsInside_ != 0) {
            property::addWarning(
                beginning.properties,
                fmt::format("{} of its threads may have been in the allocator at the attach, so as "
                            "many calls may be missing.",
                            threadsInside_));
        }
        std::vector<std::string> warnings = property::warnings(beginning.properties);
        store.addBeginning(stream, std::move(beginning));
        return warnings;
    });
}

std::vector<std::string> Attachment::finish() {
    return walk_.valid() ? walk_.get() : std::vector<std::string>();
}

bool Attachment::isWalking() const {
    return walk_.valid() && walk_.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
}

}  // namespace heapscape::recorder

#include "analysis/index/hole_makers.h"

namespace heapscape::analysis {
namespace {

constexpr uint64_t kTileBytes = 4096;
constexpr uint64_t kStretches = 48;
constexpr uint64_t kMostTilesOfBlock = 16;

}  // namespace

HoleMakerLog::HoleMakerLog(const StreamInfo& stream, size_t mostClaims)
    : first_(stream.firstEvent),
      everyBlockVotes_(stream.stacks != StackMode::Sampled),
      mostClaims_(mostClaims) {}

void HoleMakerLog::release(const LiveBlock& block, double weight, EventNumber event) {
    // Where every block votes, a quarter of the tiles tells enough, and a long pass stays quick.
    constexpr uint64_t kLongStream = 1'000'000;
    constexpr uint64_t kQuarter = 3;
    if (everyBlockVotes_ && droppedBits_ < kQuarter && event - first_ > kLongStream) dropTiles(kQuarter);
    const AddressRange range = block.range();
    if (range.size() == Bytes{}) return;
    const uint64_t first = raw(range.begin) / kTileBytes;
    const uint64_t last = (raw(range.end) - 1) / kTileBytes;
    // A large block shares only its ends with other blocks.
    const uint64_t stride = last - first < kMostTilesOfBlock ? 1 : last - first;
    for (uint64_t tile = first; tile <= last; tile += stride) {
        if (!isKept(tile)) continue;
        const uint64_t start = tile * kTileBytes;
        const uint64_t bytes =
            std::min(raw(range.end) - start, kTileBytes) - (std::max(raw(range.begin), start) - start);
        vote({tile, event, event, block.caller, block.stack},
             static_cast<float>(weight * static_cast<double>(bytes)));
    }
    if (claims_.size() > mostClaims_) makeRoom(event);
}

bool HoleMakerLog::inOneStretch(EventNumber earlier, EventNumber later, EventNumber now) const {
    const auto shift = std::bit_width((now - first_) / (2 * kStretches));
    return (later - first_) >> shift <= (earlier - first_) >> shift;
}

void HoleMakerLog::vote(const TileClaim& claim, float bytes) {
    constexpr auto kMostLead = static_cast<float>(kTileBytes);
    const auto next = static_cast<uint32_t>(claims_.size());
    const auto [entry, isNew] = holders_.try_emplace(claim.tile, Holder{next, 0});
    if (isNew) claims_.push_back(claim);
    Holder& holder = entry.value();
    TileClaim& held = claims_[holder.claim];
    if (held.caller == claim.caller && held.stack == claim.stack) {
        held.last = std::max(held.last, claim.last);
        holder.lead = std::min(holder.lead + bytes, kMostLead);
    } else if (bytes < holder.lead) {
        holder.lead -= bytes;
    } else {
        holder.lead = std::min(bytes - holder.lead, kMostLead);
        if (inOneStretch(held.first, claim.first, claim.first)) {
            held = claim;
        } else {
            holder.claim = next;
            claims_.push_back(claim);
        }
    }
}

void HoleMakerLog::makeRoom(EventNumber now) {
    const std::vector<TileClaim> all = claims();
    claims_.clear();
    for (size_t i = 0; i < all.size(); ++i) {
        const bool gaveWay = i + 1 < all.size() && all[i + 1].tile == all[i].tile &&
                             inOneStretch(all[i].first, all[i + 1].first, now);
        if (!gaveWay) claims_.push_back(all[i]);
    }
    dropTiles(droppedBits_);
    while (claims_.size() > mostClaims_ / 4 * 3 && droppedBits_ < UINT32_MAX)
        dropTiles(droppedBits_ << 1 | 1);
}

void HoleMakerLog::dropTiles(uint64_t droppedBits) {
    droppedBits_ = droppedBits;
    std::erase_if(claims_, [&](const TileClaim& claim) { return !isKept(claim.tile); });
    decltype(holders_) kept;
    for (uint32_t i = 0; i < claims_.size(); ++i)
        kept[claims_[i].tile] = {i, holders_.at(claims_[i].tile).lead};
    holders_ = std::move(kept);
}

std::vector<TileClaim> HoleMakerLog::claims() const {
    std::vector<TileClaim> sorted = claims_;
    std::ranges::stable_sort(sorted, {}, &TileClaim::tile);
    return sorted;
}

const TileClaim* ClaimCursor::claimOn(Address address) {
    const uint64_t tile = raw(address) / kTileBytes;
    for (; !rest_.empty() && rest_.front().tile <= tile; rest_ = rest_.subspan(1)) {
        if (rest_.front().first < at_) found_ = &rest_.front();
    }
    return found_ != nullptr && found_->tile == tile ? found_ : nullptr;
}

const TileClaim* ClaimCursor::nextIn(AddressRange range) {
    while (!rest_.empty() && rest_.front().tile < raw(range.end) / kTileBytes) {
        const Address tile{rest_.front().tile * kTileBytes};
        const TileClaim* claim = claimOn(tile);
        if (claim != nullptr && tile >= range.begin) return claim;
    }
    return nullptr;
}

}  // namespace heapscape::analysis

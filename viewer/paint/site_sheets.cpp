// A listing of sites as a table.
#include <QHash>

#include "viewer/paint/labels.h"
#include "viewer/paint/sheet.h"

namespace heapscape::viewer {
namespace {

using analysis::Listing;

constexpr qulonglong kMapsBit = 1U << 31;

QString pinningRemark(const analysis::PinningSite& site) {
    QString advice = countLabel(site.blocks, "block") + " pin " + label(site.pinned);
    if (site.estimated) advice += " ± " + label(site.margin);
    if (site.cause == analysis::PinningCause::Mixed)
        return advice + ". They lie among other sites' freed blocks: allocate them apart.";
    if (site.cause == analysis::PinningCause::Unknown) return advice + ".";
    return advice + ". Their own frees made the holes: moved together they would fill " +
           label(site.compacted) + ".";
}

// Without line numbers, all the calls in one function have the same name.
void tellNamesakesApart(const analysis::Sites& sites, Sheet& sheet) {
    QHash<QString, int> uses;
    for (const Sheet::Row& row : sheet.rows) ++uses[row.entries.front().text];
    for (Sheet::Row& row : sheet.rows) {
        QString& name = row.entries.front().text;
        if (uses[name] > 1)
            name +=
                " at +" + label(Address{sites.heap().stacks().frame(holderOf(row.key).site.frame).offset});
    }
}

}  // namespace

qulonglong keyOf(analysis::Holder holder) {
    return qulonglong{raw(holder.site.frame)} << 32 | holder.site.line | (holder.maps ? kMapsBit : 0);
}

analysis::Holder holderOf(qulonglong key) {
    return {{static_cast<FrameId>(key >> 32), static_cast<uint32_t>(key & ~kMapsBit)}, (key & kMapsBit) != 0};
}

Sheet sheetOf(const analysis::Sites& sites, const analysis::SiteListing& found) {
    Sheet sheet{
        {"Site", found.listing == Listing::Padding ? "Padding" : "Bytes", "Blocks"}, {}, "No blocks here."};
    const auto add = [&](analysis::Holder holder, const Entry& first, const Entry& second, bool estimated,
                         const QString& remark = {}) {
        const QString name =
            found.listing == Listing::Mappings ? label(sites, holder.site) : label(sites, holder);
        sheet.rows.push_back(
            {{{name}, first.roughly(estimated), second.roughly(estimated)}, keyOf(holder), remark});
    };
    if (found.listing == Listing::Pinned) {
        sheet = {{"Site", "Pinned", "Live"},
                 {},
                 sites.heap().timeline().splits.empty() ? "This trace does not say what was resident."
                                                        : "No block here keeps a hole in memory."};
        for (const analysis::PinningSite& site : found.pinning)
            add({site.site}, Entry::bytes(site.pinned), Entry::bytes(site.live), site.estimated,
                pinningRemark(site));
    } else if (found.listing == Listing::Growth) {
        sheet = {{"Site", "Change", "Then has"}, {}, "No site gained or lost anything here."};
        for (const analysis::SiteGain& gain : found.gains) {
            add(gain.holder, Entry::change(gain.bytes()), Entry::bytes(gain.after), gain.estimated,
                "From " + bytesLabel(gain.before) + " to " + bytesLabel(gain.after) +
                    (gain.holder.maps ? " resident." : "."));
        }
    } else if (found.listing == Listing::Mappings) {
        sheet = {{"Site", "Resident", "Mapped"}, {}, "No mapping of the program's own is known here."};
        for (const analysis::SiteCost& site : found.sites) {
            const analysis::MappingCost& cost = found.mappings.at(site.site);
            add({site.site, true}, Entry::bytes(cost.resident), Entry::bytes(cost.mapped), false,
                countLabel(cost.mappings, "mapping") + ".");
        }
    } else {
        for (const analysis::SiteCost& site : found.sites) {
            add({site.site}, Entry::bytes(site.cost.bytes), Entry::count(site.cost.blocks), site.estimated,
                site.estimated ? bytesLabel(site.cost.bytes) + " ± " + bytesLabel(site.margin) + "." : "");
        }
    }
    if (!sites.heap().knowsParts() && sheet.rows.empty())
        return {{"Site"}, {}, "Only the mappings of this process are known."};
    tellNamesakesApart(sites, sheet);
    return sheet;
}

QString totalOf(const analysis::SiteListing& found) {
    const auto count = static_cast<uint64_t>(std::round(found.answer.total.blocks));
    const QString bytes = bytesLabel(found.answer.total.bytes);
    switch (found.listing) {
        case Listing::Growth:
            return Entry::change(found.gained - found.lost).text + " in all: " + bytesLabel(found.gained) +
                   " gained, " + bytesLabel(found.lost) + " lost";
        case Listing::Mappings:
            return bytes + " resident in " + countLabel(count, "mapping");
        case Listing::Padding:
            return bytes + " of padding on " + countLabel(count, "block");
        case Listing::Pinned:
            return countLabel(count, "block") + (count == 1 ? " pins " : " pin ") + bytes;
        default:
            return countLabel(count, "block") + ", " + bytes;
    }
}

}  // namespace heapscape::viewer

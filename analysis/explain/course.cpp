#include "analysis/explain/course.h"

namespace heapscape::analysis {
namespace {

LivePoint pointOf(Instant at, Bytes amount) {
    return {.at = at, .live = amount, .lowest = amount, .highest = amount};
}

Nanoseconds timeOf(const KernelPoint& reading) {
    return reading.at.time;
}

double totalOf(const KernelPoint& reading) {
    return real(reading.anonymous + reading.shared.value_or(Bytes{}));
}

// Page samples of a growing process can be far apart, but the kernel's total is read all the time. Where that
// moved as the amount did, it tells when: little by little, or in one jump.
void fillIn(Course& course, const LivePoint& next, std::span<const KernelPoint> readings) {
    const LivePoint last = course.back();
    const auto begin = std::ranges::upper_bound(readings, last.at.time, {}, timeOf);
    const auto end = std::ranges::upper_bound(readings, next.at.time, {}, timeOf);
    if (begin == readings.begin() || begin >= end) return;
    const double change = real(next.live) - real(last.live);
    const double whole = totalOf(end[-1]) - totalOf(begin[-1]);
    if (change == 0 || whole / change < 0.5 || whole / change > 2) return;
    for (const KernelPoint& reading : std::span(begin, end)) {
        if (reading.at.event < last.at.event || reading.at.event > next.at.event) continue;
        const double done = std::clamp((totalOf(reading) - totalOf(begin[-1])) / whole, 0.0, 1.0);
        course.push_back(pointOf(reading.at, Bytes{static_cast<uint64_t>(real(last.live) + done * change)}));
    }
}

}  // namespace

Course liveCourse(const Heap& heap, Instant until) {
    if (heap.isInspection()) {
        Course course =
            sampledCourse(heap, until, Spacing::Samples, [](const SplitPoint& point) { return point.live; });
        if (!course.empty()) return course;
    }
    return {heap.timeline().live.data(), &heap.timeline().pointBefore(until.event) + 1};
}

Course sampledCourse(const Heap& heap, Instant until, Spacing spacing,
                     const std::function<std::optional<Bytes>(const SplitPoint&)>& amountOf) {
    Course course;
    for (const SplitPoint& sample : heap.timeline().splits) {
        if (sample.at > until) break;
        const std::optional<Bytes> amount = amountOf(sample);
        if (!amount) continue;
        const LivePoint point = pointOf(sample.at, *amount);
        if (!course.empty() && spacing == Spacing::Close) fillIn(course, point, heap.timeline().kernel);
        course.push_back(point);
    }
    return course;
}

}  // namespace heapscape::analysis
